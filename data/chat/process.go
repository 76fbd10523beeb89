package chat

import (
	"bufio"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"sync"
	"time"

	"github.com/yatbox/yatbox/internal/fault"
)

// The Jinja library has no limits, and Go can neither stop a goroutine nor outlive one that runs out of
// stack or memory. So templates run in a process of their own: this executable, with rendererArgument.
const (
	rendererArgument = "--render-yatbox-chat-templates"
	timeLimit        = 5 * time.Second
	memoryLimit      = 256 << 20
	textLimit        = 16 << 20
)

func init() {
	if len(os.Args) == 2 && os.Args[1] == rendererArgument {
		serve()
		os.Exit(0)
	}
}

// A result is the second process's answer to a job.
type result struct {
	Conversation Conversation
	Refusal      Refusal
	Fault        string
}

// serve renders jobs until its parent closes standard input, by ending.
func serve() {
	signal.Ignore(os.Interrupt) // The parent may outlive a Ctrl-C.
	debug.SetMemoryLimit(memoryLimit / 2)
	fmt.Print("\x00") // This marks the end of anything that other packages printed as they started.
	jobs := gob.NewDecoder(os.Stdin)
	results := gob.NewEncoder(os.Stdout)
	for {
		var j job
		if jobs.Decode(&j) != nil || results.Encode(j.runWithinLimits()) != nil {
			return
		}
	}
}

func (j *job) runWithinLimits() result {
	done := make(chan struct{})
	defer close(done)
	go exitAtLimit(done)
	conversation, err := j.run()
	r := result{Conversation: conversation}
	if err != nil && !errors.As(err, &r.Refusal) {
		r.Fault = err.Error()
	}
	return r
}

// exitAtLimit ends the process if time or memory runs out before done is closed.
func exitAtLimit(done <-chan struct{}) {
	began := time.Now()
	for {
		select {
		case <-done:
			return
		case <-time.After(time.Millisecond):
		}
		if time.Since(began) >= timeLimit || memoryInUse() > memoryLimit {
			os.Exit(1)
		}
	}
}

func memoryInUse() uint64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64() - samples[1].Value.Uint64()
}

// A process is the parent's side of serve.
type process struct {
	*exec.Cmd
	jobs    *gob.Encoder
	results *gob.Decoder
}

var renderer struct {
	sync.Mutex
	process *process
}

func startProcess() (*process, error) {
	self, err := os.Executable()
	command := exec.Command(self, rendererArgument)
	in, inErr := command.StdinPipe()
	out, outErr := command.StdoutPipe()
	if err := cmp.Or(err, inErr, outErr, command.Start()); err != nil {
		return nil, err
	}
	results := bufio.NewReader(out)
	if _, err := results.ReadString(0); err != nil {
		return nil, cmp.Or(command.Wait(), err)
	}
	return &process{command, gob.NewEncoder(in), gob.NewDecoder(results)}, nil
}

// renderApart runs a job in the second process, which it starts if there is none.
func renderApart(j job) (Conversation, error) {
	renderer.Lock()
	defer renderer.Unlock()
	if renderer.process == nil {
		started, err := startProcess()
		if err != nil {
			return Conversation{}, fault.Internal(fmt.Errorf("chat templates run in a second process of this "+
				"program, which did not start: %w; let the program run itself", err))
		}
		renderer.process = started
	}
	var r result
	if p := renderer.process; p.jobs.Encode(j) != nil || p.results.Decode(&r) != nil {
		_ = p.Process.Kill() // It has most likely ended by itself.
		_ = p.Wait()
		renderer.process = nil
		r.Fault = fmt.Sprintf("it did not finish within the limits of %v and %d MiB of memory",
			timeLimit, memoryLimit>>20)
	}
	switch {
	case r.Refusal != "":
		return Conversation{}, Refusal(oneLine(r.Refusal.Error()))
	case r.Fault != "":
		return Conversation{}, fault.Internal(fmt.Errorf("the chat template failed: %s; %s", oneLine(r.Fault), Remedy))
	}
	return r.Conversation, nil
}

// oneLine makes a template's own words fit an error message.
func oneLine(text string) string {
	return fmt.Sprintf("%.500s", strings.Join(strings.Fields(text), " "))
}
