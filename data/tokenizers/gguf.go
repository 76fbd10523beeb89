package tokenizers

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/chat"
)

// FromGGUF builds the tokenizer that a GGUF file's metadata describe, with its start and
// end tokens and its chat template. It gives the ids that llama.cpp gives.
func FromGGUF(metadata map[string]any) (Tokenizer, error) {
	bpe, err := ggufMetadata(metadata).bpe()
	if err != nil {
		return nil, fmt.Errorf("the tokenizer: %w", err)
	}
	return bpe, nil
}

type ggufMetadata map[string]any

func ggufValue[T any](m ggufMetadata, key string, fallback T) T {
	if value, ok := m["tokenizer.ggml."+key].(T); ok {
		return value
	}
	return fallback
}

// The types of GGUF's tokens that matter here.
const (
	unknownType = 2
	controlType = 3
	userType    = 4
)

// ggufEnds are the tokens that end a reply. Many files give them the wrong type, so llama.cpp goes by their names.
// It does the same for </s>, which is left out here because in Qwen's vocabulary that is only an HTML tag.
var ggufEnds = []string{
	EndOfText, "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<end_of_turn>", "<eos>",
	"<EOT>", "<end_of_utterance>", "<｜end▁of▁sentence｜>",
}

func (m ggufMetadata) bpe() (*BPE, error) {
	tokens := ggufValue(m, "tokens", []string(nil))
	types := ggufValue(m, "token_type", []int32(nil))
	if len(tokens) == 0 || len(types) != len(tokens) {
		return nil, errors.New("its tokens or their types are missing; convert the model again")
	}
	for len(tokens) > 0 && tokens[len(tokens)-1] == fmt.Sprintf("[PAD%d]", len(tokens)-1) {
		tokens = tokens[:len(tokens)-1] // It only names a spare row of the embedding.
	}
	spec, err := m.pipeline(tokens)
	if err != nil {
		return nil, err
	}
	special := Special{Start: m.idOf("bos", tokens)}
	special.addEnds(slices.Concat(m.idOf("eos", tokens), m.idOf("eot", tokens), m.idOf("eom", tokens))...)
	if strings.HasPrefix(ggufValue(m, "pre", ""), "qwen") && !ggufValue(m, "add_bos_token", false) {
		special.Start = nil // Qwen names one that it never uses.
	}
	for id, token := range tokens {
		kind := types[id]
		if slices.Contains(ggufEnds, token) {
			kind = controlType
			special.addEnds(int32(id))
		}
		if kind == unknownType || kind == controlType || kind == userType {
			added := addedToken{ID: int32(id), Content: token, Special: kind != userType}
			spec.AddedTokens = append(spec.AddedTokens, added)
		}
	}
	bpe, err := newBPE(spec, special)
	if err != nil {
		return nil, err
	}
	bpe.chat = m.chatTemplate(tokens)
	return bpe, nil
}

// pipeline returns the steps that turn text into the tokens, other than added ones.
func (m ggufMetadata) pipeline(tokens []string) (spec bpeSpec, err error) {
	spec = gpt2Spec(tokens, nil)
	switch model := ggufValue(m, "model", ""); model {
	case "gpt2":
		err = m.fillByteLevel(&spec)
	case "llama":
		err = m.fillSentencePiece(&spec, tokens)
	default:
		err = unsupported(fmt.Sprintf("tokenizer.ggml.model %.40q", model))
	}
	return spec, err
}

// idOf returns the id of the token that has a role, such as bos, or nothing.
func (m ggufMetadata) idOf(role string, tokens []string) []int32 {
	if id := ggufValue(m, role+"_token_id", uint32(len(tokens))); id < uint32(len(tokens)) {
		return []int32{int32(id)}
	}
	return nil
}

// ggufRoles has GGUF's word for each token that a chat template may name.
var ggufRoles = map[string]string{
	"bos_token": "bos", "eos_token": "eos", "unk_token": "unknown", "pad_token": "padding",
}

func (m ggufMetadata) chatTemplate(tokens []string) *chat.Template {
	source, _ := m["tokenizer.chat_template"].(string)
	if source == "" {
		return nil
	}
	template := &chat.Template{Source: source, Tokens: map[string]string{}}
	for name, role := range ggufRoles {
		for _, id := range m.idOf(role, tokens) {
			template.Tokens[name] = tokens[id]
		}
	}
	return template
}

const tekkenPattern = `[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|` +
	`[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|` +
	`\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+`

