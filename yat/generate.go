package yat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"unicode/utf8"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/engine"
	"github.com/yatbox/yatbox/internal/vec"
)

// Sampling says how text is generated.
type Sampling struct {
	// Tokens is the most tokens to add.
	Tokens int `json:"tokens"`
	// Temperature divides the logits. Zero takes the likeliest token.
	Temperature float64 `json:"temperature"`
	// Seed fixes the random draws.
	Seed uint64 `json:"seed"`
	// Paired gives every row the same draws, so that rows differ only where
	// their prompts or edits make them.
	Paired bool `json:"paired,omitzero"`
	// Endless goes on past the model's end tokens. Otherwise a row stops before the first.
	Endless bool `json:"endless,omitzero"`
}

// MaxGenerated is the most tokens that one call adds to a row.
const MaxGenerated = 1 << 20

// Generate continues a prompt, and returns the new text alone. Once the text
// outgrows the context, the model sees its end.
func (m *Model) Generate(ctx context.Context, prompt string, sampling Sampling) (string, error) {
	tokens, err := m.Encode(prompt)
	if err != nil {
		return "", err
	}
	sampling.Paired = true // so that a seed gives the same text here as in a sweep
	added, err := m.Continue(ctx, Rows(tokens), sampling)
	if err != nil {
		return "", err
	}
	return m.tokenizer.Decode(added[0]...), nil
}

// Write is [Model.Generate] for a row, yielding the text as it is made. A character
// that spans tokens comes whole. Breaking out of the loop stops the work.
func (m *Model) Write(ctx context.Context, row Row, sampling Sampling) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		sampling.Paired = true
		pending, wanted := "", true
		err := m.ContinueEach(ctx, []Row{row}, sampling, func(_ int, token int32) bool {
			pending += m.tokenizer.Decode(token)
			if whole := wholeCharacters(pending); whole > 0 {
				wanted, pending = yield(pending[:whole], nil), pending[whole:]
			}
			return wanted
		})
		if wanted && (err != nil || pending != "") {
			yield(pending, err)
		}
	}
}

// wholeCharacters is the length of text without a character that has only begun.
func wholeCharacters(text string) int {
	for i := len(text) - 1; i >= max(len(text)-utf8.UTFMax, 0); i-- {
		if utf8.RuneStart(text[i]) && !utf8.FullRuneInString(text[i:]) {
			return i
		}
	}
	return len(text)
}

// Continue generates for many encoded prompts as one batch, and returns the new
// tokens of each. Rows may be of any length. Their edits must apply [Everywhere].
func (m *Model) Continue(ctx context.Context, rows []Row, sampling Sampling) ([][]int32, error) {
	all, err := m.newGeneration(rows, sampling)
	if err != nil {
		return nil, err
	}
	lanes, err := all.engine.Lanes(len(rows), sampling.Tokens)
	if err != nil {
		return nil, err
	}
	added, count := make([][]int32, len(rows)), min(len(lanes), len(rows))
	err = lanes[0].Device.Each(ctx, count, func(lane int) error {
		from, to, g := lane*len(rows)/count, (lane+1)*len(rows)/count, all
		g.engine.Runtime, g.rows, g.draws = lanes[lane], all.rows[from:to], all.draws[from:to]
		return g.run(ctx, func(row int, token int32) bool {
			added[from+row] = append(added[from+row], token)
			return true
		})
	})
	if err != nil {
		return nil, err
	}
	return added, nil
}

// ContinueEach is [Model.Continue], giving emit each token as it is drawn, until it
// returns false. No work is done while emit runs, so it can pause the generation.
func (m *Model) ContinueEach(ctx context.Context, rows []Row, sampling Sampling, emit func(row int, token int32) bool) error {
	g, err := m.newGeneration(rows, sampling)
	if err != nil {
		return err
	}
	return g.run(ctx, emit)
}

// A generation adds tokens to its rows.
type generation struct {
	model    *Model
	engine   engine.Model
	sampling Sampling
	rows     []Row
	draws    []*rand.Rand
}

func (m *Model) newGeneration(rows []Row, sampling Sampling) (g generation, err error) {
	if !(sampling.Temperature >= 0) || math.IsInf(sampling.Temperature, 0) {
		return g, fmt.Errorf("the temperature is %g; it must be 0 or a positive number", sampling.Temperature)
	}
	g = generation{model: m, sampling: sampling}
	for i, row := range rows {
		fixed := func(e Edit) bool { return e.Position != Everywhere || e.Site.Kind == Pattern }
		if row.Input != nil || row.Past != nil || slices.ContainsFunc(row.Edits, fixed) {
			return g, errors.New("generation takes no recorded input or past, and only edits that apply everywhere, to any site but the pattern")
		}
		stream := uint64(i)
		if sampling.Paired {
			stream = math.MaxUint64
		}
		row.Tokens = slices.Clone(row.Tokens)
		g.rows, g.draws = append(g.rows, row), append(g.draws, rand.New(rand.NewPCG(sampling.Seed, stream)))
	}
	g.engine, err = m.engine()
	return g, cmp.Or(err, bounds.Check("the number of tokens", sampling.Tokens, 1, MaxGenerated), m.weights.CheckPass(m.nextPass(rows)))
}

// run gives emit each new token, until every row has ended or emit returns false.
//
// It uses a key-value cache until a row fills the context. Once the window moves no
// cached key is right, and each token costs a whole pass.
func (g generation) run(ctx context.Context, emit func(row int, token int32) bool) (err error) {
	longest := len(slices.MaxFunc(g.rows, func(a, b Row) int { return len(a.Tokens) - len(b.Tokens) }).Tokens)
	cached := min(g.sampling.Tokens, g.model.config.Context-longest+1)
	newest, ended := make([]int32, len(g.rows)), make([]bool, len(g.rows))
	var decoder *engine.Decoder
	for step := 0; step < g.sampling.Tokens && slices.Contains(ended, false); step++ {
		var logits *Tensor
		switch {
		case step >= cached || cached == 1:
			logits, err = g.model.On(&Runtime{g.engine.Runtime}).NextLogits(ctx, g.rows...)
		case step == 0:
			decoder, logits, err = g.engine.Decode(ctx, g.rows, cached-1)
			defer decoder.Close()
		default:
			logits, err = decoder.Next(ctx, newest)
		}
		if err != nil {
			return err
		}
		for i := range g.rows {
			newest[i] = sample(logits.Row(i), g.sampling.Temperature, g.draws[i])
			g.rows[i].Tokens = append(g.rows[i].Tokens, newest[i])
			ended[i] = ended[i] || !g.sampling.Endless && slices.Contains(g.model.tokenizer.Special().End, newest[i])
			if !ended[i] && !emit(i, newest[i]) {
				return nil
			}
		}
	}
	return nil
}

func sample(logits []float32, temperature float64, draws *rand.Rand) int32 {
	best := vec.ArgMax(logits)
	if temperature == 0 {
		return int32(best)
	}
	remaining := draws.Float64()
	for token, probability := range vec.Softmax(logits, temperature) {
		if remaining -= probability; remaining < 0 {
			return int32(token)
		}
	}
	return int32(best)
}
