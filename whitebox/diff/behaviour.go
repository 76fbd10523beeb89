package diff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/stream"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

const (
	mostPrompts = 1000
	// With no token named, the tuned model writes so many tokens, and so many of each reply are explained.
	replyTokens, tokensPerReply = 24, 3
)

// everyday has questions with no topic in common. A language model wrote them.
var everyday = []string{
	"Tell me something interesting.", "How do I keep a room tidy?", "What makes a good friend?",
	"Write the first line of a story.", "Why do people travel?", "Give me some advice.",
	"What should I do this weekend?", "Describe your day.", "How can I learn faster?",
	"What is worth reading?", "Explain how a clock works.", "Suggest a gift for my sister.",
}

// An example is a sequence, with the places at which the models' predictions are compared.
type example struct {
	tokens []int32
	places []place
}

// A place is a position, with the log-odds that each model gives to one next token there.
type place struct {
	position    int
	target      int32
	tuned, base float64
}

// surprise is how much likelier the tuned model finds the target, in nats.
func (p place) surprise() float64 { return logProbability(p.tuned) - logProbability(p.base) }

func logProbability(logOdds float64) float64 {
	return min(logOdds, 0) - math.Log1p(math.Exp(-math.Abs(logOdds)))
}

// A behaviour is the mean log-odds at all the places of some examples.
type behaviour []example

func (b behaviour) places() (all []place) {
	for _, e := range b {
		all = append(all, e.places...)
	}
	return all
}

func (b behaviour) mean(of func(place) float64) (mean float64) {
	places := b.places()
	for _, p := range places {
		mean += of(p) / float64(len(places))
	}
	return mean
}

func (b behaviour) inTuned() float64 { return b.mean(func(p place) float64 { return p.tuned }) }
func (b behaviour) inBase() float64  { return b.mean(func(p place) float64 { return p.base }) }
func (b behaviour) gap() float64     { return b.inTuned() - b.inBase() }

func (b behaviour) rows() (rows []yat.Row) {
	for _, e := range b {
		rows = append(rows, yat.Row{Tokens: e.tokens})
	}
	return rows
}

// logOdds returns the readout of the places, in so many copies of the rows.
func (b behaviour) logOdds(model *yat.Model, copies int) yat.Readout {
	r := yat.Readout{Site: model.Output(), Of: nn.Logits}
	var targets []int32
	for row, e := range slices.Repeat(b, copies) {
		for _, p := range e.places {
			r.At = append(r.At, yat.Span{Row: row, From: p.position, To: p.position + 1})
			targets = append(targets, p.target)
		}
	}
	r.Reduce = nn.LogOdds(targets)
	return r
}

// halves deals the examples out in turn. A single one is both halves.
func (b behaviour) halves() (first, second behaviour) {
	if len(b) == 1 {
		return b, b
	}
	for pair := range slices.Chunk(b, 2) {
		first = append(first, pair[0])
		second = append(second, pair[1:]...)
	}
	return first, second
}

// observe returns the behaviour that a request asks about, with an example for each prompt.
func (d *Difference) observe(ctx context.Context, r Request) (all behaviour, err error) {
	var prompts [][]int32
	prompts, d.Skipped, err = r.encode(d.tuned)
	if err != nil {
		return nil, err
	}
	if r.Token != "" {
		all, err = followedBy(d.tuned, prompts, r.Token)
	} else {
		all, err = replies(ctx, d.tuned, prompts)
	}
	if err != nil {
		return nil, err
	}
	streams, err := all.score(ctx, d.tuned, d.base)
	if err != nil || r.Token != "" {
		return all, err
	}
	d.Words, err = all.favoured(ctx, d.tuned, d.base, streams)
	for i := range all {
		all[i] = all[i].mostSurprising(tokensPerReply)
	}
	return all, err
}

// encode returns the prompts' tokens. It leaves out those that can't be used, and names them.
func (r Request) encode(model *yat.Model) (prompts [][]int32, skipped records.Skipped, err error) {
	examples := r.Prompts
	one := r.Prompt != "" || len(r.Messages) > 0 || len(r.Tokens) > 0
	switch {
	case r.Raw && r.IsChat():
		return nil, nil, errors.New("the prompts can't be both raw and a chat")
	case one && examples != nil:
		return nil, nil, errors.New("there are both one prompt and a list of prompts; give one of them")
	case one:
		tokens, err := r.tokensOf(model, data.Example{Text: r.Prompt, Messages: r.Messages})
		return [][]int32{tokens}, nil, err
	case examples == nil:
		for _, question := range everyday {
			examples = append(examples, data.Example{Text: question})
		}
	}
	if err := bounds.Check("the number of prompts", len(examples), 1, mostPrompts); err != nil {
		return nil, nil, err
	}
	_, skipped, err = records.Sift(examples, func(e *data.Example) error {
		tokens, err := r.tokensOf(model, *e)
		isCopy := slices.ContainsFunc(prompts, func(other []int32) bool { return slices.Equal(other, tokens) })
		if err == nil && isCopy { // It could be both explained and held out.
			err = errors.New("it repeats an earlier prompt")
		}
		if err == nil {
			prompts = append(prompts, tokens)
		}
		return err
	})
	return prompts, skipped, err
}

