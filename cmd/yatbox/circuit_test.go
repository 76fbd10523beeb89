package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
)

// namesTask has the built-in model finish one name, and not another.
func namesTask(t *testing.T) string {
	var lines []string
	for _, before := range []string{"so.", "me!", "it?", "us.", "go!", "do."} {
		for _, names := range [][]any{{before, "JULI", "ROME", "E", "O"}, {before, "GLOU", "JULI", "C", "E"}} {
			lines = append(lines,
				fmt.Sprintf(`{"clean": "%[1]s\n\n%[2]s", "corrupt": "%[1]s\n\n%[3]s", "answer": %[4]q, "wrong": %[5]q}`,
					names...))
		}
	}
	return File(t, "names.jsonl", strings.Join(lines, "\n"))
}

func TestCircuitCommands(t *testing.T) {
	task := namesTask(t)
	t.Chdir(t.TempDir())
	object(t, "effects tokens", "intervene", "--task", task, "--over", "heads", "--pairs", "2", "--png", "heads.png")
	object(t, "ablated effect", "intervene", "--task", task, "--head", "0.1,1.0@8", "--slot", "2:8", "--to", "zero")
	object(t, "parts logit count", "attribute", "--task", task, "--pairs", "2")
	object(t, "nodes faithfulness completeness curve", "circuit", "--task", task, "--nodes", "5", "--sizes", "50",
		"--png", "curve.png")
	object(t, "nodes edges error explained check token token_id versus_id", "graph", "--prompt", "JULI",
		"--versus", "id:1", "--out", "graph.json", "--png", "graph.png")
	g := object(t, "nodes", "graph", "--prompt", "JULI", "--slot", "1:69@2", "--corpus", "-")
	if g["token"] != nil || len(g["tokens"].([]any)) != 3 {
		t.Errorf("the graph of a slot has the token %v, after %v", g["token"], g["tokens"])
	}
	if saved := Must(os.ReadDir(".")); len(saved) != 4 {
		t.Errorf("saved %v", saved)
	}
	if printed, _, _ := call("", "task", "ioi"); strings.Count(printed, `{"clean":"Once `) != 300 {
		t.Errorf("the task is %.200s", printed)
	}
	for words, args := range map[string][]string{
		"either --over":   {"intervene", "--task", task},
		"goes with":       {"intervene", "--task", task, "--over", "ffns", "--to", "zero"},
		"LAYER.HEAD":      {"intervene", "--task", task, "--head", "1"},
		"ioi, line 1":     {"circuit", "--task", "ioi"},
		"input":           {"circuit", "--task", task, "--png", task, "--force"},
		"exists":          {"graph", "--prompt", "a", "--out", "graph.json"},
		"stands in for":   {"attribute", "--task", task, "--token", "a"},
		"prompt is empty": {"attribute"},
	} {
		if _, stderr, status := call("", args...); status == 0 || !strings.Contains(stderr, words) {
			t.Errorf("%q gives %q", args, stderr)
		}
	}
}
