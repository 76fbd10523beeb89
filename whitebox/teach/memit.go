package teach

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/linear"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/teach/internal/prompts"
	"github.com/yatbox/yatbox/whitebox/teach/internal/subject"
	"github.com/yatbox/yatbox/yat"
)

const (
	// covarianceWeight is MEMIT's λ: how much ordinary keys count beside those of the facts.
	covarianceWeight = 500
	// In a chat model λ is lower. The way in which a name's key varies between mentions counts there too, so many
	// times as much as its mean.
	chatCovarianceWeight = 300
	scatterWeight        = 3
	repairRounds         = 2
)

// memitLayers are the default: three early ones or, in a chat model, three that end where facts' slots go.
func memitLayers(model *yat.Model) []int {
	layers := model.Config().Layers
	if !tokenizers.HasChat(model.Tokenizer()) {
		return []int{max(layers/6-1, 0), layers / 6, min(layers/6+1, model.LastLayer())}
	}
	last, step := FactLayer(model), max(layers/15, 1)
	return []int{max(last-2*step, 0), max(last-step, 0), last}
}

// A goal is the shifts that MEMIT should make of the stream after its last layer, and where.
type goal struct {
	mentions [][]prompts.Pair // for each subject, prompts that end with it
	shifts   [][]float32
	// slots has each subject's facts in a chat model. The shift is then wanted at each mention, and not on average.
	slots []*subject.Slot
}

func (e *editor) memit(ctx context.Context) ([]yat.Update, error) {
	find := e.goalInText
	if tokenizers.HasChat(e.model.Tokenizer()) {
		find = e.goalInChat
	}
	g, err := find(ctx)
	if err != nil {
		return nil, err
	}
	return e.reach(ctx, g)
}

func (e *editor) lastLayer() int { return e.Layers[len(e.Layers)-1] }

// goalInText has the shifts that bring each answer straight after its prompt.
func (e *editor) goalInText(ctx context.Context) (goal, error) {
	g := goal{mentions: mentionsOf(e.requests)}
	for some := range slices.Chunk(e.requests, searchedTogether) {
		shifts, err := e.journal.Part(len(g.shifts), func() (*yat.Tensor, error) {
			return findShifts(ctx, e.model, some, yat.Residual.At(e.lastLayer()), memitClamp)
		})
		if err != nil {
			return g, err
		}
		g.shifts = append(g.shifts, shifts.AllRows()...)
		progress.Of(ctx, "searching")(len(g.shifts), len(e.requests))
	}
	return g, nil
}

// goalInChat has the values that the facts would get as slots, at every mention that those are fitted on. A reply
// names its subject again and answers in a sentence, which a shift for the bare answer does not survive.
func (e *editor) goalInChat(ctx context.Context) (goal, error) {
	l := &ledger{}
	for _, f := range e.facts {
		lesson := f.lesson()
		if err := lesson.normalise(e.model); err != nil {
			return goal{}, err
		}
		l.entries = append(l.entries, entry{Lesson: lesson})
	}
	plan, err := l.planFacts(ctx, e.model, revision{layer: new(e.lastLayer())})
	if err != nil {
		return goal{}, err
	}
	if err := plan.fit(ctx, e.model); err != nil {
		return goal{}, err
	}
	e.journal = plan.journal
	g := goal{slots: plan.slots}
	for _, slot := range plan.slots {
		g.shifts = append(g.shifts, slot.Value)
	}
	g.mentions, err = subject.NewFitter(e.model, plan.layer).Mentions(ctx, plan.slots)
	for i := range g.mentions {
		if g.mentions[i] == nil { // No whole reply fits the context.
			g.mentions[i] = mentionsOf(e.requests[i : i+1])[0]
		}
	}
	return g, err
}

