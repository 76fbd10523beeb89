package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
)

func TestEveryVerbReadsTheTextOfRecords(t *testing.T) {
	t.Chdir(t.TempDir())
	const line = "What say you, my lord? I say no more.\n"
	plain, records := File(t, "a.txt", strings.Repeat(line, 40)), File(t, "a.jsonl",
		strings.Repeat(fmt.Sprintf("{\"body\": %q}\n", line), 40)+"{")
	for _, verb := range []string{"peak", "novelty", "record --site input --out r --force",
		"contexts --slot 1 --loss-tokens 128 --corpus", "eval --corpus"} {
		run := func(more ...string) (stdout, stderr string) {
			stdout, stderr, _ = call("", append(strings.Fields("--json --backend go "+verb), more...)...)
			saved, _ := os.ReadFile("r")
			return stdout + string(saved), stderr
		}
		want, _ := run(plain)
		got, notes := run(records, "--field", "text=body")
		if got != want || !strings.HasPrefix(got, "{") ||
			!strings.Contains(notes, "read 1 file, 40 records, 1520 tokens\nleft out "+records+", line 41") {
			t.Errorf("%s gives %.200s, and %s", verb, got, notes)
		}
		if _, refusal := run(records); !strings.Contains(refusal, "--field text=NAME") {
			t.Errorf("%s does not ask for the field: %s", verb, refusal)
		}
	}
}

func TestTeachingNamesWhatItLeftOut(t *testing.T) {
	t.Chdir(t.TempDir())
	facts := File(t, "f.csv", "q,subject,a\nRomeo s,Romeo,w\nRomeo s,Romeo,m\nJuliet s,Juliet,w\n")
	for _, verb := range []string{"edit --method slots --out a --facts", "layers --method slots --layers 1 --facts",
		"remember --out b.patch --corpus " + File(t, "c", strings.Repeat("no more ", 200)) + " --lessons"} {
		skipped := object(t, "skipped", append(strings.Fields(verb), facts, "--field", "prompt=q",
			"--field", "target_new=a")...)["skipped"].([]any)
		if len(skipped) != 2 {
			t.Errorf("%s skips %v", verb, skipped)
		}
	}
}

func TestALongListNamesWhatItLeavesOutBeforeTheWork(t *testing.T) {
	facts := File(t, "f.csv", "prompt,subject,target_new\nIt is,Paris,a\n"+strings.Repeat("Juliet s,Juliet,w\n", 100))
	_, stderr, _ := call("", "edit", "--method", "slots", "--facts", facts, "--out", facts+".patch")
	if !strings.Contains(stderr, "100 of 101 facts can be used\nleft out "+facts+", line 2: the subject") {
		t.Errorf("it says %q", stderr)
	}
}

func TestATracedAnswerGetsItsSpace(t *testing.T) {
	for flag, want := range map[string]string{"--verbatim=false": " a", "--verbatim": "a"} {
		got := object(t, "answer", "trace", "--model", TinyGPT2Dir(), "--prompt", "We had", "--subject", "We",
			"--answer", "a", flag)["answer"]
		if got != want {
			t.Errorf("%s traces %q", flag, got)
		}
	}
}
