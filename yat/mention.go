package yat

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/chat"
	"github.com/yatbox/yatbox/data/names"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/vec"
)

// Mentions returns the places in some tokens where slots of a layer would fire, if they had the given names.
//
// Those are the mentions that [names.Scanner] finds, less two kinds. A name does not fire in text that the model's
// chat template adds, nor at the end of a longer name, as "York" is in "New York".
func Mentions(ctx context.Context, m *Model, layer int, table *names.Table, tokens []int32) ([]names.Mention, error) {
	var firing []names.Mention
	for _, mention := range table.In(m.Pieces(tokens)) {
		fires, err := m.fires(ctx, layer, mention)
		if err != nil {
			return nil, err
		}
		if fires {
			firing = append(firing, mention)
		}
	}
	return firing, nil
}

// A mentionFilter keeps what a model has worked out about which mentions fire.
type mentionFilter struct {
	templateText func() []string
	longerNames  *lru.Cache[qualifiedName, bool]
}

// A qualifiedName is a name with the capitalised word before it, as read in a layer.
type qualifiedName struct {
	layer           int
	qualifier, name string
}

func newMentionFilter(tokenizer data.Tokenizer) *mentionFilter {
	const kept = 4096
	longerNames, _ := lru.New[qualifiedName, bool](kept) // Only a size under 1 fails.
	return &mentionFilter{sync.OnceValue(func() []string { return templateText(tokenizer) }), longerNames}
}

func (m *Model) fires(ctx context.Context, layer int, mention names.Mention) (bool, error) {
	filter := m.triggers().mentions
	if slices.ContainsFunc(filter.templateText(), mention.Inside) {
		return false, nil
	}
	qualified := qualifiedName{layer, mention.Qualifier(), mention.Name}
	if qualified.qualifier == "" {
		return true, nil
	}
	if longer, known := filter.longerNames.Get(qualified); known {
		return !longer, nil
	}
	// The answer is kept, so it must not depend on who asks: it comes from the bare model, in full precision.
	bare := m.triggers().bare().On(m.runtime)
	if m.runtime != nil {
		bare = bare.On(&Runtime{engine: m.runtime.engine})
	}
	longer, err := bare.readsAsLongerName(ctx, qualified)
	if err != nil {
		return false, err
	}
	filter.longerNames.Add(qualified, longer)
	return !longer, nil
}

// readsAsLongerName reports whether the model takes a name and the word before it for another name.
//
// It runs three phrases, such as "New York", "York" and "New", and compares the directions of their last streams.
// They are one longer name if the word moves the name's stream more than half as far as the two words lie apart.
func (m *Model) readsAsLongerName(ctx context.Context, q qualifiedName) (bool, error) {
	var phrases [][]int32
	for _, phrase := range []string{q.qualifier + q.name, q.name, strings.TrimSpace(q.qualifier)} {
		// The comma puts each phrase in the middle of a text, where a model reads words in its usual way.
		tokens, err := tokenizers.Continuation(m.tokenizer, tokenizers.DropUnknown(m.tokenizer, ", "+phrase))
		if err != nil {
			return false, err
		}
		phrases = append(phrases, m.Window(slices.Concat(m.tokenizer.Special().Start, tokens)))
	}
	streams, err := m.lastStreams(ctx, q.layer, phrases)
	if err != nil {
		return false, err
	}
	distance := func(a, b []float32) float64 { return math.Sqrt(max(2-2*vec.Cosine(a, b), 0)) }
	both, name, qualifier := streams.Row(0), streams.Row(1), streams.Row(2)
	return distance(both, name) > distance(qualifier, name)/2, nil
}

// templateText returns the passages that a chat template puts around messages, such as its own system prompt.
func templateText(tokenizer data.Tokenizer) (passages []string) {
	const mark = "\ue000"
	templates := []*chat.Template{tokenizers.ChatTemplate(tokenizer)}
	if own := templates[0]; own.Thinks() { // A request may turn thinking either way.
		templates = []*chat.Template{
			own.With(chat.Variables{chat.Thinking: true}), own.With(chat.Variables{chat.Thinking: false}),
		}
	}
	for _, roles := range [][]string{{"user", "assistant", "user"}, {"system", "user"}} {
		var messages []data.Message
		for _, role := range roles {
			messages = append(messages, data.Message{Role: role, Content: mark})
		}
		// A model may have no template, or one that refuses a system message. It then adds no such text.
		for _, template := range templates {
			if written, err := template.Prompt(messages); err == nil {
				passages = append(passages, strings.Split(written.Text, mark)...)
			}
		}
	}
	return passages
}
