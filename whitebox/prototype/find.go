// Package prototype finds the real input that lies nearest to each key of a Yat
// model, and keeps what it finds in the model's file.
package prototype

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// Near is the largest distance at which an input stands for a key. Between
// vectors of one length it is a cosine of 0.85.
const Near = 0.3

// DefaultTokens is how much text is searched, unless a [Request] says.
const DefaultTokens = 1 << 17

// A Request says where to look for the inputs nearest to a model's keys.
type Request struct {
	Corpus *data.Corpus
	// HeldOut searches the validation text, and not the training text.
	HeldOut bool
	// Tokens is the most to search, in windows spread evenly through the text. It is 131,072 unless set.
	Tokens int
}

func (r Request) windows(length int) ([][]int32, error) {
	if r.Corpus == nil || r.Tokens < 0 {
		return nil, errors.New("prototypes need a corpus, and a positive number of tokens to search")
	}
	all, err := r.Corpus.ValidationWindows(length)
	if err != nil {
		return nil, err
	}
	if !r.HeldOut {
		all = data.Windows(r.Corpus.Train, length)
	}
	windows := make([][]int32, min(max(cmp.Or(r.Tokens, DefaultTokens)/length, 1), len(all)))
	for i := range windows {
		windows[i] = all[i*len(all)/len(windows)]
	}
	return windows, nil
}

// Find searches a corpus for the input nearest to every key of the model's own FFNs.
// Its memory does not grow with the text.
func Find(ctx context.Context, model *yat.Model, request Request) (*Set, error) {
	if kind := model.Config().FFN; kind != yat.Yat {
		return nil, fmt.Errorf("a %s key is a direction and not a point, so it has no prototype; "+
			"give --sae the folder of `yatbox refit`, or use a Yat model", kind)
	}
	length := model.TextWindow()
	windows, err := request.windows(length)
	if err != nil {
		return nil, err
	}
	searches := make([]*search, model.Config().Layers)
	sites := []yat.Site{}
	for layer, block := range model.Weights().Blocks {
		searches[layer] = newSearch(block.Memories[0])
		sites = append(sites, yat.FFNInput.At(layer))
	}
	const mostTokens, mostDistances = 4096, 1 << 22
	done := 0
	for group := range slices.Chunk(windows, max(min(mostTokens, mostDistances/model.Config().Slots)/length, 1)) {
		texts := make([][]int32, len(group))
		for i, window := range group {
			texts[i] = window[:length]
		}
		recording, err := yat.RunText(ctx, model, texts, sites)
		if err != nil {
			return nil, err
		}
		for layer, search := range searches {
			var inputs []float32
			for _, row := range recording[sites[layer]] {
				inputs = append(inputs, row.Values()...)
			}
			if err := search.add(model, nn.NewTensor(inputs, len(group)*length, model.Config().Width)); err != nil {
				return nil, err
			}
		}
		done += len(group)
		progress.Of(ctx, "searching windows")(done, len(windows))
	}
	set := &Set{Tokens: len(windows) * length}
	for layer, search := range searches {
		set.Layers = append(set.Layers, search.result(layer, model.Tokenizer(), windows))
	}
	return set, nil
}

// A search holds, for one layer's keys, the nearest inputs so far and some running sums.
type search struct {
	memory  yat.Memory
	inputs  int
	nearest []float32 // for each key, the least distance,
	at      []int     // and the number of the input that had it
	// Sums over every input and key, with k the real weight and b the distance-blind one.
	distance, k, b, kk, bb, kb float64
}

func newSearch(memory yat.Memory) *search {
	return &search{
		memory:  memory,
		nearest: slices.Repeat([]float32{math.MaxFloat32}, memory.Slots()),
		at:      make([]int, memory.Slots()),
	}
}

func (s *search) add(model *yat.Model, inputs *yat.Tensor) error {
	out, err := yat.Compute(model, "prototypes", compare, inputs, s.memory.Keys, s.memory.Offset, s.memory.Epsilon)
	if err != nil {
		return err
	}
	for slot, distance := range out[0].Values() {
		if distance < s.nearest[slot] {
			s.nearest[slot] = distance
			s.at[slot] = s.inputs + int(out[1].Values()[slot])
		}
	}
	for i, sum := range []*float64{&s.distance, &s.k, &s.b, &s.kk, &s.bb, &s.kb} {
		*sum += vec.Sum(out[2+i].Values())
	}
	s.inputs += inputs.Rows()
	return nil
}

// compare gives, for each key, its least distance from inputs [N, D], the input that has it, and a search's sums.
func compare(in []*Node) []*Node {
	x, keys, offset, epsilon := in[0], in[1], Softplus(in[2]), Softplus(in[3])
	dot := ops.Product(x, keys)
	own := ReduceAndKeep(Square(x), ReduceSum, 1)
	squared := MaxScalar(Sub(Add(own, ReduceAndKeep(Square(keys), ReduceSum, 0)), MulScalar(dot, 2)), 0)
	distance := Div(squared, MaxScalar(own, 1e-20))
	k := yat.Kernel(x, keys, offset, epsilon)
	b := Div(Square(Add(dot, offset)), Add(own, epsilon))
	out := []*Node{ReduceMin(distance, 0), ConvertDType(ArgMin(distance, 0), x.DType())}
	for _, term := range []*Node{distance, k, b, Square(k), Square(b), Mul(k, b)} {
		out = append(out, ReduceSum(term, 0))
	}
	return out
}

func (s *search) result(layer int, tokenizer data.Tokenizer, windows [][]int32) Layer {
	pairs := float64(s.inputs * len(s.at))
	length := len(windows[0]) - 1
	median := slices.Sorted(slices.Values(s.nearest))[len(s.at)/2]
	result := Layer{Layer: layer, Nearest: float64(median), Typical: s.distance / pairs}
	if spread := (s.kk - s.k*s.k/pairs) * (s.bb - s.b*s.b/pairs); spread > 0 {
		result.Correlation = (s.kb - s.k*s.b/pairs) / math.Sqrt(spread)
	}
	for slot, at := range s.at {
		found := Prototype{Layer: layer, Slot: slot, Distance: float64(s.nearest[slot])}
		if found.Distance <= Near {
			found.Text = ExcerptOf(tokenizer, windows[at/length], at%length)
		}
		result.Slots = append(result.Slots, found)
	}
	return result
}

// ExcerptOf shows a token of a window in its text.
func ExcerptOf(tokenizer data.Tokenizer, window []int32, position int) *Excerpt {
	const before, after = 40, 12 // characters
	first := max(position-before, 0)
	var pieces []string
	for _, id := range window[first:min(position+1+after, len(window))] {
		pieces = append(pieces, tokenizer.Decode(id))
	}
	excerpt := &Excerpt{TokenID: window[position]}
	var head, tail []string
	for c := range show.Characters(pieces) {
		switch {
		case first+c.Last < position:
			head = append(head, c.Text)
		case first+c.First > position:
			tail = append(tail, c.Text)
		default:
			excerpt.Token += c.Text
		}
	}
	excerpt.Before = strings.Join(head[max(len(head)-before, 0):], "")
	excerpt.After = strings.Join(tail[:min(after, len(tail))], "")
	return excerpt
}
