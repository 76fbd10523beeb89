package tokenizers

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/chat"
)

// The other types of GGUF's tokens.
const (
	normalType = 1
	unusedType = 5
	byteType   = 6
)

var byteToken = regexp.MustCompile(`^<0x[0-9A-F]{2}>$`)

// GGUFMetadata returns what [FromGGUF] reads, for a model with so many embeddings. With addsStart, llama.cpp puts the
// start token before a text, unless that would add one to a chat that has none.
func GGUFMetadata(t Tokenizer, embeddings int, addsStart bool) (map[string]any, error) {
	b, err := exportable(t)
	if err != nil {
		return nil, err
	}
	tokens, types := b.ggufTokens(embeddings)
	own, err := b.ggufModel(tokens)
	if err != nil {
		return nil, err
	}
	own["tokens"], own["token_type"] = tokens, types
	for role, id := range b.idsByRole(tokens) {
		own[role+"_token_id"] = uint32(id)
	}
	own["add_bos_token"] = addsStart && b.chatsHaveStart()
	metadata := object{}
	for key, value := range own {
		metadata["tokenizer.ggml."+key] = value
	}
	if b.chat != nil {
		metadata["tokenizer.chat_template"] = b.chat.Source
	}
	return metadata, nil
}

// chatsHaveStart reports whether the template, if there is one, opens with the start token.
func (b *BPE) chatsHaveStart() bool {
	rendered, err := Chat(b, []chat.Message{{Role: "user", Content: "Hi"}})
	return err != nil || strings.HasPrefix(rendered.Text, b.Decode(b.special.Start...))
}

// ggufTokens has a token for each embedding.
func (b *BPE) ggufTokens(embeddings int) (tokens []string, types []int32) {
	for id := range embeddings {
		token, kind := fmt.Sprintf("[PAD%d]", id), int32(unusedType)
		if id < len(b.tokens) {
			token, kind = b.tokens[id], normalType
		}
		if b.spec.Model.ByteFallback && byteToken.MatchString(token) {
			kind = byteType
		}
		tokens, types = append(tokens, token), append(types, kind)
	}
	for _, added := range b.spec.AddedTokens {
		switch {
		case int(added.ID) >= embeddings:
		case added.Content == b.spec.Model.Unknown && b.spec.Model.ByteFallback:
			tokens[added.ID], types[added.ID] = added.Content, unknownType
		case added.Special:
			tokens[added.ID], types[added.ID] = added.Content, controlType
		default:
			types[added.ID] = userType
		}
	}
	return tokens, types
}

func (b *BPE) idsByRole(tokens []string) map[string]int32 {
	ids := map[string]int32{}
	for name, role := range ggufRoles {
		if b.chat != nil && slices.Contains(tokens, b.chat.Tokens[name]) {
			ids[role] = int32(slices.Index(tokens, b.chat.Tokens[name]))
		}
	}
	if len(b.special.Start) > 0 {
		ids["bos"] = b.special.Start[0]
	}
	ends := slices.Clone(b.special.End)
	for _, role := range []string{"eos", "eot", "eom"} {
		if _, named := ids[role]; !named && len(ends) > 0 {
			ids[role] = ends[0]
		}
		ends = slices.DeleteFunc(ends, func(id int32) bool { return id == ids[role] })
	}
	return ids
}

var errNotInGGUF = errors.New("the tokenizer cuts text in a way that llama.cpp has no name for; " +
	"export a folder for transformers instead")

// ggufModel returns the entries that say how text is cut into the tokens.
func (b *BPE) ggufModel(tokens []string) (object, error) {
	for _, own := range b.ggufCandidates(tokens) {
		metadata := ggufMetadata{}
		for key, value := range own {
			metadata["tokenizer.ggml."+key] = value
		}
		spec, err := metadata.pipeline(tokens)
		if err == nil && b.cutsLike(spec) {
			return own, nil
		}
	}
	return nil, errNotInGGUF
}

func (b *BPE) ggufCandidates(tokens []string) (candidates []object) {
	if b.spec.Model.ByteFallback {
		for _, spaced := range []bool{true, false} {
			own := object{"model": "llama", "pre": "default", "scores": b.scores(tokens), "add_space_prefix": spaced}
			candidates = append(candidates, own)
		}
		return candidates
	}
	merges := make([]string, len(b.spec.Model.Merges))
	for i, pair := range b.spec.Model.Merges {
		merges[i] = pair[0] + " " + pair[1]
	}
	for _, name := range []string{"gpt-2", "smollm", "llama-bpe", "dbrx", "gpt-4o", "qwen35", "tekken", "qwen2"} {
		candidates = append(candidates, object{"model": "gpt2", "pre": name, "merges": merges})
	}
	return candidates
}

// scores rank SentencePiece's pieces by the first merge that makes each.
func (b *BPE) scores(tokens []string) []float32 {
	merges := b.spec.Model.Merges
	scores := slices.Repeat([]float32{-float32(len(merges))}, len(tokens))
	for rank, pair := range slices.Backward(merges) {
		if id, known := b.spec.Model.Vocab[pair[0]+pair[1]]; known && int(id) < len(scores) {
			scores[id] = -float32(rank)
		}
	}
	return scores
}

// cutsLike reports whether another pipeline cuts words as this one does. llama.cpp never composes accents, so NFC is
// overlooked. SentencePiece's one way is spelt in several, so that is tried on a text.
func (b *BPE) cutsLike(other bpeSpec) bool {
	if b.spec.Model.ByteFallback {
		const text = "The  council's 1234 cafés,\n\tand 東京."
		theirs, err := newBPE(other, Special{})
		if err != nil {
			return false
		}
		got, _ := theirs.Encode(text) // It is valid UTF-8.
		want, _ := b.Encode(text)
		return theirs.Decode(got...) == b.Decode(want...)
	}
	normalizes := b.normalize("A  ａ", true) != "A  ａ"
	return !normalizes && b.spec.Model.IgnoreMerges == other.Model.IgnoreMerges &&
		slices.EqualFunc(b.spec.PreTokenizer.flatten(), other.PreTokenizer.flatten(), (*preTokenizer).cutsLike)
}

func (p *preTokenizer) cutsLike(other *preTokenizer) bool {
	usesRegex := func(step *preTokenizer) bool { return step.UseRegex == nil || *step.UseRegex }
	// Keeping only the matches is the same as isolating them, since these patterns match every character.
	keepsMatches := func(step *preTokenizer) bool {
		return step.Behavior == "Isolated" || step.Behavior == "Removed" && isSet(step.Invert)
	}
	return p.Type == other.Type && p.Pattern == other.Pattern && keepsMatches(p) == keepsMatches(other) &&
		usesRegex(p) == usesRegex(other) && isSet(p.AddPrefixSpace) == isSet(other.AddPrefixSpace) &&
		isSet(p.IndividualDigits) == isSet(other.IndividualDigits)
}
