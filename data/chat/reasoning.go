package chat

import (
	"strings"
	"unicode"
)

// A model that thinks writes its reasoning between these tags, and then its answer.
const (
	ThinkOpen  = "<think>"
	ThinkClose = "</think>"
)

type phase int

const (
	undecided phase = iota // The reply is only white space so far.
	beforeReasoning
	inReasoning
	beforeAnswer
	inAnswer
)

// A Splitter tells a reply's reasoning from its answer while the reply is being written. The tags, and the white space
// round them, are in neither.
type Splitter struct {
	phase phase
	held  string // may yet turn out to be a tag, or the white space before one
}

// NewSplitter returns a splitter for what follows the start of a turn, which may have opened or closed the reasoning.
func NewSplitter(turn string) *Splitter {
	opened, closed := strings.LastIndex(turn, ThinkOpen), strings.LastIndex(turn, ThinkClose)
	switch {
	case opened > closed && strings.TrimSpace(turn[opened:]) == ThinkOpen:
		return &Splitter{phase: beforeReasoning}
	case opened > closed:
		return &Splitter{phase: inReasoning}
	case closed >= 0:
		return &Splitter{phase: inAnswer}
	}
	return &Splitter{}
}

// Reasoning reports whether the reasoning is open.
func (s *Splitter) Reasoning() bool { return s.phase == beforeReasoning || s.phase == inReasoning }

// Add takes more of the reply, and returns what is now known to be more of its reasoning and of its answer.
func (s *Splitter) Add(text string) (reasoning, answer string) {
	text = s.held + text
	s.held = ""
	if s.phase == undecided {
		text = s.decide(text)
	}
	text = s.skipSpace(beforeReasoning, text)
	if s.phase == inReasoning {
		reasoning, text = s.untilClosed(text)
	}
	return reasoning, s.skipSpace(beforeAnswer, text)
}

// decide looks for the opening tag at the start of a reply, and returns what follows.
func (s *Splitter) decide(text string) string {
	start := strings.TrimLeftFunc(text, unicode.IsSpace)
	rest, opens := strings.CutPrefix(start, ThinkOpen)
	switch {
	case opens:
		s.phase = beforeReasoning
		return rest
	case strings.HasPrefix(ThinkOpen, start):
		s.held = text
		return ""
	}
	s.phase = inAnswer
	return text
}

// skipSpace drops leading white space during a phase. The next phase starts where that ends.
func (s *Splitter) skipSpace(during phase, text string) string {
	if s.phase != during {
		return text
	}
	text = strings.TrimLeftFunc(text, unicode.IsSpace)
	if text != "" {
		s.phase++
	}
	return text
}

// untilClosed returns the reasoning in a text, and whatever follows its closing tag.
func (s *Splitter) untilClosed(text string) (reasoning, rest string) {
	reasoning, rest, closed := strings.Cut(text, ThinkClose)
	if closed {
		s.phase = beforeAnswer
		return strings.TrimRightFunc(reasoning, unicode.IsSpace), rest
	}
	if tag := strings.LastIndexByte(text, '<'); tag >= 0 && strings.HasPrefix(ThinkClose, text[tag:]) {
		reasoning = text[:tag]
	}
	reasoning = strings.TrimRightFunc(reasoning, unicode.IsSpace)
	s.held = text[len(reasoning):]
	return reasoning, ""
}

// End returns what was held back, once the reply has ended.
func (s *Splitter) End() (reasoning, answer string) {
	held := s.held
	s.held = ""
	if s.Reasoning() {
		return strings.TrimRightFunc(held, unicode.IsSpace), ""
	}
	return "", held
}

// Split returns the reasoning and the answer of the whole of a reply.
func (s *Splitter) Split(reply string) (reasoning, answer string) {
	reasoning, answer = s.Add(reply)
	lastReasoning, lastAnswer := s.End()
	return reasoning + lastReasoning, answer + lastAnswer
}
