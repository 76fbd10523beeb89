package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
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
	status := run(t.Context(), args, strings.NewReader(""), pipe, io.Discard)
	if status == 0 || strings.Join(pipe.writes, "|") != "ROMEO:\nI| |w|i" {
		t.Errorf("status %d, after %q", status, pipe.writes)
	}
}

func TestGenerateSaysWhenPlainTextSlides(t *testing.T) {
	const prompt = "The town"
	generate := []string{"generate", "--model", TinyGPT2Dir(), "--endless", "--prompt", prompt, "--tokens"}
	room := 64 - len(Must(TinyGPT2().Encode(prompt))) + 1
	for tokens, want := range map[int]bool{room: false, room + 1: true} {
		args := append(slices.Clone(generate), fmt.Sprint(tokens))
		_, stderr, _ := call("", args...)
		if strings.Contains(stderr, "slid") != want || (object(t, "", args...)["slid"] == true) != want {
			t.Errorf("with %d tokens and room for %d, the notes are %q", tokens, room, stderr)
		}
	}
}

func TestGenerateNeverDrawsAnIDThatOnlyPads(t *testing.T) {
	// This model has 416 rows for 400 tokens, and at this temperature all rows are about as likely.
	flags := "generate --prompt To --endless --temperature 100 --tokens 200 --model"
	for _, token := range object(t, "", append(strings.Fields(flags), TinyDir("qwen2"))...)["tokens"].([]any) {
		if id := token.(map[string]any)["token_id"].(float64); id >= 400 {
			t.Fatalf("it drew the id %v", id)
		}
	}
}

func TestGenerateTakesTheModelsOwnSettingsUnlessTold(t *testing.T) {
	text := func(model, flags string) any {
		return object(t, "", append(strings.Fields("generate --prompt To --tokens 30 "+flags),
			"--model", model)...)["text"]
	}
	plain := TinyDir("llama")
	own := copyWith(t, "llama", "generation_config.json", `{"do_sample": true, "top_k": 5, "repetition_penalty": 1.5}`)
	if text(own, "--temperature 0") == text(plain, "--temperature 0") {
		t.Error("the model's penalty changes nothing")
	}
	for ownFlags, plainFlags := range map[string]string{
		"": "--temperature 1 --top-k 5 --repetition-penalty 1.5",
		"--temperature 0.8 --top-k 0 --repetition-penalty 1": "",
	} {
		if got, want := text(own, ownFlags), text(plain, plainFlags); got != want {
			t.Errorf("%q gives %q, want %q", ownFlags, got, want)
		}
	}
}

func TestEachPromptOfAFileGetsTheTextThatItGetsAlone(t *testing.T) {
	prompts := []string{"To be, or", "caf\u00e9", "My lord", "O"}
	settings := []string{"--tokens", "30", "--seed", "3", "--amplify", "1:5=4"}
	file := File(t, "prompts.txt", strings.Join(prompts, "\n"))
	together := object(t, "replies skipped", append([]string{"generate", "--prompts", file}, settings...)...)
	replies := together["replies"].([]any)
	if len(replies) != 3 || len(together["skipped"].([]any)) != 1 {
		t.Fatal(together)
	}
	for _, reply := range replies {
		fields := reply.(map[string]any)
		prompt := prompts[int(fields["record"].(float64))-1]
		alone := object(t, "text", append([]string{"generate", "--prompt", prompt}, settings...)...)
		if fields["text"] != alone["text"] {
			t.Errorf("%q goes on with %q in the batch, and %q alone", prompt, fields["text"], alone["text"])
		}
	}
}

func TestTrafficGrowsByOneLaunchForEachToken(t *testing.T) {
	launches := func(tokens string) float64 {
		result := object(t, "text traffic", "generate", "--prompt", "To", "--tokens", tokens, "--traffic")
		return result["traffic"].(map[string]any)["launches"].(float64)
	}
	Near(t, "the launches of ten more tokens", launches("15")-launches("5"), 10, 0)
	if _, stderr, _ := call("", "attribute", "--prompt", "To", "--traffic"); !strings.Contains(stderr, "bytes out") {
		t.Error(stderr)
	}
}
