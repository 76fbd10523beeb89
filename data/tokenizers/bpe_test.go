package tokenizers_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/data/tokenizers"
	. "github.com/yatbox/yatbox/internal/testenv"
)

// bench/test_tokenizers.py compares ids with Hugging Face's library. These tests cover the files around it.

type object = map[string]any

// tinyFile is the tiny GPT-2's tokenizer.json: 400 tokens, of which the first is tokenizers.EndOfText.
func tinyFile() (file object) {
	Must(0, textfile.ReadJSON(filepath.Join(TinyGPT2Dir(), "tokenizer.json"), &file))
	return file
}

func tinyWith(changes, modelChanges object) object {
	file := tinyFile()
	maps.Copy(file, changes)
	maps.Copy(file["model"].(object), modelChanges)
	return file
}

// load writes strings as they are and all else as JSON.
func load(t *testing.T, files object) (data.Tokenizer, error) {
	dir := t.TempDir()
	for name, content := range files {
		if !slices.Contains(tokenizers.Files, name) {
			t.Errorf("TokenizerFiles lacks %s", name)
		}
		text, ok := content.(string)
		if !ok {
			text = string(Must(json.Marshal(content)))
		}
		Must(0, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return tokenizers.Load(dir)
}

func pieces(tokenizer data.Tokenizer, text string) string {
	_, pieces, err := tokenizers.Lookup(tokenizer, text)
	return strings.Join(Must(pieces, err), "·")
}

func tinyMerges() (lines []string) {
	for _, merge := range tinyFile()["model"].(object)["merges"].([]any) {
		lines = append(lines, merge.([]any)[0].(string)+" "+merge.([]any)[1].(string))
	}
	return lines
}

func TestBPERoundTrips(t *testing.T) {
	bpe := Must(tokenizers.Load(TinyGPT2Dir()))
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		if got := bpe.Decode(Must(bpe.Encode(text))...); got != text {
			t.Fatalf("%q comes back as %q", text, got)
		}
	})
}

func TestVocabAndMergesWithAddedTokens(t *testing.T) {
	files := object{
		"vocab.json":              tinyFile()["model"].(object)["vocab"],
		"merges.txt":              "#version: 0.2\r\n" + strings.Join(tinyMerges(), "\r\n"),
		"added_tokens.json":       object{"<b>": 401, "<a>": 400},
		"special_tokens_map.json": object{"pad_token": object{"content": "<pad>", "lstrip": true}},
	}
	pair, whole := Must(load(t, files)), Must(tokenizers.Load(TinyGPT2Dir()))
	if !slices.Equal(Must(pair.Encode(data.Soliloquy)), Must(whole.Encode(data.Soliloquy))) {
		t.Error("the two layouts tokenize differently")
	}
	if got := Must(pair.Encode("<b><a>  <pad>" + tokenizers.EndOfText)); !slices.Equal(got, []int32{401, 400, 402, 0}) {
		t.Errorf("the added tokens are %d", got)
	}
	files["tokenizer_config.json"] = object{"tokenizer_class": "Qwen2Tokenizer"}
	if qwen := Must(load(t, files)); qwen.Decode(Must(qwen.Encode("e\u0301"))...) != "é" {
		t.Error("Qwen's class does not compose accents")
	}
	files["tokenizer_config.json"] = object{"tokenizer_class": "CLIPTokenizer"}
	Fails(t, Err(load(t, files)), "CLIPTokenizer", "tokenizer.json")
}

func TestTokenizerConfigIsObeyed(t *testing.T) {
	config := object{"add_prefix_space": true,
		"added_tokens_decoder": object{"400": object{"content": "<x>", "rstrip": true}}}
	tokenizer := Must(load(t, object{"tokenizer.json": tinyFile(), "tokenizer_config.json": config}))
	if got, want := pieces(tokenizer, "the<x>\n\nthe"), " the·<x>· the"; got != want {
		t.Errorf("the tokens are %q, want %q", got, want)
	}
}

func TestStartAndEndTokens(t *testing.T) {
	ids := func(ids ...int32) []int32 { return ids }
	for name, c := range map[string]struct {
		files      object
		start, end []int32
	}{
		"GPT-2's by default": {object{}, ids(0), ids(0)},
		"the config's":       {object{"config.json": object{"bos_token_id": 5, "eos_token_id": 6}}, ids(5), ids(6)},
		"a class's default": {object{"config.json": object{"bos_token_id": 50256, "eos_token_id": 50256}}, ids(0),
			ids(0)},
		"none in the config": {object{"config.json": object{"bos_token_id": nil}}, nil, ids(0)},
		"the tokenizer's own": {object{"tokenizer_config.json": object{"bos_token": "<s>",
			"eos_token": object{"content": "</s>"}}}, ids(400), ids(401)},
		"Qwen's": {object{
			"tokenizer_config.json":  object{"bos_token": nil},
			"config.json":            object{"bos_token_id": 0, "eos_token_id": 7},
			"generation_config.json": object{"eos_token_id": ids(7, 0)},
		}, nil, ids(7, 0)},
	} {
		c.files["tokenizer.json"] = tinyFile()
		loaded := Must(load(t, c.files))
		for _, tokenizer := range []data.Tokenizer{loaded,
			Must(tokenizers.Unmarshal(Must(tokenizers.Marshal(loaded))))} {
			if got := tokenizer.Special(); !slices.Equal(got.Start, c.start) || !slices.Equal(got.End, c.end) {
				t.Errorf("%s: %+v, want start %d and end %d", name, got, c.start, c.end)
			}
		}
	}
}

