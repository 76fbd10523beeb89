package yat

import (
	"context"
	"errors"
	"slices"

	"github.com/yatbox/yatbox/internal/engine"
)

// A draft is a row while tokens are being added to it. It has its own edits, triggers and sampling, so drafts of any
// models with the same weights can share a batch.
type draft struct {
	ctx      context.Context
	model    *Model
	row      Row // has all the tokens so far, and the edits of the triggers
	follower follower
	sampler  *sampler
	left     int // how many more tokens may be added
	// allowance, if set, shares those between the reasoning and the answer.
	allowance *allowance
	// emit is given each new token. It returns false if no more are wanted.
	emit func(engine.Choice) bool
	// remembered has the runtime keep the row's state at its end, for a conversation's next turn.
	remembered bool

	// sequence is the draft in a decoder. It is nil before the prompt is read, and again when the context is full.
	sequence *engine.Sequence
	ended    bool
	err      error
}

// newDrafts checks some rows, and returns a draft of each with the model that runs them.
func (m *Model) newDrafts(ctx context.Context, rows []Row, sampling Sampling) ([]*draft, engine.Model, error) {
	if err := m.checkGeneration(rows, sampling); err != nil {
		return nil, engine.Model{}, err
	}
	d := m.dispatcher(rows, nil)
	rows, followers, err := d.start(ctx, rows, 0)
	if err != nil {
		return nil, engine.Model{}, err
	}
	ungained, gains := d.runs.gainsAsEdits()
	drafts := make([]*draft, len(rows))
	for i, row := range rows {
		row.Tokens = slices.Clone(row.Tokens)
		row.Edits = append(slices.Clip(row.Edits), gains...)
		drafts[i] = &draft{
			ctx: ctx, model: m, row: row, follower: followers[i], sampler: m.sampler(sampling, i, row.Tokens),
			left: sampling.Most(), allowance: m.allowanceOf(row.Tokens, sampling), remembered: len(rows) == 1,
		}
	}
	runner, err := ungained.On(m.runtime).engine()
	return drafts, runner, err
}

func (m *Model) checkGeneration(rows []Row, sampling Sampling) error {
	if err := sampling.check(); err != nil {
		return err
	}
	varies := func(e Edit) bool {
		copiesByPosition := e.Copy != nil && (e.CopiesRow() || e.Copy.Vectors.Rows() > 1)
		return e.Position != Everywhere || e.Site.Kind == Pattern || copiesByPosition
	}
	windows := make([]Row, len(rows))
	for i, row := range rows {
		if row.Input != nil || row.Past != nil || slices.ContainsFunc(row.Edits, varies) {
			return errors.New("generation takes no recorded input or past, " +
				"and only edits that apply everywhere alike, to any site but the pattern")
		}
		windows[i] = Row{Tokens: m.Window(row.Tokens), Edits: row.Edits}
	}
	return m.weights.CheckExperiment(Experiment{Rows: windows, Readouts: []Readout{{Site: m.Output()}}})
}

// prompt returns what the model reads of the draft, when it starts and whenever it has filled the context.
//
// Once the window moves no cached state is right, so it is all read again. A pretrained model therefore drops a quarter
// of the window at once, unless the prompt itself still fits. The post's models, and those trained here, are small
// and always see a full window, as the post samples.
func (d *draft) prompt() *engine.Prompt {
	m := d.model
	seen := m.config.Context
	if len(d.row.Tokens) > seen && d.left < d.sampler.Most() && m.Pretrained() {
		seen = max(seen-seen/4, len(m.start)+1)
	}
	row := m.endOf(d.row, seen)
	longest := m.config.Context
	if rotary := m.config.Rotary; rotary.IsLong(longest) && !rotary.IsLong(len(row.Tokens)) {
		longest = rotary.Original // Past this, every position turns otherwise, so the row is read again.
	}
	return &engine.Prompt{Row: row, Steps: min(d.left-1, longest-len(row.Tokens))}
}

// endOf cuts a row to its start token and its end, so many tokens in all. An edit of one position moves with its
// token, or is dropped with it.
func (m *Model) endOf(row Row, length int) Row {
	dropped := len(row.Tokens) - length
	if dropped <= 0 {
		return row
	}
	cut := Row{Tokens: slices.Concat(m.start, row.Tokens[len(m.start)+dropped:])}
	for _, edit := range row.Edits {
		if edit.Position >= len(m.start) {
			edit.Position -= dropped
			if edit.Position < len(m.start) {
				continue
			}
		}
		cut.Edits = append(cut.Edits, edit)
	}
	return cut
}

