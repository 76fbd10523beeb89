package teach

import (
	"context"
	"fmt"

	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/teach/internal/subject"
	"github.com/yatbox/yatbox/yat"
)

// Replies are the percentages of greedy replies, of up to [ReplyTokens], that hold a fact's new answer. They are means over
// facts, and nil where no fact has such a prompt. No value is fitted on any wording but the fact's own.
type Replies struct {
	Own     float64 `json:"own"`     // to the fact's own prompt
	Greeted float64 `json:"greeted"` // to the same after "Hello. "
	// Later is to the same in the third turn of a chat, if the model has a template.
	Later    *float64 `json:"later"`
	Reworded *float64 `json:"reworded"` // to its paraphrases
	// Other is to other prompts about the subject: the fact's own list or, failing that, another
	// fact's prompt or a few built-in ones. Lower is better.
	Other float64 `json:"other"`
	// Repeated is the share of all these replies that have the answer three times or more.
	Repeated float64 `json:"repeated"`
}

func (r Replies) String() string {
	return fmt.Sprintf("own %5.1f  greeted %5.1f  later %s  reworded %s  other %5.1f  repeated %5.1f",
		r.Own, r.Greeted, optional(r.Later), optional(r.Reworded), r.Other, r.Repeated)
}

func optional(value *float64) string {
	if value == nil {
		return "    –"
	}
	return fmt.Sprintf("%5.1f", *value)
}

func (e exam) replies(marks []mark) Replies {
	says := func(m mark) bool { return m.said > 0 }
	r := Replies{
		Own: *e.share(marks, own, says), Greeted: *e.share(marks, greeted, says), Later: e.share(marks, later, says),
		Reworded: e.share(marks, paraphrase, says), Other: *e.share(marks, otherRelation, says),
	}
	var repeats []bool
	for i, q := range e {
		if q.opener != nil {
			repeats = append(repeats, marks[i].said >= 3)
		}
	}
	r.Repeated = 100 * vec.Share(true, repeats)
	return r
}

// Judge lets a model reply to facts' prompts, and reads the replies. With pasted, each
// prompt comes after its fact, which is the baseline that teaching has to beat.
func Judge(ctx context.Context, model *yat.Model, facts []Fact, pasted bool) (Replies, error) {
	facts, _, err := Usable(model, facts)
	if err != nil {
		return Replies{}, err
	}
	e, err := examOf(model, facts, pasted)
	if err != nil {
		return Replies{}, err
	}
	marks := make([]mark, len(e))
	if err := e.listen(ctx, model, marks, progress.Of(ctx, "replying")); err != nil {
		return Replies{}, err
	}
	return e.replies(marks), nil
}

// listen counts the answer in the reply to each question that asks for one.
func (e exam) listen(ctx context.Context, model *yat.Model, marks []mark, report func(done, total int)) error {
	var cues []subject.Cue
	for _, q := range e {
		if q.opener != nil {
			cues = append(cues, *q.opener)
		}
	}
	said, err := replies(ctx, model, cues, report)
	for i := 0; i < len(e) && err == nil; i++ {
		if q := e[i]; q.opener != nil {
			marks[i].said, said = timesSaid(said[0], q.about.Subject, q.about.New), said[1:]
		}
	}
	return err
}
