package direction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/internal/stream"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A sample is a labelled example, or one side of a pair.
type sample struct {
	tokens   []int32
	label    string
	positive bool
	// paired says that the other side of its pair is next to it, with the positive side first.
	paired bool
	// firstDifference is the first token that the two sides do not share. In a labelled text it is the last token.
	firstDifference int
}

type samples []sample

// encode turns examples into samples. It leaves out those that can't be used, and names them.
func (r Request) encode(model *yat.Model, examples []data.Example) (all samples, skipped records.Skipped, err error) {
	_, skipped, err = records.Sift(examples, func(e *data.Example) error {
		some, err := r.samplesOf(model, *e)
		if err == nil && len(all) > 0 && all[0].paired != e.IsPair() {
			return errors.New("pairs and labelled texts are mixed; give one kind")
		}
		all = append(all, some...)
		return err
	})
	return all, skipped, err
}

func (r Request) samplesOf(model *yat.Model, e data.Example) (samples, error) {
	prompt := yat.Text{Prompt: e.Text, Messages: e.Messages, Chat: r.Chat, System: r.System}
	if e.IsPair() {
		return pairOf(model, prompt, e)
	}
	if e.LabelName() == "" {
		return nil, errors.New("it has no label; give one, or a pair of positive and negative")
	}
	tokens, err := stream.Whole(model, prompt.Followed(model, e.Completion))
	if err != nil {
		return nil, err
	}
	return samples{{tokens: tokens, label: e.LabelName(), firstDifference: len(tokens) - 1}}, nil
}

// pairOf returns the positive and the negative side of a pair, each after the prompt.
func pairOf(model *yat.Model, prompt yat.Text, e data.Example) (samples, error) {
	if e.Positive == "" || e.Negative == "" {
		return nil, errors.New("it is half of a pair; give both positive and negative")
	}
	positive, positiveErr := stream.Whole(model, prompt.Followed(model, e.Positive))
	negative, negativeErr := stream.Whole(model, prompt.Followed(model, e.Negative))
	if err := cmp.Or(positiveErr, negativeErr); err != nil {
		return nil, err
	}
	if slices.Equal(positive, negative) {
		return nil, errors.New("its two sides are the same; make them differ")
	}
	first := max(stream.Shared(positive, negative), model.Sink())
	return samples{
		{tokens: positive, label: "true", paired: true, firstDifference: min(first, len(positive)-1)},
		{tokens: negative, label: "false", paired: true, firstDifference: min(first, len(negative)-1)},
	}, nil
}

// labels returns the positive label and the negative one. The positive one is the label that the user chose, or else
// "true", or the one that is not "false", or the later in the alphabet.
func (s samples) labels(chosen string) (labels [2]string, err error) {
	counts := map[string]int{}
	for _, one := range s {
		counts[one.label]++
	}
	names := slices.Sorted(maps.Keys(counts))
	if err := checkCounts(names, counts, s[0].paired); err != nil {
		return labels, err
	}
	chosen = data.Example{Label: chosen}.LabelName()
	switch {
	case chosen != "" && counts[chosen] == 0:
		return labels, fmt.Errorf("no example has the label %q; choose %q or %q", chosen, names[0], names[1])
	case chosen == names[0], chosen == "" && (names[0] == "true" || names[1] == "false"):
		return [2]string{names[0], names[1]}, nil
	}
	return [2]string{names[1], names[0]}, nil
}

// checkCounts returns an error unless there are two labels, each with enough examples for cross-validation.
func checkCounts(names []string, counts map[string]int, paired bool) error {
	switch {
	case len(names) == 1:
		return fmt.Errorf("every example has the label %q; give examples of two labels", names[0])
	case len(names) > 2:
		return fmt.Errorf("the examples have %d labels, %.80q; give two, such as one of them against the rest",
			len(names), strings.Join(names, ", "))
	case paired && counts["true"] < leastFolds:
		return fmt.Errorf("cross-validation in %d folds needs %[1]d pairs or more, and there are %d",
			leastFolds, counts["true"])
	}
	for _, name := range names {
		if counts[name] < leastFolds {
			return fmt.Errorf("cross-validation in %d folds needs %[1]d examples of each label or more, and %q has %d",
				leastFolds, name, counts[name])
		}
	}
	return nil
}

