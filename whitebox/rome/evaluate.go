package rome

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// Scores are CounterFact's measures, in percent, as means over facts. An answer
// wins a prompt if it has the lower mean loss per token. A measure that no fact
// has prompts for is nil.
type Scores struct {
	Efficacy      float64  `json:"efficacy"`      // the new answer wins the fact's own prompt
	Paraphrase    *float64 `json:"paraphrase"`    // the new answer wins the paraphrases
	Neighbourhood *float64 `json:"neighbourhood"` // the true answer wins the neighbours
	Score         float64  `json:"score"`         // the harmonic mean of those
	// Top is how often greedy decoding gives the new answer. Efficacy can be 100 while this is 0.
	Top float64 `json:"top"`
	// Loss is in nats per token on ordinary text.
	Loss float64 `json:"loss"`
}

func (s Scores) String() string {
	optional := func(value *float64) string {
		if value == nil {
			return "    –"
		}
		return fmt.Sprintf("%5.1f", *value)
	}
	return fmt.Sprintf("efficacy %5.1f  paraphrase %s  neighbourhood %s  score %5.1f  top %5.1f  loss %.4f",
		s.Efficacy, optional(s.Paraphrase), optional(s.Neighbourhood), s.Score, s.Top, s.Loss)
}

//go:embed ordinary.txt
var ordinary string

// Ordinary is the text behind [Scores].Loss: about 900 tokens of everyday prose,
// written for the purpose by a language model.
func Ordinary() string { return ordinary }

// Evaluate scores a model on facts, before or after an edit.
func Evaluate(ctx context.Context, model *yat.Model, facts []Fact) (_ Scores, err error) {
	defer device.Catch(&err)
	var t totals
	t.add(ctx, model, device.Must(normalised(facts)))
	return t.scores(ordinaryLoss(ctx, model)), nil
}

// EvaluateSingly makes each ROME edit alone on the unedited model, and scores it
// on its own fact, as the paper does. Loss is a mean over the first three edits.
func EvaluateSingly(ctx context.Context, model *yat.Model, facts []Fact, o Options) (_ Scores, err error) {
	defer device.Catch(&err)
	if o = device.Must(o.resolved(model)); o.Method != ROME {
		return Scores{}, errors.New("only ROME edits are scored singly; score MEMIT with Edit and Evaluate")
	}
	facts = device.Must(normalised(facts))
	var t totals
	var losses []float64
	requests := requestsOf(model, facts)
	for i, update := range o.rankOneUpdates(ctx, model, requests, o.covariances(ctx, model, model.Fingerprint())[o.Layers[0]]) {
		edited := device.Must(model.WithUpdates(update))
		t.add(ctx, edited, facts[i:i+1])
		if i < 3 {
			losses = append(losses, ordinaryLoss(ctx, edited))
		}
	}
	return t.scores(stat.Mean(losses, nil)), nil
}

// LayerScores are the scores of ROME in one layer.
type LayerScores struct {
	Layer int `json:"layer"`
	Scores
}

func (l LayerScores) String() string { return fmt.Sprintf("layer %2d  %s", l.Layer, l.Scores) }

// SweepLayers is [EvaluateSingly] in each of o.Layers, or in every layer. Edit
// where the score is highest, and with MEMIT in the layers around it.
func SweepLayers(ctx context.Context, model *yat.Model, facts []Fact, o Options) (sweep []LayerScores, err error) {
	layers := o.Layers
	if len(layers) == 0 {
		layers = vec.Range(model.Config().Layers)
	}
	for _, layer := range layers {
		if err := model.CheckLayer(layer); err != nil {
			return nil, err
		}
	}
	progress := o.Progress
	for i, layer := range layers {
		o.Layers, o.Progress = []int{layer}, nil
		scores, err := EvaluateSingly(ctx, model, facts, o)
		if err != nil {
			return nil, err
		}
		if sweep = append(sweep, LayerScores{layer, scores}); progress != nil {
			progress(i+1, len(layers))
		}
	}
	return sweep, nil
}

