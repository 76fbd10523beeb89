package tokenizers

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"strings"

	"github.com/yatbox/yatbox/internal/outfile"
)

// bpeSpec is the part of Hugging Face's tokenizer.json that turns text into ids and back.
type bpeSpec struct {
	Version      string        `json:"version"`
	AddedTokens  []addedToken  `json:"added_tokens,omitempty"`
	Normalizer   *normalizer   `json:"normalizer"`
	PreTokenizer *preTokenizer `json:"pre_tokenizer"`
	Decoder      *preTokenizer `json:"decoder"` // ByteLevel and Metaspace have the same fields in both roles.
	Model        bpeModel      `json:"model"`
}

type bpeModel struct {
	Type         string     `json:"type,omitzero"`
	Dropout      float64    `json:"dropout,omitzero"`
	Unknown      string     `json:"unk_token,omitzero"`
	FuseUnknown  bool       `json:"fuse_unk,omitzero"`
	Prefix       string     `json:"continuing_subword_prefix,omitzero"`
	Suffix       string     `json:"end_of_word_suffix,omitzero"`
	ByteFallback bool       `json:"byte_fallback,omitzero"`
	IgnoreMerges bool       `json:"ignore_merges,omitzero"`
	Vocab        vocabulary `json:"vocab"`
	Merges       []merge    `json:"merges"`
}

type vocabulary map[string]int32

// UnmarshalJSONFrom skips the list that a Unigram model has here, so that the model is refused by its type.
func (v *vocabulary) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() == '[' {
		return decoder.SkipValue()
	}
	*v = make(vocabulary, len(decoder.UnreadBuffer())/64) // about an entry for each 64 bytes of a file
	return json.UnmarshalDecode(decoder, (*map[string]int32)(v))
}

// A merge is saved as ["a", "b"], or in older files as "a b".
type merge [2]string

func parseMerge(line string) merge {
	left, right, _ := strings.Cut(line, " ")
	return merge{left, right}
}

func (m *merge) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() != '"' {
		return json.UnmarshalDecode(decoder, (*[2]string)(m))
	}
	line, err := decoder.ReadToken()
	if err == nil {
		*m = parseMerge(line.String())
	}
	return err
}

// gpt2Spec is GPT-2's pipeline, with no added tokens, over tokens in the order of their ids.
func gpt2Spec(tokens []string, merges []merge) bpeSpec {
	vocab := make(vocabulary, len(tokens))
	for id, token := range tokens {
		vocab[token] = int32(id)
	}
	return bpeSpec{
		Version: "1.0", PreTokenizer: byteLevel(true), Decoder: byteLevel(true),
		Model: bpeModel{Type: "BPE", Vocab: vocab, Merges: merges},
	}
}

func unsupported(setting string) error {
	return fmt.Errorf("%s is not supported; use a model with a byte-level or byte-fallback BPE, "+
		"as GPT-2, Llama, Gemma, Mistral, SmolLM2, Qwen and Pythia have", setting)
}

func (s *bpeSpec) checkSupported() error {
	switch model := s.Model; {
	case model.Type != "BPE" && model.Type != "":
		return unsupported(fmt.Sprintf("the tokenizer model %q", model.Type))
	case model.Dropout != 0:
		return fmt.Errorf("dropout %g would make tokens random; set it to null", model.Dropout)
	case model.Prefix != "":
		return unsupported("continuing_subword_prefix")
	case model.Suffix != "":
		return unsupported("end_of_word_suffix")
	}
	for _, step := range s.Decoder.flatten() {
		byteFallback := s.Model.ByteFallback
		if byteFallback && !step.decodesPieces() || !byteFallback && step.Type != "ByteLevel" {
			return unsupported(fmt.Sprintf("the decoder %q, with byte_fallback %t,", step.Type, byteFallback))
		}
	}
	return nil
}

// tokens lists the vocabulary and the added tokens by id. Hugging Face's library renumbers an
// added token that leaves a gap or disagrees with the vocabulary, so such a file is refused.
func (s *bpeSpec) tokens() ([]string, error) {
	vocab := s.Model.Vocab
	if len(vocab) == 0 {
		return nil, errors.New("the vocabulary is empty")
	}
	tokens := make([]string, len(vocab), len(vocab)+len(s.AddedTokens))
	for token, id := range vocab {
		if id < 0 || int(id) >= len(tokens) || tokens[id] != "" {
			return nil, fmt.Errorf("the token %q has id %d; the vocabulary must use each id from 0 to %d once",
				token, id, len(tokens)-1)
		}
		tokens[id] = token
	}
	for _, added := range s.AddedTokens {
		id, known := vocab[added.Content]
		if !known {
			id = int32(len(tokens))
			tokens = append(tokens, added.Content)
		}
		if added.Content == "" || added.ID != id {
			return nil, fmt.Errorf("the added token %q has id %d, and its place is %d; "+
				"save the tokenizer again with transformers", added.Content, added.ID, id)
		}
	}
	return tokens, nil
}

// Save writes a tokenizer.json from which Hugging Face's library, and [Load], give the same ids.
// That file has no place for the start and end tokens.
func (b *BPE) Save(path string) error {
	encoded, err := json.Marshal(&b.spec, json.Deterministic(true))
	if err != nil {
		return err
	}
	return outfile.Write(path, bytes.NewReader(encoded))
}