// mark records which samples have the positive label, which is the first.
func (s samples) mark(labels [2]string) error {
	for i := range s {
		if !slices.Contains(labels[:], s[i].label) {
			return fmt.Errorf("a test example has the label %q; give each %q or %q", s[i].label, labels[0], labels[1])
		}
		s[i].positive = s[i].label == labels[0]
	}
	return nil
}

func (s samples) truth() []bool {
	truth := make([]bool, len(s))
	for i, one := range s {
		truth[i] = one.positive
	}
	return truth
}

// streams are what was read of some samples after one layer. They stay on the device.
type streams struct {
	// last has the residual stream at each sample's last token.
	last *yat.Tensor
	// gapParts add up to the gap between the labels' means.
	gapParts []*yat.Tensor
	// slots has the layer's activations at the last token, for the samples of which that was asked.
	slots *yat.Tensor
}

func (s streams) gap() []float32 {
	gap := make([]float32, s.last.Shape()[1])
	for _, part := range s.gapParts {
		vec.AddScaled(gap, 1, part.Values())
	}
	return gap
}

// read returns the samples' streams after some layers. To the gap, a sample contributes its mean over the tokens from
// its first difference on. The slots are read only of some samples, which are listed in order.
func (s samples) read(ctx context.Context, model *yat.Model, layers, withSlots []int) (map[int]streams, error) {
	prompts := make([][]int32, len(s))
	for i, one := range s {
		prompts[i] = one.tokens
	}
	shares := signedShares(s.truth(), func(int) bool { return true })
	last, gaps, slots := map[int][]*yat.Tensor{}, map[int][]*yat.Tensor{}, map[int][]*yat.Tensor{}
	for first, rows := range stream.Prompts(ctx, prompts, func([]int32) int { return 0 }) {
		ends, differing := nn.LastOf(rows), nn.LastOf(rows)
		var weights []float64
		for i := range rows {
			differing[i].From = s[first+i].firstDifference
			length := differing[i].Length()
			weights = append(weights, slices.Repeat([]float64{shares[first+i] / float64(length)}, length)...)
		}
		e := yat.Experiment{Rows: rows}
		gap := nn.Sums(make([]int, len(weights)), weights, 1)
		for _, site := range yat.Sites(layers, yat.Residual) {
			e.Readouts = append(e.Readouts,
				yat.Readout{Site: site, At: ends},
				yat.Readout{Site: site, At: differing, Reduce: gap})
		}
		slotsAt := slices.DeleteFunc(slices.Clone(ends), func(end yat.Span) bool {
			return !slices.Contains(withSlots, first+end.Row)
		})
		for i := 0; i < len(layers) && len(slotsAt) > 0; i++ {
			e.Readouts = append(e.Readouts, yat.Readout{Site: yat.Slots.At(layers[i]), At: slotsAt})
		}
		results, err := model.Measure(ctx, e)
		if err != nil {
			return nil, err
		}
		for i, layer := range layers {
			last[layer] = append(last[layer], results[2*i])
			gaps[layer] = append(gaps[layer], results[2*i+1])
		}
		for i, activations := range results[2*len(layers):] {
			slots[layers[i]] = append(slots[layers[i]], activations)
		}
	}
	read := map[int]streams{}
	for layer := range last {
		own := streams{last: nn.Stacked(last[layer]...), gapParts: gaps[layer]}
		if withSlots != nil {
			own.slots = nn.Stacked(slots[layer]...)
		}
		read[layer] = own
	}
	return read, nil
}

// signedShares returns the weights that turn a sum over the chosen samples into the mean of the positive ones less
// the mean of the negative ones.
func signedShares(labels []bool, chosen func(i int) bool) []float64 {
	counts := map[bool]float64{}
	shares := make([]float64, len(labels))
	for i, label := range labels {
		if chosen(i) {
			counts[label]++
		}
	}
	for i, label := range labels {
		if chosen(i) {
			shares[i] = map[bool]float64{true: 1, false: -1}[label] / counts[label]
		}
	}
	return shares
}

// promptEnd returns the tokens that open a chat's reply, if the samples end with them.
func (s samples) promptEnd(model *yat.Model) []int32 {
	chat, err := model.Tokenize(yat.Text{Prompt: "Hello", Chat: true})
	if err != nil || chat.Turns[0].End == 0 {
		return nil
	}
	end := chat.IDs[chat.Turns[0].End:]
	tokens := s[0].tokens
	if len(tokens) < len(end) || !slices.Equal(tokens[len(tokens)-len(end):], end) {
		return nil
	}
	return end
}
