package data

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
)

// LoadBPE reads GPT-2's tokenizer from a folder that transformers saved: from
// tokenizer.json, or where there is none from vocab.json and merges.txt.
func LoadBPE(dir string) (*BPE, error) {
	var file tokenizerFile
	err := ReadJSON(filepath.Join(dir, "tokenizer.json"), &file)
	if errors.Is(err, fs.ErrNotExist) {
		err = file.readPair(dir)
	}
	if err != nil {
		return nil, err
	}
	bpe, err := file.tokenizer()
	if err != nil {
		return nil, fmt.Errorf("the tokenizer in %s is not GPT-2's kind: %w", dir, err)
	}
	return bpe, nil
}

type tokenizerFile struct {
	AddedTokens  []struct{ Content string } `json:"added_tokens"`
	Normalizer   any                        `json:"normalizer"`
	PreTokenizer struct {
		Type           string `json:"type"`
		AddPrefixSpace bool   `json:"add_prefix_space"`
	} `json:"pre_tokenizer"`
	Model struct {
		Vocab  map[string]int `json:"vocab"`
		Merges []merge        `json:"merges"`
	} `json:"model"`
}

// A merge is saved as "a b" or as ["a", "b"].
type merge string

func (m *merge) UnmarshalJSON(encoded []byte) error {
	if encoded[0] != '[' {
		return json.Unmarshal(encoded, (*string)(m))
	}
	var pair []string
	err := json.Unmarshal(encoded, &pair)
	*m = merge(strings.Join(pair, " "))
	return err
}

func (f *tokenizerFile) readPair(dir string) error {
	if err := ReadJSON(filepath.Join(dir, "vocab.json"), &f.Model.Vocab); err != nil {
		return fmt.Errorf("there is no tokenizer.json, and %w", err)
	}
	text, err := ReadFile(filepath.Join(dir, "merges.txt"))
	for line := range strings.SplitSeq(text, "\n") {
		if line != "" && !strings.HasPrefix(line, "#version") {
			f.Model.Merges = append(f.Model.Merges, merge(line))
		}
	}
	f.PreTokenizer.Type = "ByteLevel"
	return err
}

func (f *tokenizerFile) tokenizer() (*BPE, error) {
	if f.Normalizer != nil || f.PreTokenizer.Type != "ByteLevel" || f.PreTokenizer.AddPrefixSpace {
		return nil, errors.New("it needs a ByteLevel pre_tokenizer, no add_prefix_space and no normalizer")
	}
	for _, added := range f.AddedTokens {
		if added.Content != EndOfText {
			return nil, fmt.Errorf("the added token %q is not supported", added.Content)
		}
	}
	tokens := make([]string, len(f.Model.Vocab))
	for token, id := range f.Model.Vocab {
		if id < 0 || id >= len(tokens) {
			return nil, fmt.Errorf("token %q has id %d, outside 0 to %d", token, id, len(tokens)-1)
		}
		tokens[id] = token
	}
	merges := make([]string, len(f.Model.Merges))
	for i, m := range f.Model.Merges {
		merges[i] = string(m)
	}
	return NewBPE(tokens, merges)
}
