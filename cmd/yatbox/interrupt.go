package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// interruptedStatus is what shells report for a program ended by Ctrl-C.
const interruptedStatus = 130

// untilInterrupted returns a context that Ctrl-C cancels. A second Ctrl-C ends the program at once.
func untilInterrupted(stderr io.Writer) context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		stop()
		time.Sleep(time.Second)
		fmt.Fprintln(stderr, "\nstopping; press Ctrl-C again to quit at once")
	})
	return ctx
}

// An interruptible is a file whose Read, which may wait on a terminal or a pipe, ends with ctx.
type interruptible struct {
	ctx  context.Context
	file *os.File
}

func (r interruptible) Stat() (os.FileInfo, error) { return r.file.Stat() }

func (r interruptible) Read(into []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	// An abandoned read must not write to the caller's buffer.
	own := make([]byte, min(len(into), 1<<16))
	read := 0
	failed := make(chan error, 1)
	go func() {
		var err error
		read, err = r.file.Read(own)
		failed <- err
	}()
	select {
	case err := <-failed:
		return copy(into, own[:read]), err
	case <-r.ctx.Done():
		return 0, r.ctx.Err()
	}
}
