package yat

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
)

// WithStartToken returns the model with its start token put before every text,
// or not. It is on by default. Some models, such as character models and Qwen, have none.
func (m *Model) WithStartToken(on bool) *Model {
	edited := *m
	edited.memos = newMemos()
	edited.start = nil
	if on {
		edited.start = m.tokenizer.Special().Start
	}
	return &edited
}

// Start returns what is put before every text: the start token, or nothing.
func (m *Model) Start() []int32 { return slices.Clone(m.start) }

func (m *Model) lacksStart() bool { return len(m.start) < len(m.tokenizer.Special().Start) }

// Pretrained reports whether the model was trained elsewhere, and not by yatbox or for the post.
func (m *Model) Pretrained() bool {
	_, ours := TrainedOn(m)
	return !ours && !tokenizers.IsCharacterLevel(m.tokenizer)
}

// Sink is how many of a row's first positions tell nothing of its text. Those are the start token's or, in a
// pretrained model without one, just the first: attention rests there, and its activations are vast whatever its token.
func (m *Model) Sink() int {
	if len(m.start) == 0 && m.Pretrained() {
		return 1
	}
	return len(m.start)
}

// Started is how many of some tokens are [Model.Start], and not text.
func (m *Model) Started(tokens []int32) int {
	if len(tokens) < len(m.start) || !slices.Equal(tokens[:len(m.start)], m.start) {
		return 0
	}
	return len(m.start)
}

// Encode returns the tokens of a prompt, after [Model.Start] unless it opens with that itself.
// The result may be longer than the context; see [Model.Window].
func (m *Model) Encode(prompt string) ([]int32, error) {
	if prompt == "" {
		return nil, errors.New("the prompt is empty; give at least one character")
	}
	ids, err := m.tokenizer.Encode(prompt)
	if err != nil {
		return nil, err
	}
	if len(ids) == 0 {
		return nil, fmt.Errorf("the model has no token for any of %.40q; give other text", prompt)
	}
	return slices.Concat(m.start, ids[m.Started(ids):]), nil
}

// Window returns the end of an encoded prompt that fits the context. The start
// token stays in front.
func (m *Model) Window(tokens []int32) []int32 {
	if len(tokens) <= m.config.Context {
		return tokens
	}
	return slices.Concat(m.start, tokens[len(tokens)-m.config.Context+len(m.start):])
}

// Span is how many tokens of a long text are read at once, beside the start token.
// That fills the context, but with rotary positions, whose contexts are vast, it stops at 1,024.
func (m *Model) Span() int {
	if m.weights.Positions == nil {
		return min(m.config.Context, 1024) - len(m.start)
	}
	return m.config.Context - len(m.start)
}

// TextWindow is the length that ordinary text is cut into, where the whole
// context would cost more and tell no more.
func (m *Model) TextWindow() int { return min(128, m.config.Context) - len(m.start) }

// Token returns the id of text, which must be exactly one token, or a token's number as in id:198.
// The number reaches a token that is only part of a character.
func (m *Model) Token(text string) (int32, error) {
	if number, numbered := strings.CutPrefix(text, "id:"); numbered && number != "" {
		id, err := strconv.ParseInt(number, 10, 32)
		if size := m.tokenizer.Size(); err != nil || id < 0 || int(id) >= size {
			return 0, fmt.Errorf("there is no token %s; ids run from 0 to %d", text, size-1)
		}
		return int32(id), nil
	}
	ids, err := tokenizers.Continuation(m.tokenizer, text)
	if err != nil {
		return 0, err
	}
	if len(ids) != 1 {
		return 0, fmt.Errorf("%q is %d tokens %q; give exactly one", text, len(ids), m.Pieces(ids))
	}
	return ids[0], nil
}

// Pieces returns the text of each token.
func (m *Model) Pieces(tokens []int32) []string {
	pieces := make([]string, len(tokens))
	for i, token := range tokens {
		pieces[i] = m.tokenizer.Decode(token)
	}
	return pieces
}

// Spaced returns an answer as it follows a prompt, by the rule of [data.Spaced].
// A model of characters takes every text as it is.
func Spaced(model *Model, prompt, answer string) string {
	const word = " the"
	if spaced := data.Spaced(prompt, answer); spaced != answer {
		if tokens, err := tokenizers.Continuation(model.Tokenizer(), word); err == nil && len(tokens) < len(word) {
			return spaced
		}
	}
	return answer
}
