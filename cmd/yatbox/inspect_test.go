package main

import (
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

// checkTokenIDs fails if a token, or a list of them, has no id beside it. It returns how many it saw.
func checkTokenIDs(t *testing.T, value any) (seen int) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			seen += checkTokenIDs(t, item)
		}
	case map[string]any:
		_, one := value["token"].(string)
		list, _ := value["tokens"].([]any)
		many := len(list) > 0 && reflect.TypeOf(list[0]).Kind() == reflect.String
		if one && value["token_id"] == nil || many && value["token_ids"] == nil {
			t.Fatalf("no id in %.200v", value)
		} else if one || many {
			seen++
		}
		for _, field := range value {
			seen += checkTokenIDs(t, field)
		}
	}
	return seen
}

func TestEveryTokenHasItsID(t *testing.T) {
	const japanese = "日本語の文章は"
	for _, args := range [][]string{
		{"read", "--writes", "id:165"}, {"attribute", "--prompt", japanese, "--token", "id:165"},
		{"lens", "--prompt", japanese},
		{"trace", "--prompt", "日本", "--subject", "日"}, {"contexts", "--corpus", "-", "--slot", "1"}, {"peak"},
	} {
		result := object(t, "", append(args, "--model", TinyGPT2Dir())...)
		if checkTokenIDs(t, result) == 0 || args[0] == "attribute" && result["token_id"] != 165.0 {
			t.Errorf("%q gives %.200v", args, result)
		}
	}
}

func TestStreamedJSONIsTheLibrarysResult(t *testing.T) {
	model, text := Must(yat.Shakespeare()), strings.Repeat(data.Soliloquy, 8) // more than one batch
	for command, want := range map[string]any{
		"peak":    Must(whitebox.Peak(t.Context(), model, 2, text)),
		"novelty": Must(whitebox.Novelty(t.Context(), model, text)),
	} {
		stdout, stderr, _ := call(text, command, "--json")
		got := reflect.New(reflect.TypeOf(want).Elem())
		if err := json.Unmarshal([]byte(stdout), got.Interface()); err != nil {
			t.Fatal(err, stderr)
		}
		// Two runs may round differently, so compare the summary and the lengths of the lists.
		same := got.Interface().(interface{ String() string }).String() == want.(interface{ String() string }).String()
		if !same || strings.Count(stdout, "{") != strings.Count(string(Must(json.Marshal(want))), "{") ||
			strings.Count(stdout, `"token_id"`) != len(text) {
			t.Errorf("%s gives %s, want %s", command, got, want)
		}
	}
	stdout, _, _ := call("a\u009b\u202e", "novelty", "--json")
	if !json.Valid([]byte(stdout)) || strings.ContainsAny(stdout, "\u009b\u202e") {
		t.Errorf("novelty prints %q", stdout)
	}
}

func TestContextsKeepsItsCorpus(t *testing.T) {
	corpus := File(t, "corpus.txt", data.Soliloquy)
	_, _, status := call("", "contexts", "--corpus", corpus, "--html", corpus, "--force")
	if status == 0 || string(Must(os.ReadFile(corpus))) != data.Soliloquy {
		t.Error("the page was written over its corpus")
	}
}

func TestContextsOfAYatModelHavePrototypes(t *testing.T) {
	result := object(t, "slots", "contexts", "--corpus", "-", "--slot", "212")
	card := result["slots"].([]any)[0].(map[string]any)
	if card["prototype"] == nil || result["tokens"] != float64(len(data.Soliloquy)) {
		t.Errorf("%.300v", result)
	}
}