// reach has each layer in turn make up an equal share of what the stream still lacks.
func (e *editor) reach(ctx context.Context, g goal) (updates []yat.Update, err error) {
	model := e.model
	if g.slots != nil { // The values were fitted so too, and there are many mentions to read.
		model = yat.Rough(model)
	}
	wanted := make([][]float32, len(g.shifts))
	for done, layer := range e.Layers {
		s, streams, err := e.solverFor(ctx, model, layer, g)
		if err != nil {
			return nil, err
		}
		shares := make([][]float32, len(wanted))
		for i := range wanted {
			if done == 0 {
				wanted[i] = vec.Plus(g.shifts[i], streams[i])
			}
			shares[i] = vec.Scaled(vec.Minus(wanted[i], streams[i]), 1/float64(len(e.Layers)-done))
		}
		if layer == e.lastLayer() && g.slots != nil {
			if err := s.repair(ctx, g.slots, shares); err != nil {
				return nil, err
			}
		}
		update, edited, err := s.write(shares)
		if err != nil {
			return nil, err
		}
		model, updates = edited, append(updates, update)
		progress.Of(ctx, "editing layers")(done+1, len(e.Layers))
	}
	return updates, nil
}

// A layerSolver makes the least-squares update of one matrix that shifts the stream at each subject.
//
// That is (λC + KᵀK)⁻¹Kᵀ = C⁻¹Kᵀ(λI + KC⁻¹Kᵀ)⁻¹ times the shifts, which needs only a facts × facts solve.
type layerSolver struct {
	matrix
	model   *yat.Model
	left    *yat.Tensor   // C⁻¹k for each subject's key
	system  *mat.SymDense // λI + KC⁻¹Kᵀ
	outputs [][]float32   // the matrix's, at each subject
}

// solverFor also returns the stream at each subject, after the last layer that is edited.
func (e *editor) solverFor(
	ctx context.Context, model *yat.Model, layer int, g goal,
) (s *layerSolver, streams [][]float32, err error) {
	m, stream := e.matrixIn(model, layer), yat.Residual.At(e.lastLayer())
	var varying *scatter
	if g.slots != nil {
		varying = newScatter(m.keyWidth)
	}
	now, err := atSubjects(ctx, model, g.mentions, varying, m.keys, m.output, stream)
	if err != nil {
		return nil, nil, err
	}
	c, weight := e.covariances[layer], float64(covarianceWeight)
	if varying != nil {
		weight = chatCovarianceWeight
		if c, err = c.plus(ctx, varying, scatterWeight/weight); err != nil {
			return nil, nil, err
		}
	}
	keys := m.keysOf(now[m.keys])
	s = &layerSolver{matrix: m, model: model, outputs: now[m.output]}
	if s.left, err = c.solve(keys); err != nil {
		return nil, nil, err
	}
	var overlaps mat.Dense
	overlaps.Mul(linear.Dense(keys), linear.Dense(s.left).T())
	s.system = mat.NewSymDense(keys.Rows(), overlaps.RawMatrix().Data)
	for i := range keys.Rows() {
		s.system.SetSym(i, i, s.system.At(i, i)+weight)
	}
	return s, now[stream], nil
}

// write returns the update for some shifts, and the model with it.
func (s *layerSolver) write(shifts [][]float32) (yat.Update, *yat.Model, error) {
	norm := s.model.Weights().Blocks[s.output.Layer].NormAfter(s.output.Kind)
	needed := make([][]float32, len(shifts))
	for i, shift := range shifts {
		needed[i] = norm.Needed(shift, s.outputs[i])
	}
	right, err := linear.Solve(s.system, yat.Matrix(needed...))
	if err != nil {
		return yat.Update{}, nil, err
	}
	update := yat.Update{Name: s.name, Left: s.left, Right: right}
	edited, err := s.model.WithUpdates(update)
	return update, edited, err
}

// repair adds to the shifts what the search still finds wanting once they are written, since a matrix gives a name
// only roughly the same shift at each mention. A subject whose facts hold gets nothing.
func (s *layerSolver) repair(ctx context.Context, slots []*subject.Slot, shifts [][]float32) error {
	for round := range repairRounds {
		_, edited, err := s.write(shifts)
		if err != nil {
			return err
		}
		fitter, done := subject.NewFitter(edited, s.output.Layer), 0
		for batch := range slices.Chunk(slots, subjectsAtOnce) {
			corrections, err := fitter.Repair(ctx, batch)
			if err != nil {
				return err
			}
			for _, correction := range corrections.AllRows() {
				vec.AddScaled(shifts[done], 1, correction)
				done++
			}
			progress.Of(ctx, "repairing")(round*len(slots)+done, repairRounds*len(slots))
		}
	}
	return nil
}
