package circuit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/yat"
)

// MaxNodes is the size of the largest circuit.
const MaxNodes = 10_000

// A FindRequest asks for a task's circuit.
type FindRequest struct {
	Task     Task                  `json:"task" kong:"-"`
	Test     *Task                 `json:"test,omitempty" kong:"-" doc:"What the circuit is scored on. Default: up to half of the task, kept for that."`
	Nodes    int                   `json:"nodes,omitempty" default:"100" minimum:"1" doc:"The circuit's size."`
	Sizes    []int                 `json:"sizes,omitzero" placeholder:"N" doc:"The other sizes to try. Default: 10,20,50,100,200,500."`
	Pairs    int                   `json:"pairs,omitempty" default:"100" minimum:"1" doc:"The most pairs to choose by, and to score on."`
	Method   Method                `json:"method,omitempty" doc:"Score slots by relevance, the default, or by the plain gradient."`
	Seed     uint64                `json:"seed,omitempty" placeholder:"S" doc:"Fixes the random sets."`
	Progress func(done, total int) `json:"-" kong:"-"`
}

// A Point is how the best nodes of one size do, and as many random ones. Each
// figure is 0 when all slots are held at their means, and 1 when none is.
type Point struct {
	Size int `json:"size"`
	// Faithfulness is measured with every other node held. It is ideally 1, and goes
	// above that when nodes that work against the answer are left out.
	Faithfulness float64 `json:"faithfulness"`
	// Completeness is measured with only these nodes held, and is ideally 0.
	Completeness       float64 `json:"completeness"`
	RandomFaithfulness float64 `json:"random_faithfulness"`
	RandomCompleteness float64 `json:"random_completeness"`
}

// A Circuit is the best nodes for a task, and how they do on pairs that did not choose them.
type Circuit struct {
	Baseline // on the pairs that chose them
	Point
	Scored Scored `json:"scored"`
	Method Method `json:"method"`
	// Tokens are those of a longest clean prompt. Shorter ones end where it does.
	Tokens []Token `json:"tokens"`
	Nodes  []Node  `json:"nodes"` // by the size of their scores
	// Candidates is how many nodes were scored.
	Candidates int `json:"candidates"`
	TestPairs  int `json:"test_pairs"`
	// All and None are the test's logit difference with no slot held, and with all.
	All   float64 `json:"all"`
	None  float64 `json:"none"`
	Curve []Point `json:"curve"`
}

// Find scores every slot at every position in one backward pass. Then it runs the model on other pairs, once with
// only the best nodes kept and once with only those nodes held at their means. Attention is never held, so a circuit
// describes what the FFNs add to attention.
func Find(ctx context.Context, model *yat.Model, r FindRequest) (*Circuit, error) {
	method, err := r.Method.checked()
	if err != nil {
		return nil, err
	}
	train, test, err := r.suites(model)
	if err != nil {
		return nil, err
	}
	f := train.frame()
	c := &Circuit{
		Scored:     train.scored(),
		Method:     method,
		Tokens:     yat.Spell(model, train.longest().clean...),
		Candidates: slotCount(model) * (f.length - f.start),
		TestPairs:  len(test.examples),
	}
	size, sizes, err := r.sizes(c.Candidates)
	if err != nil {
		return nil, err
	}
	past, err := commonPast(ctx, model, slices.Concat(train.examples, test.examples))
	if err != nil {
		return nil, err
	}
	steps := &counter{
		report: progress.Or(ctx, r.Progress, "running"),
		total:  4*len(train.examples) + (2+4*len(sizes))*len(test.examples),
	}
	scored, err := train.score(ctx, method, past, steps)
	if err != nil {
		return nil, err
	}
	best := scored.best(model, slices.Max(sizes))
	random := randomNodes(model, f, slices.Max(sizes), r.Seed)
	c.Baseline = scored.Baseline
	c.Nodes = best[:size]
	c.Skipped = slices.Concat(train.skipped, test.skipped)
	t, err := newTrial(ctx, test, scored.means, past, slices.Concat(best, random), steps)
	if err != nil {
		return nil, err
	}
	if err := c.test(ctx, t, best, random, sizes); err != nil {
		return nil, err
	}
	c.Point = c.Curve[slices.Index(sizes, size)]
	return c, nil
}

