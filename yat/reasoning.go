package yat

import (
	"iter"
	"slices"

	"github.com/yatbox/yatbox/data/chat"
	"github.com/yatbox/yatbox/data/tokenizers"
)

// WithTemplateVariables returns the model with some variables set in its chat template. A [Text] can override them.
// They are not saved with the model.
func WithTemplateVariables(m *Model, variables chat.Variables) *Model {
	changed := *m
	changed.tokenizer = tokenizers.WithVariables(m.tokenizer, variables)
	return changed.holding(m.weights)
}

// Thinks reports whether the model can reason before it answers, between the tags <think> and </think>.
func (m *Model) Thinks() bool {
	template := tokenizers.ChatTemplate(m.tokenizer)
	if template == nil {
		return false
	}
	if template.Thinks() {
		return true
	}
	tag, _ := tokenizers.Continuation(m.tokenizer, chat.ThinkClose) // A tag that has no tokens is not one token.
	return len(tag) == 1
}

// ReasoningRoom is a limit for [Sampling].ReasoningTokens that few replies reach.
const ReasoningRoom = 8192

// Splitter returns what tells the reasoning from the answer in the reply to a chat's tokens.
func (m *Model) Splitter(prompt []int32) *chat.Splitter {
	turn := len(prompt)
	for turn > 0 && !slices.Contains(m.tokenizer.Special().End, prompt[turn-1]) {
		turn--
	}
	return chat.NewSplitter(m.tokenizer.Decode(prompt[turn:]...))
}

// Apart takes the pieces of the reply to a chat's tokens, and moves their reasoning out of their Text.
func (m *Model) Apart(prompt []int32, pieces iter.Seq2[Piece, error]) iter.Seq2[Piece, error] {
	if !m.Thinks() {
		return pieces
	}
	return func(yield func(Piece, error) bool) {
		splitter := m.Splitter(prompt)
		for piece, err := range pieces {
			written, wasOpen := piece.Text, splitter.Reasoning()
			piece.Reasoning, piece.Text = splitter.Add(written)
			if piece.Text != written {
				piece.Written = &written
			}
			for i := range piece.Tokens {
				piece.Tokens[i].Reasoning = wasOpen || splitter.Reasoning()
			}
			if !yield(piece, err) || err != nil {
				return
			}
		}
		last := Piece{Written: new(""), Tokens: []Drawn{}}
		last.Reasoning, last.Text = splitter.End()
		if last.Reasoning != "" || last.Text != "" {
			yield(last, nil)
		}
	}
}

// Within returns the sampling for a chat that has room for so many more tokens, of reasoning and answer together.
func (s Sampling) Within(room int) Sampling {
	if s.Tokens <= MaxGenerated { // More than that is refused.
		s.Tokens = min(s.Tokens, room)
	}
	s.room = room
	return s
}

// Most is the most tokens that the sampling adds.
func (s Sampling) Most() int {
	if s.room > 0 {
		return min(s.Tokens+s.ReasoningTokens, s.room)
	}
	return s.Tokens + s.ReasoningTokens
}

// CutShort reports whether some tokens from [Model.Apart] reach a limit of the sampling.
func (s Sampling) CutShort(tokens []Drawn) bool {
	left := allowance{answer: s.Tokens, reasoning: s.ReasoningTokens}
	for _, token := range tokens {
		left.spend(token.Reasoning && s.ReasoningTokens > 0)
	}
	return len(tokens) == s.Most() || left.answer == 0 || s.ReasoningTokens > 0 && left.reasoning == 0
}

// An allowance is how many more tokens a reply may have, where its reasoning has a limit of its own.
type allowance struct {
	answer, reasoning int
	splitter          *chat.Splitter
}

// allowanceOf is nil unless the reasoning has a limit of its own.
func (m *Model) allowanceOf(prompt []int32, s Sampling) *allowance {
	if s.ReasoningTokens == 0 {
		return nil
	}
	return &allowance{s.Tokens, s.ReasoningTokens, m.Splitter(prompt)}
}

func (a *allowance) spend(reasoning bool) {
	if reasoning {
		a.reasoning--
	} else {
		a.answer--
	}
}

// allowsMore counts a token, and reports whether another may follow.
func (a *allowance) allowsMore(token string) bool {
	wasOpen := a.splitter.Reasoning()
	a.splitter.Add(token)
	a.spend(wasOpen || a.splitter.Reasoning())
	return a.answer > 0 && a.reasoning > 0
}
