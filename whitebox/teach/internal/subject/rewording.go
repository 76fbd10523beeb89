package subject

import (
	"slices"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/yat"
)

// guards are prompts of no particular relation, on which a new answer should not come
// top. Each guarded step takes the next. None is used to measure spill.
var guards = [guardedSteps - freeSteps]string{
	"{} was seen in", "{}, a friend of", "{} is kept in", "{}, which is hidden in", "{} was praised by",
}

// asides follow the subject at every other step, so that a value works from further off.
var asides = [guardedSteps / 2]string{", as everyone knows,", ", or so they say,", ", in many ways,"}

// withAside is the cue with some words after its subject, if they fit the context.
func (c Cue) withAside(model *yat.Model, aside string) Cue {
	tokenizer := model.Tokenizer()
	inserted, err := data.Continuation(tokenizer, data.DropUnknown(tokenizer, aside))
	if err != nil || len(c.Tokens)+len(inserted) > model.Config().Context {
		return c
	}
	before, after := c.Tokens[:c.End()+1], c.Tokens[c.End()+1:]
	if len(after) >= len(c.Answer) && tokenizer.Decode(after[0]) == "," {
		after = after[1:]
	}
	return Cue{Tokens: slices.Concat(before, inserted, after), Answer: c.Answer, Ends: c.Ends}
}

// echoed is the cue with one more place to read: after the answer, where a strong value says it again.
func (c Cue) echoed(context int) Cue {
	if len(c.Tokens) == context {
		return c
	}
	return Cue{Tokens: slices.Concat(c.Tokens, c.Answer[len(c.Answer)-1:]), Answer: slices.Concat(c.Answer, c.Answer[:1]), Ends: c.Ends}
}