// accept adds the token that was drawn for the draft, and returns that token's own edits. It reports whether the
// draft goes on.
func (d *draft) accept(choice engine.Choice) (edits []Edit, goesOn bool) {
	d.ended = true
	d.err = choice.Err
	if d.err != nil {
		return nil, false
	}
	d.left--
	if !d.sampler.Endless && slices.Contains(d.model.tokenizer.Special().End, choice.Token) {
		return nil, false
	}
	if !d.emit(choice) || d.left == 0 {
		return nil, false
	}
	if d.allowance != nil && !d.allowance.allowsMore(d.model.tokenizer.Decode(choice.Token)) {
		return nil, false
	}
	edits, d.err = d.follower.next(d.ctx, choice.Token)
	if d.err != nil {
		return nil, false
	}
	d.ended = false
	d.row.Tokens = append(d.row.Tokens, choice.Token)
	if len(edits) > 0 {
		d.row.Edits = slices.Concat(edits, d.row.Edits)
	}
	return edits, true
}

// A generator adds tokens to a batch of drafts, which join it and leave it between steps.
type generator struct {
	runner   engine.Model
	drawable int
	decoder  *engine.Decoder
	active   []*draft
}

func newGenerator(runner engine.Model, drawable int) *generator {
	return &generator{runner: runner, drawable: drawable, decoder: runner.NewDecoder(drawable)}
}

// A readPrompt is a draft's prompt after it has run, and the token that was drawn there.
type readPrompt struct {
	*engine.Prompt
	choice engine.Choice
}

// read runs the prompts of some drafts. It does not touch the batch, so it may run beside a step.
func (g *generator) read(ctx context.Context, drafts []*draft) ([]readPrompt, error) {
	prompts, draws := make([]*engine.Prompt, len(drafts)), make([]engine.Draw, len(drafts))
	for i, d := range drafts {
		prompts[i] = d.prompt()
		draws[i] = d.sampler.nextDraw()
	}
	logits, err := g.runner.Read(ctx, prompts)
	if err != nil {
		return nil, err
	}
	choices, err := g.runner.Choose(logits, draws, g.drawable)
	if err != nil {
		return nil, err
	}
	read := make([]readPrompt, len(drafts))
	for i := range read {
		read[i] = readPrompt{prompts[i], choices[i]}
	}
	return read, nil
}

// join adds a draft to the batch, with its first token.
func (g *generator) join(d *draft, p readPrompt) {
	d.sequence = g.decoder.Join(p.Prompt)
	g.active = append(g.active, d)
	g.advance(d, p.choice)
}

// advance gives a draft its token, and takes it out of the batch if it has ended or has filled the context.
func (g *generator) advance(d *draft, choice engine.Choice) {
	if choice.Err == nil {
		choice = d.sampler.settle(choice)
	}
	edits, goesOn := d.accept(choice)
	if !goesOn || d.sequence.Steps == 0 {
		g.leave(d)
		return
	}
	for i := range edits { // The sequence may be only the end of the row.
		edits[i].Position = len(d.sequence.Tokens)
	}
	d.sequence.Add(choice.Token, edits, d.sampler.nextDraw())
}

func (g *generator) leave(d *draft) {
	if d.sequence != nil {
		g.decoder.Leave(d.sequence, d.remembered && d.err == nil)
	}
	d.sequence = nil
	g.active = slices.DeleteFunc(g.active, func(other *draft) bool { return other == d })
}

// step adds a token to every draft in the batch. If the launch itself fails, they all end with its error.
func (g *generator) step() {
	err := g.decoder.Step()
	for _, d := range slices.Clone(g.active) {
		choice := d.sequence.Choice
		if err != nil {
			choice.Err = err
		}
		g.advance(d, choice)
	}
	if err != nil {
		g.decoder.Close()
		g.decoder = g.runner.NewDecoder(g.drawable)
	}
}

// capacity is how many drafts like some can be in a batch, for the memory of their state.
func (g *generator) capacity(drafts []*draft) int {
	const ahead = 256
	longest := 0
	for _, d := range drafts {
		longest = max(longest, len(d.row.Tokens)+min(d.left, ahead))
	}
	each := 4 * g.runner.StateSize(min(longest, g.runner.Config.Context))
	return max(min(g.runner.CacheRoom()/each, g.runner.Device.BatchTokens), 1)
}

// finish generates until every draft has ended, or until stopped reports true. When enough drafts have left the batch,
// waiting ones take their places.
func (g *generator) finish(ctx context.Context, drafts []*draft, stopped func() bool) error {
	defer func() { g.decoder.Close() }()
	capacity := g.capacity(drafts)
	for drafts = slices.Clone(drafts); len(drafts) > 0 && !stopped(); {
		if err := ctx.Err(); err != nil {
			return err
		}
		waiting := slices.DeleteFunc(slices.Clone(drafts), func(d *draft) bool { return d.sequence != nil })
		room := capacity - len(g.active)
		if len(waiting) == 0 || room < min(len(waiting), (capacity+3)/4) {
			g.step()
		} else if err := g.admit(ctx, waiting[:min(room, len(waiting))]); err != nil {
			return err
		}
		for _, d := range drafts {
			if d.err != nil {
				return d.err
			}
		}
		drafts = slices.DeleteFunc(drafts, func(d *draft) bool { return d.ended })
	}
	return nil
}

func (g *generator) admit(ctx context.Context, drafts []*draft) error {
	prompts, err := g.read(ctx, drafts)
	for i, prompt := range prompts {
		g.join(drafts[i], prompt)
	}
	return err
}
