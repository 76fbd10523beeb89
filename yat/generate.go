package yat

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/yatbox/yatbox/internal/engine"
)

// Generate continues a prompt, and returns the new text alone. Once the text
// outgrows the context, the model sees its end.
func (m *Model) Generate(ctx context.Context, prompt string, sampling Sampling) (string, error) {
	return m.Reply(ctx, Text{Prompt: prompt}, sampling)
}

// Reply is [Model.Generate] for any text, such as a conversation. A chat's reply ends when the context is full.
func (m *Model) Reply(ctx context.Context, text Text, sampling Sampling) (string, error) {
	tokens, err := m.Tokenize(text)
	if err != nil {
		return "", err
	}
	if text.IsChat() { // Sliding would drop its system message.
		sampling.Tokens = min(sampling.Tokens, m.Room(tokens.IDs))
	}
	sampling.Paired = true // so that a seed gives the same text here as in a sweep
	added, err := m.Continue(ctx, Rows(tokens.IDs), sampling)
	if err != nil {
		return "", err
	}
	return m.tokenizer.Decode(added[0]...), nil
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
		g.engine.Runtime, g.rows, g.samplers = lanes[lane], all.rows[from:to], all.samplers[from:to]
		return g.run(ctx, func(row int, token int32, _ []float32) bool {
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
func (m *Model) ContinueEach(
	ctx context.Context, rows []Row, sampling Sampling, emit func(row int, token int32) bool,
) error {
	g, err := m.newGeneration(rows, sampling)
	if err != nil {
		return err
	}
	return g.run(ctx, func(row int, token int32, _ []float32) bool { return emit(row, token) })
}

// A generation adds tokens to its rows.
type generation struct {
	model    *Model
	engine   engine.Model
	sampling Sampling
	rows     []Row
	samplers []*sampler
}

func (m *Model) newGeneration(rows []Row, sampling Sampling) (g generation, err error) {
	g = generation{model: m, sampling: sampling}
	for i, row := range rows {
		fixed := func(e Edit) bool { return e.Position != Everywhere || e.Site.Kind == Pattern }
		if row.Input != nil || row.Past != nil || slices.ContainsFunc(row.Edits, fixed) {
			return g, errors.New("generation takes no recorded input or past, " +
				"and only edits that apply everywhere, to any site but the pattern")
		}
		row.Tokens = slices.Clone(row.Tokens)
		g.rows, g.samplers = append(g.rows, row), append(g.samplers, m.sampler(sampling, i, row.Tokens))
	}
	g.engine, err = m.engine()
	return g, cmp.Or(err, sampling.check(), m.weights.CheckPass(m.nextPass(rows)))
}

// run gives emit each new token and its logits, until every row has ended or emit returns false.
//
// It uses a key-value cache until a row fills the context. Once the window moves no
// cached key is right, and each token costs a whole pass.
func (g generation) run(ctx context.Context, emit func(row int, token int32, logits []float32) bool) error {
	model := g.model.On(&Runtime{engine: g.engine.Runtime})
	d := model.dispatcher(g.rows, nil)
	rows, followers, err := d.start(ctx, g.rows, 0)
	if err != nil {
		return err
	}
	reader, err := d.runs.engine()
	if err != nil {
		return err
	}
	longest := len(slices.MaxFunc(rows, func(a, b Row) int { return len(a.Tokens) - len(b.Tokens) }).Tokens)
	cached := min(g.sampling.Tokens, model.config.Context-longest+1)
	newest := make([]int32, len(rows))
	newestEdits := make([][]Edit, len(rows))
	ended := make([]bool, len(rows))
	var decoder *engine.Decoder
	defer func() {
		if decoder != nil {
			decoder.Close()
		}
	}()
	for step := 0; step < g.sampling.Tokens && slices.Contains(ended, false); step++ {
		var logits *Tensor
		switch {
		case step >= cached || cached == 1:
			logits, err = d.runs.NextLogits(ctx, model.windowed(rows)...)
		case step == 0:
			decoder, logits, err = reader.Decode(ctx, rows, cached-1)
		default:
			logits, err = decoder.Next(ctx, newest, newestEdits)
		}
		if err != nil {
			return err
		}
		for i := range rows {
			newest[i] = g.samplers[i].draw(logits.Row(i))
			ended[i] = ended[i] || !g.sampling.Endless && slices.Contains(model.tokenizer.Special().End, newest[i])
			if !ended[i] && !emit(i, newest[i], logits.Row(i)) {
				return nil
			}
			if newestEdits[i], err = followers[i].next(ctx, newest[i]); err != nil {
				return err
			}
			rows[i].Tokens = append(rows[i].Tokens, newest[i])
			if len(newestEdits[i]) > 0 {
				rows[i].Edits = slices.Concat(newestEdits[i], rows[i].Edits)
			}
		}
	}
	return nil
}

// windowed cuts each row to [Model.Window]. An edit of one position moves with its token, or is dropped with it.
func (m *Model) windowed(rows []Row) []Row {
	cut := make([]Row, len(rows))
	for i, row := range rows {
		cut[i].Tokens = m.Window(row.Tokens)
		dropped := len(row.Tokens) - len(cut[i].Tokens)
		for _, edit := range row.Edits {
			if edit.Position >= len(m.start) {
				edit.Position -= dropped
				if edit.Position < len(m.start) {
					continue
				}
			}
			cut[i].Edits = append(cut[i].Edits, edit)
		}
	}
	return cut
}
