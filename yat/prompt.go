package yat

import (
	"errors"
	"fmt"
	"slices"
)

// WithStartToken returns the model with its start token put before every text,
// or not. It is on by default. Some models, such as character models and Qwen, have none.
func (m *Model) WithStartToken(on bool) *Model {
	edited := *m
	edited.start = nil
	if on {
		edited.start = m.tokenizer.Special().Start
	}
	return &edited
}

// Start returns what is put before every text: the start token, or nothing.
func (m *Model) Start() []int32 { return slices.Clone(m.start) }

// Encode returns the tokens of a prompt, after [Model.Start]. The result may be
// longer than the context; see [Model.Window].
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
	return slices.Concat(m.start, ids), nil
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

// Token returns the id of text, which must be exactly one token.
func (m *Model) Token(text string) (int32, error) {
	ids, err := m.tokenizer.Encode(text)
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
