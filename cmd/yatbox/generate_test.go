package main

import (
	"io"
	"strings"
	"testing"
)

// A shortPipe takes so many writes, and then is closed.
type shortPipe struct {
	writes []string
	most   int
}

func (p *shortPipe) Write(text []byte) (int, error) {
	if len(p.writes) == p.most {
		return 0, io.ErrClosedPipe
	}
	p.writes = append(p.writes, string(text))
	return len(text), nil
}

func TestGenerateStreamsAndStopsWithItsPipe(t *testing.T) {
	pipe := &shortPipe{most: 4}
	args := []string{"generate", "--prompt", `ROMEO:\n`, "--temperature", "0", "--tokens", "1000000"}
	if status := run(t.Context(), args, strings.NewReader(""), pipe, io.Discard); status == 0 || strings.Join(pipe.writes, "|") != "ROMEO:\nI| |w|i" {
		t.Errorf("status %d, after %q", status, pipe.writes)
	}
}