func (r Request) tokensOf(model *yat.Model, e data.Example) ([]int32, error) {
	text := r.Text
	text.Prompt = e.Text
	text.Messages = e.Messages
	text.Chat = r.Chat || !r.Raw && len(r.Tokens) == 0 && tokenizers.HasChat(model.Tokenizer())
	tokens, err := stream.Whole(model, text.Followed(model, e.Completion))
	if most := nn.LongestRun - replyTokens; err == nil && len(tokens) > most {
		return nil, fmt.Errorf("it has %d tokens, and the limit is %d; shorten it", len(tokens), most)
	}
	return tokens, err
}

// followedBy returns the behaviour of saying one token after each prompt.
func followedBy(model *yat.Model, prompts [][]int32, token string) (all behaviour, err error) {
	target, err := model.Token(token)
	for _, prompt := range prompts {
		all = append(all, example{prompt, []place{{position: len(prompt) - 1, target: target}}})
	}
	return all, err
}

// replies returns the behaviour of saying every token of the model's greedy replies, an end token included.
func replies(ctx context.Context, model *yat.Model, prompts [][]int32) (all behaviour, err error) {
	written, err := model.Continue(ctx, yat.Rows(prompts...), yat.Sampling{Tokens: replyTokens, Endless: true})
	if err != nil {
		return nil, err
	}
	for i, prompt := range prompts {
		reply := written[i][:min(len(written[i]), model.Room(prompt))]
		var e example
		for n, token := range reply {
			e.tokens = slices.Concat(prompt, reply[:n])
			e.places = append(e.places, place{position: len(e.tokens) - 1, target: token})
			if slices.Contains(model.Tokenizer().Special().End, token) {
				break
			}
		}
		all = append(all, e)
	}
	return all, nil
}

// score fills in the places' log-odds. It returns the final stream at those places, in each model.
func (b behaviour) score(ctx context.Context, tuned, base *yat.Model) (streams [2]*yat.Tensor, err error) {
	readout := b.logOdds(tuned, 1)
	var odds [2]*yat.Tensor
	for i, model := range []*yat.Model{tuned, base} {
		streams[i], err = model.MeasureOne(ctx, b.rows(), yat.Readout{Site: readout.Site, At: readout.At})
		if err == nil {
			odds[i], err = model.Reduce(ctx, streams[i], nn.Logits, readout.Reduce)
		}
		if err != nil {
			return streams, err
		}
	}
	done := 0
	for _, e := range b {
		for i := range e.places {
			e.places[i].tuned = float64(odds[0].Values()[done])
			e.places[i].base = float64(odds[1].Values()[done])
			done++
		}
	}
	return streams, nil
}

// mostSurprising returns the example with only so many places, and no tokens after the last of those.
func (e example) mostSurprising(count int) example {
	slices.SortStableFunc(e.places, func(a, b place) int { return cmp.Compare(b.surprise(), a.surprise()) })
	places := e.places[:min(count, len(e.places))]
	slices.SortFunc(places, func(a, b place) int { return a.position - b.position })
	return example{e.tokens[:places[len(places)-1].position+1], places}
}

// A Disagreement is a token, with its probability in each model.
type Disagreement struct {
	// After is the end of the text before the token.
	After string `json:"after"`
	yat.Token
	Tuned float64 `json:"tuned"`
	Base  float64 `json:"base"`
	// Gap is in log-odds.
	Gap float64 `json:"gap"`
}

func (b behaviour) disagreements(model *yat.Model) (all []Disagreement) {
	const shownTokens = 8
	for _, e := range b {
		for _, p := range e.places {
			all = append(all, Disagreement{
				After: model.Tokenizer().Decode(e.tokens[max(p.position+1-shownTokens, 0) : p.position+1]...),
				Token: yat.Spell(model, p.target)[0],
				Tuned: math.Exp(logProbability(p.tuned)),
				Base:  math.Exp(logProbability(p.base)),
				Gap:   p.tuned - p.base,
			})
		}
	}
	slices.SortStableFunc(all, func(a, b Disagreement) int { return cmp.Compare(math.Abs(b.Gap), math.Abs(a.Gap)) })
	return all
}