func ordinaryLoss(ctx context.Context, model *yat.Model) float64 {
	tokens := device.Must(model.Tokenizer().Encode(data.DropUnknown(model.Tokenizer(), ordinary)))
	return device.Must(model.Loss(ctx, data.Windows(tokens, min(windowTokens, model.Config().Context)-len(model.Start()))))
}

// totals hold each fact's share of successes on each measure.
type totals struct{ efficacy, paraphrase, neighbourhood, top []float64 }

func (t *totals) add(ctx context.Context, model *yat.Model, facts []Fact) {
	const factsAtOnce = 50
	for some := range slices.Chunk(facts, factsAtOnce) {
		var questions []question
		for _, fact := range some {
			if strings.TrimSpace(fact.True) == "" {
				panic(fmt.Errorf("%q has no true answer to compare the new one with", fact.Text()))
			}
			for _, prompt := range slices.Concat([]string{fact.Text()}, fact.Paraphrases, fact.Neighbours) {
				questions = append(questions, question{prompt, fact.New}, question{prompt, fact.True})
			}
		}
		answers := ask(ctx, model, questions)
		// wins takes the next prompts, and adds the share that the new or the true answer wins.
		wins := func(shares *[]float64, prompts int, fresh bool) {
			won := 0
			for pair := range slices.Chunk(answers[:2*prompts], 2) {
				if fresh && pair[0].loss < pair[1].loss || !fresh && pair[1].loss < pair[0].loss {
					won++
				}
			}
			if answers = answers[2*prompts:]; prompts > 0 {
				*shares = append(*shares, float64(won)/float64(prompts))
			}
		}
		for _, fact := range some {
			t.top = append(t.top, answers[0].top)
			wins(&t.efficacy, 1, true)
			wins(&t.paraphrase, len(fact.Paraphrases), true)
			wins(&t.neighbourhood, len(fact.Neighbours), false)
		}
	}
}

func (t *totals) scores(loss float64) Scores {
	var inverses []float64
	percent := func(shares []float64) *float64 {
		if shares == nil {
			return nil
		}
		mean := 100 * stat.Mean(shares, nil)
		inverses = append(inverses, 1/mean)
		return &mean
	}
	s := Scores{Efficacy: *percent(t.efficacy), Paraphrase: percent(t.paraphrase), Neighbourhood: percent(t.neighbourhood)}
	s.Score, s.Top, s.Loss = 1/stat.Mean(inverses, nil), 100*stat.Mean(t.top, nil), loss
	return s
}

type question struct{ prompt, answer string }

// An outcome is an answer's mean loss per token, and 1 if it is the greedy answer.
type outcome struct{ loss, top float64 }

// ask runs each distinct row once: two one-token answers to a prompt share theirs.
func ask(ctx context.Context, model *yat.Model, questions []question) []outcome {
	pass := yat.Pass{Record: []yat.Site{model.Output()}}
	rowOf, seen := make([]int, len(questions)), map[string]int{}
	targets := make([][]int32, len(questions))
	for i, q := range questions {
		row, answer := posed(model, q.prompt, q.answer)
		key := fmt.Sprint(row.Tokens)
		if _, ok := seen[key]; !ok {
			seen[key], pass.Rows = len(pass.Rows), append(pass.Rows, yat.Row{Tokens: model.Window(row.Tokens)})
		}
		rowOf[i], targets[i] = seen[key], answer
	}
	recorded := device.Must(model.Run(ctx, pass))[model.Output()]
	outputs := make([]*yat.Tensor, len(questions))
	for i, row := range rowOf {
		outputs[i] = recorded[row]
	}
	outcomes := make([]outcome, len(questions))
	for i, score := range device.Must(model.Score(ctx, outputs, targets)) {
		if outcomes[i].loss = vec.Mean(score.Loss); slices.Equal(score.Top, targets[i]) {
			outcomes[i].top = 1
		}
	}
	return outcomes
}
