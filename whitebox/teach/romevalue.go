package teach

import (
	"context"
	"math"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/teach/internal/prompts"
	"github.com/yatbox/yatbox/whitebox/teach/internal/search"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// The settings of ROME's and MEMIT's search for the shift that an update should make.
const (
	searchSteps   = 20
	searchRate    = 0.5
	searchDecay   = 0.5
	essenceWeight = 0.0625 // of keeping what the model says after "{} is a"
	enoughLoss    = 0.05
	romeClamp     = 3    // times the norm of the FFN's output
	memitClamp    = 0.75 // times the norm of the stream

	searchedTogether = 32 // fills the backend's batches
)

// prefixes come before each prompt in turn, so that an edit holds in other contexts.
var prefixes = []string{"", "The following is well known. ", "I read this yesterday. "}

// A request is all the facts about one subject. They have one key, so they must share one shift. It is the
// [search.Objective] for that shift.
type request struct {
	// examples has each fact after each prefix.
	examples []search.Example
	// essence keeps the model's idea of what kind of thing the subject is.
	essence search.Example
}

// requestsOf takes facts that are [editable].
func requestsOf(model *yat.Model, facts []Fact) (requests []request) {
	indexOf := map[string]int{}
	for _, fact := range facts {
		if _, seen := indexOf[fact.Subject]; !seen {
			indexOf[fact.Subject] = len(requests)
			requests = append(requests, request{})
		}
		r := &requests[indexOf[fact.Subject]]
		r.examples = append(r.examples, fact.examples(model)...)
		r.essence = essenceOf(model, fact.Subject, r.examples[0])
	}
	for _, r := range requests { // The loss is a mean over the examples of the mean over each answer's tokens.
		for _, example := range r.examples {
			for i := range example.Targets {
				example.Targets[i].Weight = 1 / float64(len(r.examples)*len(example.Targets))
			}
		}
	}
	return requests
}

// examples has the fact after each prefix with which it fits the context.
func (f Fact) examples(model *yat.Model) (examples []search.Example) {
	for _, prefix := range prefixes {
		pair, subjectEnds, err := f.encode(model, prompts.Known(model, prefix))
		if err != nil {
			continue
		}
		example := search.Example{Tokens: pair.Tokens(), Shared: pair.Shared, Subject: subjectEnds, Recurs: true}
		for _, token := range pair.Answer {
			example.Targets = append(example.Targets, search.Target{Token: token})
		}
		examples = append(examples, example)
	}
	return examples
}

// essenceOf keeps the prediction after "{} is a" or, if that does not fit the context, after an example's subject.
func essenceOf(model *yat.Model, subject string, fallback search.Example) search.Example {
	essence := search.Example{Targets: []search.Target{{Keep: true, Weight: essenceWeight}}, Recurs: true}
	template := prompts.Blank + prompts.Known(model, " is a")
	pair, subjectEnds, err := Fact{Prompt: template, Subject: subject, Verbatim: true}.encode(model, "")
	if err != nil {
		pair, subjectEnds = upToSubject(fallback), fallback.Subject
	}
	essence.Tokens, essence.Subject = pair.Prompt, subjectEnds
	return essence
}

// upToSubject cuts an example off after the last mention of its subject.
func upToSubject(e search.Example) prompts.Pair {
	return prompts.Pair{Prompt: e.Tokens[:e.Subject[len(e.Subject)-1]+1]}
}

// Batch is the same at every step.
func (r request) Batch(context.Context, int) (search.Batch, error) {
	return search.Batch{Examples: append(slices.Clone(r.examples), r.essence)}, nil
}

// Met reports whether the answers' loss is low enough.
func (r request) Met(_ int, predictions [][]search.Prediction) bool {
	loss := 0.0
	for i, example := range r.examples {
		for j, target := range example.Targets {
			loss -= target.Weight * math.Log(float64(predictions[i][j].Probability))
		}
	}
	return loss < enoughLoss
}

// findShifts returns a row with each request's shift of a site. None is longer than clamp times the site's own vector.
func findShifts(
	ctx context.Context, model *yat.Model, requests []request, site yat.Site, clamp float64,
) (*yat.Tensor, error) {
	var subjects []prompts.Pair
	for _, r := range requests {
		subjects = append(subjects, upToSubject(r.examples[0]))
	}
	unshifted, err := prompts.Record(ctx, model, subjects, []yat.Site{site})
	if err != nil {
		return nil, err
	}
	problems := make([]search.Problem, len(requests))
	for i, r := range requests {
		norm := vec.Norm(unshifted[site][i].Values())
		adam := &search.Adam{Rate: searchRate, Decay: searchDecay / (norm * norm), MaxNorm: clamp * norm}
		problems[i] = search.Problem{Objective: r, Optimizer: adam}
	}
	return search.New(model, site).Solve(ctx, problems, 0, searchSteps)
}

// mentionsOf returns each request's examples, up to their subject.
func mentionsOf(requests []request) [][]prompts.Pair {
	mentions := make([][]prompts.Pair, len(requests))
	for i, r := range requests {
		for _, example := range r.examples {
			mentions[i] = append(mentions[i], upToSubject(example))
		}
	}
	return mentions
}

// atSubjects returns some sites' vectors for each subject, averaged over its mentions. It adds the way in which the
// first site's vary to a scatter, if there is one.
func atSubjects(
	ctx context.Context, model *yat.Model, mentions [][]prompts.Pair, varying *scatter, sites ...yat.Site,
) (map[yat.Site][][]float32, error) {
	const batchSize = 256
	means := map[yat.Site][][]float32{}
	for batch := range slices.Chunk(mentions, batchSize) {
		recording, err := recordByFrame(ctx, model, slices.Concat(batch...), sites)
		if err != nil {
			return nil, err
		}
		for site, rows := range recording {
			for _, own := range batch {
				vectors := nn.Stacked(rows[:len(own)]...)
				rows = rows[len(own):]
				means[site] = append(means[site], vectors.MeanRow())
				if varying != nil && site == sites[0] {
					varying.add(vectors)
				}
			}
		}
	}
	return means, nil
}

// recordByFrame is [prompts.Record] with a run for each frame, whose tokens the engine then reads only once.
func recordByFrame(
	ctx context.Context, model *yat.Model, pairs []prompts.Pair, sites []yat.Site,
) (yat.Recording, error) {
	byFrame := map[int][]int{} // Frames of one length are nearly always the same.
	for i, pair := range pairs {
		byFrame[pair.Shared] = append(byFrame[pair.Shared], i)
	}
	all := yat.Recording{}
	for _, site := range sites {
		all[site] = make([]*yat.Tensor, len(pairs))
	}
	for _, indices := range byFrame {
		var some []prompts.Pair
		for _, i := range indices {
			some = append(some, pairs[i])
		}
		recording, err := prompts.Record(ctx, model, some, sites)
		if err != nil {
			return nil, err
		}
		for site, rows := range recording {
			for row, i := range indices {
				all[site][i] = rows[row]
			}
		}
	}
	return all, nil
}
