package teach

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/yat"
)

// A prediction is one token of a text, with what the model sees before it.
type prediction struct {
	window []int32
	digest [sha256.Size]byte // of the window
	slid   bool              // The window has lost the text's start.
	target int32
}

func (l Lesson) predictions(model *yat.Model) (all []prediction, err error) {
	frame, frameErr := frameOf(model, l.Setting)
	tokens, promptErr := frame.Encode(model, l.Context)
	continuation, answerErr := tokenizers.Continuation(model.Tokenizer(), l.Continuation)
	if err := cmp.Or(frameErr, promptErr, answerErr); err != nil {
		return nil, l.refused(err)
	}
	for _, target := range append(continuation, frame.End...) {
		window := model.Window(tokens)
		all = append(all, prediction{window, sha256.Sum256(memory.Recast[byte](window)), len(window) < len(tokens), target})
		tokens = append(tokens, target)
	}
	return all, nil
}

// rivals finds the texts that want different tokens after the same window. It keeps a lesson for each such token.
type rivals map[[sha256.Size]byte][]rival

type rival struct {
	*Lesson
	target int32
}

func (r rivals) add(l *Lesson, predictions []prediction) {
	for _, p := range predictions {
		if !slices.ContainsFunc(r[p.digest], func(other rival) bool { return other.target == p.target }) {
			r[p.digest] = append(r[p.digest], rival{l, p.target})
		}
	}
}

func (r rivals) contradiction(l *Lesson, predictions []prediction) error {
	for _, p := range predictions {
		for _, other := range r[p.digest] {
			switch {
			case other.target == p.target:
			case other.Lesson == l:
				return l.refused(fmt.Errorf("it has the same %d tokens twice and goes on differently, and the model sees no further back; shorten the repeat", len(p.window)))
			default:
				return fmt.Errorf("%.60q after %.60q goes on differently from %.60q after %.60q in %s; keep one", l.Continuation, l.Context, other.Continuation, other.Context, other.placeFrom(l))
			}
		}
	}
	return nil
}

// placeFrom names a lesson for a message about another.
func (l Lesson) placeFrom(other *Lesson) string {
	if l.Record == 0 {
		return "the memory " + l.Name
	}
	return strings.TrimPrefix(l.Place(), other.File+", ")
}
