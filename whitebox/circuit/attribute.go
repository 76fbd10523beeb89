package circuit

import (
	"cmp"
	"context"

	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

// An AttributeRequest asks for the direct parts of a task's logit difference.
type AttributeRequest struct {
	Task Task `json:"task"`
	// Pairs is the most to run; 20 unless set.
	Pairs int `json:"pairs,omitempty"`
}

// A TaskAttribution is an attribution averaged over a task's clean prompts.
type TaskAttribution struct {
	*whitebox.Attribution
	Scored  Scored          `json:"scored,omitzero"`
	Skipped records.Skipped `json:"skipped,omitempty"`
}

func (a *TaskAttribution) String() string {
	return a.Scored.String() + a.Attribution.String() + skipNote(a.Skipped)
}

// Attribute averages [whitebox.AttributeAt] over a task. Only a sum of logits has
// parts, so where there are several answers, or wrong ones, it takes their mean logit.
func Attribute(ctx context.Context, model *yat.Model, r AttributeRequest) (*TaskAttribution, error) {
	s, err := sample(model, r.Task, cmp.Or(r.Pairs, fewPairs))
	if err != nil {
		return nil, err
	}
	requests := make([]whitebox.AttributeRequest, len(s.examples))
	for i, e := range s.examples {
		requests[i] = whitebox.AttributeRequest{Query: whitebox.Query{Tokens: e.clean}, Weights: map[int32]float64{}}
		for sign, tokens := range map[float64][]int32{1: e.answer, -1: e.wrong} {
			for _, token := range tokens {
				requests[i].Weights[token] = sign / float64(len(tokens))
			}
		}
	}
	mean, err := whitebox.MeanAttribution(ctx, model, requests)
	if err != nil {
		return nil, err
	}
	return &TaskAttribution{mean, s.scored(), s.skipped}, nil
}
