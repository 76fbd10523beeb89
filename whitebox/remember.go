package whitebox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/yatbox/yatbox/internal/linear"
	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A Lesson is a context and how the model should continue it.
type Lesson struct {
	Context      string `json:"context"`
	Continuation string `json:"continuation"`
}

// MaxRemembered is the most tokens that one call writes. Solving for them
// together takes memory in proportion to its square.
const MaxRemembered = 8192

// Remembered is a model with new slots in its last layer.
type Remembered struct {
	Model *yat.Model `json:"-"`
	Layer int        `json:"layer"`
	First int        `json:"first"` // the number of the first new slot
	Slots int        `json:"slots"`
	// Held says for each lesson whether, in a run of the new model, every token
	// of its continuation was the likeliest.
	Held []bool `json:"held"`
}

// HeldShare is the share of the lessons that held.
func (r *Remembered) HeldShare() float64 { return shareOf(true, r.Held) }

func (r *Remembered) String() string {
	return fmt.Sprintf("wrote slots %d to %d of layer %d; %.0f of %d memories held",
		r.First, r.First+r.Slots-1, r.Layer, r.HeldShare()*float64(len(r.Held)), len(r.Held))
}

// Remember is [RememberAll] for one lesson.
func Remember(model *yat.Model, prompt, continuation string) (*Remembered, error) {
	return RememberAll(context.Background(), model, []Lesson{{prompt, continuation}})
}

// RememberAll appends a Yat slot for each token of each continuation, with no
// gradient step. A slot's key is the last FFN's input just before its token. The
// kernel is so sharp there that the slot fires for that very text, at that
// position, and hardly anywhere else. The values solve the kernel's Gram system.
func RememberAll(ctx context.Context, model *yat.Model, lessons []Lesson) (*Remembered, error) {
	steps, err := stepsOf(model, lessons)
	if err != nil {
		return nil, err
	}
	layer := model.LastLayer()
	keySite := yat.FFNInput.At(layer)
	recording, err := model.Run(ctx, yat.Pass{Rows: steps.rows, Record: []yat.Site{keySite, model.Output()}, LastOnly: true})
	if err != nil {
		return nil, err
	}
	shifts, err := aim(model, recording.Last(model.Output()), steps.targets)
	if err != nil {
		return nil, err
	}
	memory, err := interpolate(recording.Last(keySite), shifts)
	if err != nil {
		return nil, err
	}
	r := &Remembered{Layer: layer, First: model.Slots(layer), Slots: memory.Slots()}
	if r.Model, err = model.WithMemory(layer, memory); err != nil {
		return nil, err
	}
	logits, err := r.Model.NextLogits(ctx, steps.rows...)
	if err != nil {
		return nil, err
	}
	for _, own := range steps.ofLesson {
		r.Held = append(r.Held, !slices.ContainsFunc(own, func(i int) bool { return vec.ArgMax(logits.Row(i)) != int(steps.targets[i]) }))
	}
	return r, nil
}

// steps are the distinct predictions that some lessons ask for.
type steps struct {
	rows     []yat.Row // what the model sees before each
	targets  []int32
	ofLesson [][]int
}

func stepsOf(model *yat.Model, lessons []Lesson) (steps, error) {
	if len(lessons) == 0 {
		return steps{}, errors.New("there is nothing to remember")
	}
	s := steps{ofLesson: make([][]int, len(lessons))}
	type asked struct{ step, lesson int }
	seen := map[string]asked{}
	for i, lesson := range lessons {
		tokens, contextErr := model.Encode(lesson.Context)
		continuation, continuationErr := encodeText(model, lesson.Continuation)
		if err := cmp.Or(contextErr, continuationErr); err != nil {
			return steps{}, fmt.Errorf("can't remember %.60q after %.60q: %w", lesson.Continuation, lesson.Context, err)
		}
		for _, target := range continuation {
			window := model.Window(tokens)
			key := string(tensorfile.Recast[byte](window))
			earlier, repeated := seen[key]
			if !repeated {
				earlier = asked{len(s.rows), i}
				seen[key], s.rows, s.targets = earlier, append(s.rows, yat.Row{Tokens: window}), append(s.targets, target)
			}
			if other := lessons[earlier.lesson]; s.targets[earlier.step] != target {
				return steps{}, fmt.Errorf("two memories continue the same text differently: %q after %q, and %q after %q; keep one",
					other.Continuation, other.Context, lesson.Continuation, lesson.Context)
			}
			if len(s.rows) > MaxRemembered {
				return steps{}, fmt.Errorf("the memories come to more than %d tokens; write them in several goes", MaxRemembered)
			}
			s.ofLesson[i], tokens = append(s.ofLesson[i], earlier.step), append(tokens, target)
		}
	}
	return s, nil
}

// interpolate returns the Yat memory with the given keys [N, D] whose output at
// each key is that row of shifts: the representer theorem, run backwards.
func interpolate(keys, shifts *yat.Tensor) (yat.Memory, error) {
	// A smaller ε leaks less to other inputs. This one, relative to the keys'
	// squared length, is still a thousand times float32's error in a distance.
	const sharpness, offset, ridge = 3e-4, 0.5, 1e-6
	n := keys.Rows()
	epsilon := sharpness * vec.Dot(keys.Values(), keys.Values()) / float64(n)

	wide := linear.Dense(keys)
	var gram mat.SymDense
	gram.SymOuterK(1, wide)
	norms := make([]float64, n)
	for i := range n {
		norms[i] = gram.At(i, i)
	}
	for i := range n {
		for j := i; j < n; j++ {
			dot := gram.At(i, j)
			gram.SetSym(i, j, (dot+offset)*(dot+offset)/(max(norms[i]+norms[j]-2*dot, 0)+epsilon))
		}
		gram.SetSym(i, i, gram.At(i, i)*(1+ridge))
	}
	values, err := linear.Solve(&gram, shifts)
	if err != nil {
		return yat.Memory{}, fmt.Errorf("the model can't tell these contexts apart: %w", err)
	}
	return yat.Memory{
		Kind: yat.Yat, Reads: yat.FFNInput, Written: true, Keys: keys.Transposed(), Values: values,
		Offset: yat.Unsoftplus(offset), Epsilon: yat.Unsoftplus(epsilon),
	}, nil
}