// suites returns the pairs that choose a circuit, and others to score it on.
func (r FindRequest) suites(model *yat.Model) (train, test *suite, err error) {
	pairs := cmp.Or(r.Pairs, manyPairs)
	if err := bounds.Check("the number of pairs", pairs, 1, MaxPairs); err != nil {
		return nil, nil, err
	}
	all, err := encode(model, r.Task)
	if err != nil {
		return nil, nil, err
	}
	length := all.commonestLength()
	if r.Test == nil {
		train, test = all.split(min(pairs, (len(all.examples)+1)/2), length)
	} else {
		train, _ = all.split(pairs, length)
		test, err = encode(model, *r.Test)
		if err != nil {
			return nil, nil, err
		}
	}
	seen := map[string]bool{}
	for _, e := range train.examples {
		seen[fmt.Sprint(e.clean, e.corrupt)] = true
	}
	inTraining := func(e example) bool { return seen[fmt.Sprint(e.clean, e.corrupt)] }
	test.examples = slices.DeleteFunc(test.examples, inTraining)
	if len(test.examples) == 0 {
		return nil, nil, errors.New("no pair is left to score the circuit on; " +
			"give more pairs, or a test with other prompts")
	}
	test, _ = test.split(pairs, length)
	return train, test, nil
}

// sizes returns the circuit's size, and the sorted sizes of the curve. Defaults shrink to fit a small model.
func (r FindRequest) sizes(candidates int) (size int, all []int, err error) {
	size = cmp.Or(r.Nodes, min(100, candidates))
	all = r.Sizes
	if all == nil {
		all = slices.DeleteFunc([]int{10, 20, 50, 100, 200, 500}, func(n int) bool { return n > candidates })
	}
	all = slices.Compact(slices.Sorted(slices.Values(append(slices.Clip(all), size))))
	for _, n := range all {
		err = cmp.Or(err, bounds.Check("the number of nodes", n, 1, min(MaxNodes, candidates)))
	}
	return size, all, err
}

// commonPast runs the prefix that all the prompts share, once. A slot in that prefix is at its mean
// already, so holding it changes nothing.
func commonPast(ctx context.Context, model *yat.Model, examples []example) (*yat.Past, error) {
	first := examples[0].clean
	shared := len(first)
	for _, e := range examples {
		shared = min(shared, sharedLength(first, e.clean), sharedLength(first, e.corrupt))
		if len(e.clean) != len(first) {
			shared = min(shared, len(model.Start())) // Their words are not lined up.
		}
	}
	if shared == 0 {
		return nil, nil
	}
	recording, err := model.Run(ctx, yat.Pass{Rows: yat.Rows(first[:shared]), Record: model.PastSites(0)})
	if err != nil {
		return nil, err
	}
	return recording.Past(0, shared), nil
}

// test fills in the curve.
func (c *Circuit) test(ctx context.Context, t *trial, best, random []Node, sizes []int) error {
	all, err := t.without(ctx, nil)
	if err != nil {
		return err
	}
	none, err := t.only(ctx, nil)
	if err != nil {
		return err
	}
	c.All, c.None = stat.Mean(all, nil), stat.Mean(none, nil)
	if c.All <= 0 {
		return fmt.Errorf("%w on the test pairs: their logit difference is %+.2f; check their answers",
			ErrUnsolved, c.All)
	}
	if !clearlyAbove(all, none) {
		return fmt.Errorf("%w with its slots: the test's logit difference is %+.2f, "+
			"and %+.2f with every slot held at its mean; give more pairs, or intervene over heads",
			ErrUnsolved, c.All, c.None)
	}
	share := func(run func(context.Context, []Node) ([]float64, error), nodes []Node) float64 {
		var measured []float64
		if err == nil {
			measured, err = run(ctx, nodes)
		}
		return (stat.Mean(measured, nil) - c.None) / (c.All - c.None)
	}
	for _, n := range sizes {
		c.Curve = append(c.Curve, Point{
			Size:               n,
			Faithfulness:       share(t.only, best[:n]),
			Completeness:       share(t.without, best[:n]),
			RandomFaithfulness: share(t.only, random[:n]),
			RandomCompleteness: share(t.without, random[:n]),
		})
	}
	return err
}

// Top names the circuit's n nodes that do most for the answer, for [Ablate].
func (c *Circuit) Top(n int) (units []Unit) {
	for _, node := range c.Nodes {
		if node.Score > 0 && len(units) < n {
			units = append(units, node.Unit())
		}
	}
	return units
}

func (c *Circuit) String() string {
	text := c.Scored.String() + fmt.Sprintf(
		"%s\n\nthe best %d of %d nodes, by %s, have faithfulness %.2f and completeness %.2f on %d other pairs",
		c.Baseline, len(c.Nodes), c.Candidates, c.Method, c.Faithfulness, c.Completeness, c.TestPairs)
	text += "\n\n  score  layer:slot@position"
	for _, n := range c.Nodes[:min(10, len(c.Nodes))] {
		text += fmt.Sprintf("\n%+7.3f  %-12s%q", n.Score, n.Name(), c.Tokens[n.Position].Token)
	}
	text += "\n\nnodes  faithfulness (random)  completeness (random)"
	for _, p := range c.Curve {
		text += fmt.Sprintf("\n%5d  %12.2f %7.2f   %12.2f %7.2f",
			p.Size, p.Faithfulness, p.RandomFaithfulness, p.Completeness, p.RandomCompleteness)
	}
	return text
}
