package verbs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A readout is a [yat.Readout] as a script writes it.
type readout struct {
	Site *yat.Site   `json:"site,omitempty" doc:"Default: the stream after the last layer."`
	Of   nn.Quantity `json:"of,omitempty" doc:"logits or gradients. Default: the site's own vectors."`

	Rows     []int     `json:"rows,omitzero" doc:"Default: all."`
	Position *int      `json:"position,omitempty" doc:"From 0, or from -1 at the end of each row. Default: all."`
	At       []nn.Span `json:"at,omitzero" doc:"Spans of positions, in place of rows and position."`

	// At most one of these reduces the vectors.
	Reduce     string               `json:"reduce,omitempty" doc:"mean, row_means, gram or times_activations."`
	Directions *yat.Tensor          `json:"directions,omitempty" doc:"Give inner products with each of these."`
	Along      *yat.Tensor          `json:"along,omitempty" doc:"Give the inner product with each place's own direction."`
	Weights    []map[string]float64 `json:"weights,omitzero" doc:"Sum tokens' logits so: once for all places, or for each."`
	Targets    []int32              `json:"targets,omitzero" doc:"Give the loss of a token's id at each place."`
	Top        *int                 `json:"top,omitempty" doc:"Give the k largest entries, and then their indices."`

	Metric bool `json:"metric,omitempty" doc:"Take gradients of this readout's sum."`
}

// resolved returns the readout for some rows, and how many numbers it will give.
func (r readout) resolved(model *yat.Model, rows []yat.Row) (_ yat.Readout, numbers int, err error) {
	read := yat.Readout{Site: *cmp.Or(r.Site, new(model.Output())), Of: r.Of, Metric: r.Metric}
	read.At, err = r.spans(rows)
	if err := cmp.Or(err, model.CheckSite(read.Site)); err != nil {
		return read, 0, err
	}
	longest := 0
	for _, span := range read.At {
		longest = max(longest, len(rows[span.Row].Tokens))
	}
	width := model.Axes(read.Site, longest).Width()
	if r.Of == nn.Logits {
		width = model.Vocabulary()
	}
	read.Reduce, numbers, err = r.reduction(model, read.At, width)
	if err != nil {
		return read, 0, err
	}
	return read, numbers, read.Reduce.Check(nn.Places(read.At), width)
}

func (r readout) spans(rows []yat.Row) (spans []nn.Span, err error) {
	switch {
	case r.At != nil && (r.Rows != nil || r.Position != nil):
		return nil, errors.New("at stands in for rows and position; give one or the others")
	case r.At == nil && r.Rows == nil:
		r.Rows = vec.Range(len(rows))
	}
	spans = slices.Clone(r.At)
	for _, row := range r.Rows {
		spans = append(spans, nn.Span{Row: row})
	}
	for i, span := range spans {
		if err := bounds.Check("its row", span.Row, 0, len(rows)-1); err != nil {
			return nil, err
		}
		length := len(rows[span.Row].Tokens)
		switch {
		case r.At != nil:
			err = cmp.Or(
				bounds.Check("the start of a span", span.From, 0, length-1),
				bounds.Check("the end of a span", span.To, span.From+1, length))
		case r.Position == nil:
			spans[i].To = length
		default:
			err = bounds.Check("its position", *r.Position, -length, length-1)
			spans[i].From = (*r.Position + length) % length
			spans[i].To = spans[i].From + 1
		}
		if err != nil {
			return nil, fmt.Errorf("in row %d, %w", span.Row, err)
		}
	}
	if len(spans) == 0 {
		return nil, errors.New("it reads no row; list one or more, or leave the list out")
	}
	return spans, nil
}

// reduction returns the reduction, if any, of vectors of a width at some places, and the size of its result.
func (r readout) reduction(model *yat.Model, at []nn.Span, width int) (_ *nn.Reduction, numbers int, err error) {
	given := []bool{
		r.Reduce != "", r.Directions != nil, r.Along != nil, r.Weights != nil, r.Targets != nil, r.Top != nil,
	}
	places := nn.Places(at)
	switch {
	case len(slices.DeleteFunc(given, func(is bool) bool { return !is })) > 1:
		return nil, 0, errors.New("give only one of reduce, directions, along, weights, targets and top")
	case r.Of != nn.Logits && (r.Weights != nil || r.Targets != nil):
		return nil, 0, errors.New(`weights and targets are for logits; add "of": "logits"`)
	case r.Of != nn.Gradients && r.Reduce == "times_activations":
		return nil, 0, errors.New(`times_activations is for gradients; add "of": "gradients"`)
	case r.Directions != nil:
		return nn.Projection(r.Directions), places * r.Directions.Rows(), nil
	case r.Along != nil:
		return nn.Along(r.Along), places, nil
	case r.Weights != nil:
		weights, err := r.weightsByID(model, places)
		return nn.Weighted(weights), places, err
	case r.Targets != nil:
		return nn.Loss(r.Targets), places, nil
	case r.Top != nil:
		return nn.Top(*r.Top), places * 2 * *r.Top, nil
	}
	switch r.Reduce {
	case "":
		return nil, places * width, nil
	case "mean":
		return nn.Mean(), width, nil
	case "row_means":
		return nn.SpanMeans(at), len(at) * width, nil
	case "gram":
		return nn.Gram(), width * width, nil
	case "times_activations":
		return nn.TimesActivations(), places * width, nil
	}
	return nil, 0, fmt.Errorf("there is no reduction %q; use mean, row_means, gram or times_activations", r.Reduce)
}

// weightsByID returns the weights of each place.
func (r readout) weightsByID(model *yat.Model, places int) ([]map[int32]float64, error) {
	if len(r.Weights) != 1 && len(r.Weights) != places {
		return nil, fmt.Errorf("it has %d sets of weights; give one, or one for each of its %d places",
			len(r.Weights), places)
	}
	all := make([]map[int32]float64, len(r.Weights))
	for i, weights := range r.Weights {
		all[i] = map[int32]float64{}
		for token, weight := range weights {
			id, err := model.Token(token)
			if err != nil {
				return nil, err
			}
			all[i][id] += weight
		}
	}
	return slices.Repeat(all, places/len(all)), nil
}