const gpt4oPattern = `[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+` + anyContraction +
	`|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*` + anyContraction +
	`|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+`

const anyContraction = `(?i:'s|'t|'re|'ve|'m|'ll|'d)?`

const qwen35Pattern = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}|` +
	` ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`

// fillByteLevel adds the merges, and the way of cutting words, which GGUF only names.
func (m ggufMetadata) fillByteLevel(spec *bpeSpec) error {
	for _, line := range ggufValue(m, "merges", []string(nil)) {
		spec.Model.Merges = append(spec.Model.Merges, parseMerge(line))
	}
	switch name := ggufValue(m, "pre", ""); name {
	case "gpt-2", "olmo", "mpt":
	case "smollm", "refact", "starcoder":
		digits := &preTokenizer{Type: "Digits", IndividualDigits: new(true)}
		spec.PreTokenizer = &preTokenizer{Type: "Sequence", Steps: []*preTokenizer{digits, byteLevel(true)}}
	case "llama-bpe", "llama3", "llama-v3":
		spec.PreTokenizer = byteLevelAfter(llama3Pattern)
		spec.Model.IgnoreMerges = true
	case "smaug-bpe", "dbrx": // These are the names that SmolLM3, OLMo 2 and Phi-4 get.
		spec.PreTokenizer = byteLevelAfter(llama3Pattern)
	case "gpt-4o":
		spec.PreTokenizer = byteLevelAfter(gpt4oPattern)
	case "qwen35":
		spec.PreTokenizer = byteLevelAfter(qwen35Pattern)
	case "tekken":
		spec.PreTokenizer = byteLevelAfter(tekkenPattern)
		spec.Model.IgnoreMerges = true
	case "qwen2", "deepseek-r1-qwen":
		spec.PreTokenizer = byteLevelAfter(qwenPattern)
	case "":
		return errors.New("tokenizer.ggml.pre is missing, so the file does not say how to cut words; " +
			"convert the model again with a newer llama.cpp")
	default:
		return fmt.Errorf("tokenizer.ggml.pre %.40q is not supported; open the model's Hugging Face folder instead",
			name)
	}
	return nil
}

// fillSentencePiece makes the pipeline that of a SentencePiece model.
func (m ggufMetadata) fillSentencePiece(spec *bpeSpec, tokens []string) error {
	scores := ggufValue(m, "scores", []float32(nil))
	if len(scores) < len(tokens) {
		return errors.New("its scores are missing; convert the model again")
	}
	spec.Model.Merges = mergesByScore(tokens, scores, spec.Model.Vocab)
	spec.Model.ByteFallback = true
	spec.PreTokenizer = nil
	normalizers := []*normalizer{{Type: "Replace", Pattern: splitPattern{String: " "}, Content: metaspace}}
	decoders := []*preTokenizer{
		{Type: "Replace", Pattern: splitPattern{String: metaspace}, Content: " "},
		{Type: "ByteFallback"},
		{Type: "Fuse"},
	}
	if ggufValue(m, "add_space_prefix", true) {
		normalizers = slices.Insert(normalizers, 0, &normalizer{Type: "Prepend", Prepend: metaspace})
		decoders = append(decoders, &preTokenizer{Type: "Strip", Content: " ", Start: new(1), Stop: new(0)})
	}
	spec.Normalizer = &normalizer{Type: "Sequence", Normalizers: normalizers}
	spec.Decoder = &preTokenizer{Type: "Sequence", Decoders: decoders}
	return nil
}

// mergesByScore works out SentencePiece's merges: any two pieces that spell a third are joined, the best first.
func mergesByScore(tokens []string, scores []float32, vocab vocabulary) (merges []merge) {
	const longestLeft = 256
	type split struct{ id, at int }
	var splits []split
	for id, token := range tokens {
		for at := range token[:min(len(token), longestLeft)] {
			_, hasLeft := vocab[token[:at]]
			if at == 0 || !hasLeft {
				continue
			}
			if _, hasRight := vocab[token[at:]]; hasRight {
				splits = append(splits, split{id, at})
			}
		}
	}
	// Among equals SentencePiece takes the leftmost, which is the one that has grown most.
	slices.SortFunc(splits, func(a, b split) int {
		return cmp.Or(cmp.Compare(scores[b.id], scores[a.id]), b.at-a.at, a.id-b.id)
	})
	for _, s := range splits {
		merges = append(merges, merge{tokens[s.id][:s.at], tokens[s.id][s.at:]})
	}
	return merges
}
