package tokenizers_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

var (
	spacesOut = object{"type": "Replace", "pattern": object{"String": " "}, "content": "▁"}
	layouts   = map[string]object{
		"Llama 2": {"normalizer": object{"type": "Sequence",
			"normalizers": []object{{"type": "Prepend", "prepend": "▁"}, spacesOut}}},
		"Mistral": {"pre_tokenizer": object{"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first",
			"split": false}},
		"Gemma 3": {"normalizer": spacesOut, "pre_tokenizer": object{"type": "Split", "pattern": object{"String": " "},
			"behavior": "MergedWithPrevious", "invert": false}},
	}
)

func loadPieces(t *testing.T, layout string, config object) data.Tokenizer {
	vocab := object{}
	for b := range 256 {
		vocab[fmt.Sprintf("<0x%02X>", b)] = b
	}
	for _, piece := range strings.Fields("<s> ▁ a b . ab ▁ab .▁") {
		vocab[piece] = len(vocab)
	}
	file := object{
		"normalizer": layouts[layout]["normalizer"], "pre_tokenizer": layouts[layout]["pre_tokenizer"],
		"model": object{"type": "BPE", "byte_fallback": true, "vocab": vocab, "merges": []string{". ▁", "a b", "▁ ab"}},
		"decoder": object{"type": "Sequence",
			"decoders": []object{{"type": "ByteFallback"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}}},
	}
	return Must(load(t, object{"tokenizer.json": file, "tokenizer_config.json": config}))
}

func TestOnlyATextsStartGainsASpace(t *testing.T) {
	for layout, first := range map[string]string{"Llama 2": " ab", "Mistral": " ab", "Gemma 3": "ab"} {
		tokenizer := loadPieces(t, layout, object{"bos_token": "<s>"})
		if got, want := pieces(tokenizer, "ab ab. abé"), first+"· ab·. ·ab·\xc3·\xa9"; got != want {
			t.Errorf("%s gives %q, want %q", layout, got, want)
		}
		for _, text := range []string{"ab", " ab", ".", "\n", "<s>"} {
			ids := Must(tokenizers.Continuation(tokenizer, text))
			if len(ids) != 1 || tokenizer.Decode(ids...) != text {
				t.Errorf("%s continues with %q as %d", layout, text, ids)
			}
		}
		if got := pieces(loadPieces(t, layout, object{"add_prefix_space": false}), "ab ab"); got != "ab· ab" {
			t.Errorf("%s gives %q without add_prefix_space", layout, got)
		}
	}
}

func TestAModelFileKeepsItsPieces(t *testing.T) {
	for layout := range layouts {
		tokenizer, path := loadPieces(t, layout, object{"bos_token": "<s>"}), filepath.Join(t.TempDir(), "m")
		model := Must(yat.New(TinyConfig(yat.GELU), tokenizer, func(_ yat.Parameter, shape []int) (*yat.Tensor, error) {
			return yat.Filled(1, shape...), nil
		}))
		Must(0, model.Save(path))
		const text = "ab <s>ab 😀"
		opened := Must(yat.Open(t.Context(), path))
		if !slices.Equal(Must(opened.Encode(text)), Must(model.Encode(text))) ||
			!slices.Equal(opened.Start(), []int32{256}) {
			t.Errorf("%s changes in a model's file", layout)
		}
	}
}

func TestVerbsPutNoSpaceBeforeWhatFollows(t *testing.T) {
	for layout := range layouts {
		rng := rand.New(rand.NewPCG(1, 0))
		config := TinyConfig(yat.GELU)
		config.Width = 64
		model := Must(yat.New(config, loadPieces(t, layout, object{}),
			func(p yat.Parameter, shape []int) (*yat.Tensor, error) {
				if p.Role == nn.Gain {
					return yat.Filled(1, shape...), nil
				}
				return Random(rng, 0.3, shape...), nil
			}))
		word, stop := Must(model.Token(" ab")), Must(model.Token("."))
		if model.Tokenizer().Decode(word, stop) != " ab." {
			t.Errorf("%s reads the tokens as %d and %d", layout, word, stop)
		}
		taught := Must(whitebox.Remember(model, "ab", ".é ab"))
		if got := Must(taught.Model.Generate(t.Context(), "ab", yat.Sampling{Tokens: 4})); got != ".é ab" {
			t.Errorf("%s goes on with %q", layout, got)
		}
	}
}