func TestTokenizerSettingsAreRefusedByName(t *testing.T) {
	steps := func(steps ...object) object {
		return object{"pre_tokenizer": object{"type": "Sequence", "pretokenizers": steps}}
	}
	bytes := object{"type": "ByteLevel"}
	split := func(pattern, behavior string) object {
		return steps(object{"type": "Split", "pattern": object{"Regex": pattern}, "behavior": behavior}, bytes)
	}
	far := object{"added_tokens": []object{{"id": 1 << 30, "content": "<far>"}}}
	suffix := object{"type": "TemplateProcessing",
		"single": []object{{"Sequence": object{}}, {"SpecialToken": object{"id": "x"}}}}
	for name, file := range map[string]any{
		"Lowercase":                 tinyWith(object{"normalizer": object{"type": "Lowercase"}}, nil),
		"Metaspace":                 tinyWith(steps(object{"type": "Metaspace"}), nil),
		"without ByteLevel":         tinyWith(object{"pre_tokenizer": nil}, nil),
		"Digits":                    tinyWith(steps(bytes, object{"type": "Digits"}), nil),
		"Contiguous":                tinyWith(split("a", "Contiguous"), nil),
		"{1,3}+":                    tinyWith(split(`\d{1,3}+`, "Isolated"), nil),
		"+$":                        tinyWith(split(`\s+$`, "Isolated"), nil),
		"WordPiece":                 tinyWith(object{"decoder": object{"type": "WordPiece"}}, nil),
		"RobertaProcessing":         tinyWith(object{"post_processor": object{"type": "RobertaProcessing"}}, nil),
		"after every prompt":        tinyWith(object{"post_processor": suffix}, nil),
		"<far>":                     tinyWith(far, nil),
		"Unigram":                   tinyWith(nil, object{"type": "Unigram", "vocab": [][]any{{"a", -1.5}}}),
		"dropout":                   tinyWith(nil, object{"dropout": 0.1}),
		"byte_fallback":             tinyWith(nil, object{"byte_fallback": true}),
		"end_of_word_suffix":        tinyWith(nil, object{"end_of_word_suffix": "</w>"}),
		"continuing_subword_prefix": tinyWith(nil, object{"continuing_subword_prefix": "##"}),
		`"qq"`:                      tinyWith(nil, object{"merges": []string{"q q"}}),
		"each id":                   tinyWith(nil, object{"vocab": object{"a": 0, "b": 0}}),
		"line 2":                    "{\n\"model\": ",
	} {
		Fails(t, Err(load(t, object{"tokenizer.json": file})), name)
	}
	for _, name := range []string{"add_eos_token", "split_special_tokens"} {
		Fails(t, Err(load(t, object{"tokenizer.json": tinyFile(), "tokenizer_config.json": object{name: true}})), name)
	}
	Fails(t, Err(load(t, nil)), "tokenizer.json", "vocab.json")
}

func TestIDsPastTheVocabularyAreReadable(t *testing.T) {
	for _, tokenizer := range []data.Tokenizer{Must(tokenizers.Load(TinyGPT2Dir())), data.CharsOf("ab")} {
		if got := tokenizer.Decode(append(Must(tokenizer.Encode("a")), 400)...); got != "a<|unused 400|>" {
			t.Errorf("%T decodes %q", tokenizer, got)
		}
	}
}

func TestVersion1TokenizersAreRead(t *testing.T) {
	want, tokens := Must(tokenizers.Load(TinyGPT2Dir())), make([]string, 400)
	for token, id := range tinyFile()["model"].(object)["vocab"].(object) {
		tokens[int(id.(float64))] = token
	}
	got := Must(tokenizers.Unmarshal(Must(json.Marshal(object{"tokens": tokens, "merges": tinyMerges(),
		"no_start_token": true}))))
	text := data.Soliloquy + tokenizers.EndOfText + "é"
	if !slices.Equal(Must(got.Encode(text)), Must(want.Encode(text))) ||
		!reflect.DeepEqual(got.Special(), want.Special()) {
		t.Error("version 1's tables give another tokenizer")
	}
	if got := Must(tokenizers.Unmarshal([]byte(`{"characters":"ba"}`))).Decode(0, 1); got != "ba" {
		t.Errorf("the characters are %q", got)
	}
	for _, damaged := range []string{`{}`, `{"tokens":["a"]}`, `{"bpe":{}}`, `[`} {
		Fails(t, Err(tokenizers.Unmarshal([]byte(damaged))), "damaged")
	}
}

func FuzzLoadBPE(f *testing.F) {
	f.Add(Must(os.ReadFile(filepath.Join(TinyGPT2Dir(), "tokenizer.json"))), "it's  the end")
	f.Fuzz(func(t *testing.T, file []byte, text string) {
		loaded, err := load(t, object{"tokenizer.json": string(file)})
		if err != nil {
			return
		}
		ids, _ := loaded.Encode(text)
		stored := Must(tokenizers.Unmarshal(Must(tokenizers.Marshal(loaded))))
		again, _ := stored.Encode(text)
		if !slices.Equal(ids, again) || loaded.Decode(ids...) != stored.Decode(ids...) {
			t.Fatalf("%q is %d, and %d once the tokenizer is stored", text, ids, again)
		}
	})
}
