package hf

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/gomlx/go-huggingface/models/gguf"

	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/hf/hub"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/yat/nn"
)

// A file of weights starts with a list of its tensors. This file reads only those lists from the Hub, so that a model
// is refused before its weights are fetched. Where a list can't be had it refuses nothing, and leaves the download to
// report what is wrong.

// preflight returns an error if a repository's safetensors files don't hold the model that its settings describe.
func (f family) preflight(ctx context.Context, from hub.Source, config nn.Config, files []string) error {
	c := checkpoint{}
	for _, file := range files {
		header, ok := hub.Peek(ctx, from, file, tensorfile.ParseHeader)
		if !ok {
			return nil
		}
		f.add(c, header)
	}
	weights, err := f.blank(c, config, nil)
	if err == nil {
		_, err = f.match(c, f.tensors(config), weights)
	}
	return f.withExample(err)
}

// preflightGGUF returns an error if a repository's GGUF files would not open, or would not fit in memory.
func preflightGGUF(ctx context.Context, from hub.Source, names []string) error {
	var files []*ggufFile
	size := 0
	for _, name := range names {
		file, ok := hub.Peek(ctx, from, name, parseGGUFHeader)
		if !ok {
			return nil
		}
		files = append(files, file)
		for _, info := range file.TensorInfos {
			size += int(info.NumBytes())
		}
	}
	metadata, c, err := joinGGUF(files)
	if err != nil {
		return err
	}
	config, tensors, err := ggufModel(metadata, c)
	if err != nil {
		return err
	}
	if err := memory.Check("the model", size); err != nil {
		return fmt.Errorf("%w; %s", err, smaller(llama, config))
	}
	_, tensorsErr := ggufLayout.match(c, tensors, nn.Blank(config))
	_, tokenizerErr := tokenizers.FromGGUF(metadata)
	return cmp.Or(tensorsErr, tokenizerErr)
}

// parseGGUFHeader reads the start of a GGUF file. The library reads only from a path, so that is copied to one.
func parseGGUFHeader(start []byte, _ int64) (*ggufFile, error) {
	copied, err := os.CreateTemp("", "yatbox-*.gguf")
	if err != nil {
		return nil, err
	}
	defer os.Remove(copied.Name())
	_, err = copied.Write(start)
	if err := cmp.Or(err, copied.Close()); err != nil {
		return nil, err
	}
	header, err := gguf.Open(copied.Name())
	return &ggufFile{File: header}, err
}
