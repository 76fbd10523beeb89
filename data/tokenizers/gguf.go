package tokenizers

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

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
const unknownType, controlType, userType = 2, 3, 4

// ggufEnds are the control tokens that end a reply, whether or not the file says so.
var ggufEnds = []string{EndOfText, "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<end_of_turn>"}

func (m ggufMetadata) bpe() (*BPE, error) {
	tokens, types := ggufValue(m, "tokens", []string(nil)), ggufValue(m, "token_type", []int32(nil))
	if len(tokens) == 0 || len(types) != len(tokens) {
		return nil, errors.New("its tokens or their types are missing; convert the model again")
	}
	for len(tokens) > 0 && tokens[len(tokens)-1] == fmt.Sprintf("[PAD%d]", len(tokens)-1) { // These only fill the embedding's rows.
		tokens = tokens[:len(tokens)-1]
	}
	spec := gpt2Spec(tokens, nil)
	var err error
	switch model := ggufValue(m, "model", ""); model {
	case "gpt2":
		err = m.fillByteLevel(&spec)
	case "llama":
		err = m.fillSentencePiece(&spec, tokens)
	default:
		err = unsupported(fmt.Sprintf("tokenizer.ggml.model %.40q", model))
	}
	if err != nil {
		return nil, err
	}
	idOf := func(role string) []int32 {
		if id := ggufValue(m, role+"_token_id", uint32(len(tokens))); id < uint32(len(tokens)) {
			return []int32{int32(id)}
		}
		return nil
	}
	special := Special{Start: idOf("bos"), End: slices.Concat(idOf("eos"), idOf("eot"), idOf("eom"))}
	for id, token := range tokens {
		if kind := types[id]; kind == unknownType || kind == controlType || kind == userType {
			spec.AddedTokens = append(spec.AddedTokens, addedToken{ID: int32(id), Content: token, Special: kind != userType})
			if slices.Contains(ggufEnds, token) && !slices.Contains(special.End, int32(id)) {
				special.End = append(special.End, int32(id))
			}
		}
	}
	addsStart := ggufValue(m, "add_bos_token", spec.Model.ByteFallback || spec.Model.IgnoreMerges)
	if ggufValue(m, "pre", "") == "qwen2" && !addsStart { // Qwen names one that it never uses.
		special.Start = nil
	}
	bpe, err := newBPE(spec, special)
	if err != nil {
		return nil, err
	}
	bpe.addsStart = addsStart
	if source, _ := m["tokenizer.chat_template"].(string); source != "" {
		bpe.chat = &chat.Template{Source: source, Tokens: map[string]string{}}
		for name, role := range map[string]string{"bos_token": "bos", "eos_token": "eos", "unk_token": "unknown", "pad_token": "padding"} {
			for _, id := range idOf(role) {
				bpe.chat.Tokens[name] = tokens[id]
			}
		}
	}
	return bpe, nil
}

const tekkenPattern = `[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|` +
	`[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+`

// fillByteLevel adds the merges, and the way of cutting words, which GGUF only names.
func (m ggufMetadata) fillByteLevel(spec *bpeSpec) error {
	for _, line := range ggufValue(m, "merges", []string(nil)) {
		spec.Model.Merges = append(spec.Model.Merges, parseMerge(line))
	}
	switch name := ggufValue(m, "pre", ""); name {
	case "gpt-2", "olmo", "mpt":
	case "smollm":
		spec.PreTokenizer = &preTokenizer{Type: "Sequence", Steps: []*preTokenizer{{Type: "Digits", IndividualDigits: new(true)}, byteLevel(true)}}
	case "llama-bpe", "llama3", "llama-v3":
		spec.PreTokenizer, spec.Model.IgnoreMerges = byteLevelAfter(llama3Pattern), true
	case "tekken":
		spec.PreTokenizer, spec.Model.IgnoreMerges = byteLevelAfter(tekkenPattern), true
	case "qwen2", "deepseek-r1-qwen":
		spec.PreTokenizer = byteLevelAfter(qwenPattern)
	case "":
		return errors.New("tokenizer.ggml.pre is missing, so the file does not say how to cut words; convert the model again with a newer llama.cpp")
	default:
		return fmt.Errorf("tokenizer.ggml.pre %.40q is not supported; open the model's Hugging Face folder instead", name)
	}
	return nil
}

// fillSentencePiece works out the merges from the scores: any two pieces that spell a third are joined, the best first.
func (m ggufMetadata) fillSentencePiece(spec *bpeSpec, tokens []string) error {
	scores, model := ggufValue(m, "scores", []float32(nil)), &spec.Model
	if len(scores) < len(tokens) {
		return errors.New("its scores are missing; convert the model again")
	}
	type split struct{ id, at int }
	var splits []split
	has := func(piece string) bool { _, ok := model.Vocab[piece]; return ok }
	for id, token := range tokens {
		for at := range token[:min(len(token), 256)] {
			if at > 0 && has(token[:at]) && has(token[at:]) {
				splits = append(splits, split{id, at})
			}
		}
	}
	// Among equals SentencePiece takes the leftmost, which is the one that has grown most.
	slices.SortFunc(splits, func(a, b split) int { return cmp.Or(cmp.Compare(scores[b.id], scores[a.id]), b.at-a.at, a.id-b.id) })
	for _, s := range splits {
		model.Merges = append(model.Merges, merge{tokens[s.id][:s.at], tokens[s.id][s.at:]})
	}
	model.ByteFallback, spec.PreTokenizer = true, nil
	spec.Normalizer = &normalizer{Type: "Sequence", Normalizers: []*normalizer{{Type: "Replace", Pattern: splitPattern{String: " "}, Content: metaspace}}}
	spec.Decoder = &preTokenizer{Type: "Sequence", Decoders: []*preTokenizer{
		{Type: "Replace", Pattern: splitPattern{String: metaspace}, Content: " "}, {Type: "ByteFallback"}, {Type: "Fuse"},
	}}
	if ggufValue(m, "add_space_prefix", true) {
		spec.Normalizer.Normalizers = slices.Insert(spec.Normalizer.Normalizers, 0, &normalizer{Type: "Prepend", Prepend: metaspace})
		spec.Decoder.Decoders = append(spec.Decoder.Decoders, &preTokenizer{Type: "Strip", Content: " ", Start: new(1), Stop: new(0)})
	}
	return nil
}
