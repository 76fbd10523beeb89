package yat

import (
	"context"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Forecast is what a model expects at one position of a sequence.
type Forecast struct {
	// Next is the token that follows in the sequence. After the last token it is zero.
	Next LogChance
	// Likeliest is some tokens that could follow, from the likeliest down.
	Likeliest []LogChance
}

// A LogChance is a token with the log of its probability, which unlike that never rounds to nothing.
type LogChance struct {
	TokenID        int32
	LogProbability float64
}

// Forecasts returns a forecast at every position of each sequence, with so many of the likeliest tokens.
// Where sequences begin alike, as a question with each of its answers does, that start is read out once.
func (m *Model) Forecasts(ctx context.Context, sequences [][]int32, likeliest int) ([][]Forecast, error) {
	if err := bounds.Check("the number of likeliest tokens", likeliest, 1, min(100, m.Spelt())); err != nil {
		return nil, err
	}
	type step struct {
		after       int // the place before, or −1
		token, next int32
	}
	readout := Readout{Site: m.Output(), Of: nn.Logits}
	var targets []int32
	known, places := map[step]int{}, make([][]int, len(sequences))
	for row, tokens := range sequences {
		s := step{after: -1}
		unread := Span{Row: row, From: len(tokens), To: len(tokens)}
		for position, token := range tokens {
			s.token = token
			s.next = -1
			if position+1 < len(tokens) {
				s.next = tokens[position+1]
			}
			if _, read := known[s]; !read {
				known[s] = len(targets)
				targets = append(targets, max(s.next, 0))
				unread.From = min(unread.From, position)
			}
			s.after = known[s]
			places[row] = append(places[row], s.after)
		}
		readout.At = append(readout.At, unread)
	}
	readout.Reduce = logChances(targets, likeliest, m.Spelt())
	result, err := m.MeasureOne(ctx, Rows(sequences...), readout)
	if err != nil {
		return nil, err
	}
	forecasts := make([][]Forecast, len(sequences))
	for row := range sequences {
		for _, place := range places[row] {
			numbers := result.Row(place)
			f := Forecast{Next: LogChance{targets[place], float64(numbers[0])}}
			for i := range likeliest {
				f.Likeliest = append(f.Likeliest, LogChance{int32(numbers[1+likeliest+i]), float64(numbers[1+i])})
			}
			forecasts[row] = append(forecasts[row], f)
		}
		forecasts[row][len(places[row])-1].Next = LogChance{}
	}
	return forecasts, nil
}

// logChances gives, for each place, a target's log-probability, those of the k likeliest tokens that have a text, and
// then their ids. All are rounded alike, so a target that is the likeliest has exactly its figure.
func logChances(targets []int32, k, spelt int) *nn.Reduction {
	type chances struct{ k, spelt int }
	build := func(r nn.Reading) *graph.Node {
		logits := nn.Reading{Vectors: r.Vectors}
		top, ids := ops.Top(graph.SliceAxis(r.Vectors, 1, graph.AxisRange(0, spelt)), k)
		largest := graph.ReduceAndKeep(r.Vectors, graph.ReduceMax, -1)
		total := graph.Log(graph.ReduceAndKeep(graph.Exp(graph.Sub(r.Vectors, largest)), graph.ReduceSum, -1))
		chosen := graph.Concatenate([]*graph.Node{logits.Entries(r.PerPlace[0]), top}, 1)
		logs := graph.Sub(graph.Sub(chosen, largest), total)
		return graph.Concatenate([]*graph.Node{logs, graph.ConvertDType(ids, logs.DType())}, 1)
	}
	return &nn.Reduction{Key: chances{k, spelt}, PerPlace: []*Tensor{nn.IDs(targets)}, Build: build}
}
