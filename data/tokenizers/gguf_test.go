package tokenizers_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
	. "github.com/yatbox/yatbox/internal/testenv"
)

func TestAGGUFsPiecesJoinByScoreAndSurviveAnExport(t *testing.T) {
	// As in many of Gemma's files, <end_of_turn> has the type of a normal token.
	metadata := map[string]any{
		"tokenizer.ggml.model":        "llama",
		"tokenizer.ggml.tokens":       strings.Fields("<unk> <s> </s> <0x21> ▁ a b c ab bc ▁a <end_of_turn> [PAD12]"),
		"tokenizer.ggml.token_type":   []int32{2, 3, 3, 6, 1, 1, 1, 1, 1, 1, 1, 1, 5},
		"tokenizer.ggml.scores":       []float32{0, 0, 0, 0, -9, -9, -9, -9, -2, -1, -3, 0, 0},
		"tokenizer.ggml.bos_token_id": uint32(1), "tokenizer.ggml.eos_token_id": uint32(2),
		"tokenizer.chat_template": "{{ bos_token }}{{ messages[0].content }}{{ eos_token }}",
	}
	own, dir := Must(tokenizers.FromGGUF(metadata)), t.TempDir()
	for name, content := range Must(tokenizers.PretrainedFiles(own, true, nil)) {
		Must(0, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	loaded := Must(tokenizers.Load(dir))
	again := Must(tokenizers.FromGGUF(Must(tokenizers.GGUFMetadata(loaded, 13, true))))
	for _, tokenizer := range []data.Tokenizer{own, loaded, again} {
		got, want := Must(tokenizer.Encode("abc ab!</s>c<end_of_turn>")), []int32{10, 9, 4, 8, 3, 2, 4, 7, 11}
		if !slices.Equal(got, want) {
			t.Errorf("the ids are %v, want %v", got, want)
		}
		special := tokenizer.Special()
		if tokenizer.Size() != 12 || !slices.Equal(special.Start, []int32{1}) ||
			!slices.Equal(special.End, []int32{2, 11}) {
			t.Errorf("%d tokens, with %+v", tokenizer.Size(), special)
		}
		if got := Must(tokenizers.Chat(tokenizer,
			[]data.Message{{Role: "user", Content: "ab"}})).Text; got != "<s>ab</s>" {
			t.Errorf("the chat is %q", got)
		}
	}
	delete(metadata, "tokenizer.ggml.scores")
	Fails(t, Err(tokenizers.FromGGUF(metadata)), "scores")
}
