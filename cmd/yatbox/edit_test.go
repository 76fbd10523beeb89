package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
)

func TestTextsAndFactsAreOneListInAPatch(t *testing.T) {
	t.Chdir(t.TempDir())
	object(t, "memories held", "remember", "--prompt", `ROMEO:\n`, "--text", "Go to", "--name", "line",
		"--out", "a.patch")
	report := object(t, "before after failed damaged spilled generations", "edit", "--patch", "a.patch",
		"--method", "slots",
		"--prompt", "Juliet s", "--subject", "Juliet", "--answer", "w", "--try", "O Juliet s", "--out", "b.patch")
	own := report["generations"].([]any)[0].(map[string]any)
	if own["before"].(string)[0] == 'w' || own["after"].(string)[0] != 'w' {
		t.Errorf("the generations are %v", own)
	}
	list := func(patch string) string {
		return fmt.Sprint(object(t, "memories", "memories", "--patch", patch)["memories"])
	}
	const fact = "map[context:Juliet s continuation:w layer:1 name:juliet slots:[256] subject:Juliet]"
	got := list("b.patch")
	if got != "[map[context:ROMEO:\n continuation:Go to layer:2 name:line slots:[256 257 258 259 260]] "+fact+"]" {
		t.Errorf("the memories are %s", got)
	}
	object(t, "slots", "read", "--patch", "b.patch", "--layer", "1", "--slot", "256")
	object(t, "parts", "attribute", "--patch", "b.patch", "--prompt", "Juliet")
	object(t, "memories slots", "forget", "--patch", "b.patch", "--name", "line", "--out", "c.patch")
	if got, size := list("c.patch"), Must(os.Stat("c.patch")).Size(); got != "["+fact+"]" || size > 4000 {
		t.Errorf("%d bytes hold %s", size, got)
	}
	object(t, "before layers", "layers", "--method", "slots", "--prompt", "Juliet s", "--subject", "Juliet",
		"--answer", "w", "--layers", "0,1")
}

func TestTrainingResumesAfterRememberAndForget(t *testing.T) {
	corpus := File(t, "text", strings.Repeat(data.Soliloquy, 95))
	t.Chdir(t.TempDir())
	train := []string{"train", "--corpus", corpus, "--out", "m", "--backend", "go"}
	object(t, "steps", append(train, "--steps", "1")...)
	object(t, "slots", "remember", "--model", "m", "--prompt", "To", "--text", "k", "--out", "m", "--force")
	object(t, "slots", "forget", "--model", "m", "--out", "m", "--force")
	if steps := object(t, "steps", append(train, "--steps", "2", "--resume")...)["steps"]; steps != 2.0 {
		t.Errorf("it resumed to step %v", steps)
	}
}

func TestTeachingIsRefusedBeforeAnyWork(t *testing.T) {
	t.Chdir(t.TempDir())
	const fact = `{"prompt": "{} is", "subject": "A", "ground_truth": "a", "target_new": "%s"}` + "\n"
	good := fmt.Sprintf(fact, "b")
	for want, args := range map[string][]string{
		"missing.txt":      {"remember", "--prompt", "a", "--text", "b", "--corpus", "missing.txt"},
		"too short":        {"remember", "--prompt", "a", "--text", "b", "--corpus", File(t, "short", "abc")},
		"limit":            {"edit", "--facts", File(t, "f", strings.Repeat(good, 10_001))},
		"line 2 does so":   {"edit", "--facts", File(t, "f", good+fmt.Sprintf(fact, "c"))},
		"from 0 to 2":      {"edit", "--facts", File(t, "f", good), "--layers", "7"},
		"--method slots":   {"edit", "--prompt", "{} is", "--subject", "A", "--answer", "b", "--alias", "C"},
		"no chat template": {"remember", "--prompt", "a", "--text", "b", "--system", "s"},
		"--subject":        {"edit", "--prompt", "a", "--answer", "b"},
	} {
		_, stderr, status := call("", append(args, "--out", "out", "--backend", "go")...)
		_, err := os.Stat("out")
		if status == 0 || err == nil || !strings.Contains(stderr, want) || strings.Count(stderr, "\n") != 1 {
			t.Errorf("%.80q: status %d, and %q; want only %q", args, status, stderr, want)
		}
	}
}
