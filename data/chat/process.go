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
)

// The Jinja library has no limits, and Go can neither stop a goroutine nor outlive one that runs out of
// stack or memory. So templates run in a process of their own: this executable, with chatArgument.
const (
	chatArgument    = "--render-yatbox-chat-templates"
	chatTimeLimit   = 5 * time.Second
	chatMemoryLimit = 256 << 20
	chatTextLimit   = 16 << 20
)

func init() {
	if len(os.Args) == 2 && os.Args[1] == chatArgument {
		serveChats()
		os.Exit(0)
	}
}

type chatResult struct {
	Conversation Conversation
	Refusal      Refusal
	Fault        string
}

// serveChats renders jobs until its parent closes standard input, by ending.
func serveChats() {
	signal.Ignore(os.Interrupt) // The parent may outlive a Ctrl-C.
	debug.SetMemoryLimit(chatMemoryLimit / 2)
	fmt.Print("\x00") // It ends anything that other packages printed as they started.
	jobs, results := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	for job := (chatJob{}); jobs.Decode(&job) == nil; job = (chatJob{}) {
		done := make(chan struct{})
		go exitAtLimit(done)
		conversation, err := job.run()
		close(done)
		result := chatResult{Conversation: conversation}
		if err != nil && !errors.As(err, &result.Refusal) {
			result.Fault = err.Error()
		}
		if results.Encode(result) != nil {
			return
		}
	}
}

func exitAtLimit(done <-chan struct{}) {
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for began := time.Now(); time.Since(began) < chatTimeLimit; {
		select {
		case <-done:
			return
		case <-time.After(time.Millisecond):
		}
		if metrics.Read(memory); memory[0].Value.Uint64()-memory[1].Value.Uint64() > chatMemoryLimit {
			break
		}
	}
	os.Exit(1)
}

// A chatProcess is the parent's side of serveChats.
type chatProcess struct {
	*exec.Cmd
	jobs    *gob.Encoder
	results *gob.Decoder
}

var renderer struct {
	sync.Mutex
	process *chatProcess
}

func startChatProcess() (*chatProcess, error) {
	self, err := os.Executable()
	command := exec.Command(self, chatArgument)
	in, inErr := command.StdinPipe()
	out, outErr := command.StdoutPipe()
	if err = cmp.Or(err, inErr, outErr, command.Start()); err != nil {
		return nil, err
	}
	results := bufio.NewReader(out)
	if _, err := results.ReadString(0); err != nil {
		return nil, cmp.Or(command.Wait(), err)
	}
	return &chatProcess{command, gob.NewEncoder(in), gob.NewDecoder(results)}, nil
}

func renderApart(job chatJob) (_ Conversation, err error) {
	renderer.Lock()
	defer renderer.Unlock()
	if renderer.process == nil {
		if renderer.process, err = startChatProcess(); err != nil {
			return Conversation{}, fmt.Errorf("chat templates run in a second process of this program, which did not start: %w; let the program run itself", err)
		}
	}
	var result chatResult
	if p := renderer.process; p.jobs.Encode(job) != nil || p.results.Decode(&result) != nil {
		_, _, renderer.process = p.Process.Kill(), p.Wait(), nil
		result.Fault = fmt.Sprintf("it did not finish within the limits of %v and %d MiB of memory", chatTimeLimit, chatMemoryLimit>>20)
	}
	oneLine := func(text string) string { return fmt.Sprintf("%.500s", strings.Join(strings.Fields(text), " ")) }
	if result.Refusal != "" {
		return Conversation{}, Refusal(oneLine(result.Refusal.Error()))
	} else if result.Fault != "" {
		return Conversation{}, fmt.Errorf("the chat template failed: %s; %s", oneLine(result.Fault), Remedy)
	}
	return result.Conversation, nil
}
