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
)

// A sample is a labelled example, or one side of a pair.
type sample struct {
	tokens   []int32
	label    string
	positive bool
	// paired says that its other side is beside it, positive first. The two differ from the token at parting on.
	paired  bool
	parting int
	// last is the stream at its last token, by layer.
	last [][]float32
}

type samples []sample

// encode leaves out the examples that can't be used, and names them.
func (r Request) encode(model *yat.Model, examples []data.Example) (all samples, skipped records.Skipped, err error) {
	_, skipped, err = records.Sift(examples, func(e *data.Example) error {
		some, err := r.samplesOf(model, *e)
		if err == nil && len(all) > 0 && all[0].paired != e.IsPair() {
			return errors.New("pairs and labelled texts are mixed; give one kind in a file")
		}
		all = append(all, some...)
		return err
	})
	return all, skipped, err
}

func (r Request) samplesOf(model *yat.Model, e data.Example) (samples, error) {
	asked := yat.Text{Prompt: e.Text, Messages: e.Messages, Chat: r.Chat, System: r.System}
	if !e.IsPair() {
		if e.LabelName() == "" {
			return nil, errors.New("it has no label; give one, or a pair of positive and negative")
		}
		tokens, err := stream.Whole(model, asked)
		if err != nil {
			return nil, err
		}
		return samples{{tokens: tokens, label: e.LabelName(), parting: len(tokens) - 1}}, nil
	} else if e.Positive == "" || e.Negative == "" {
		return nil, errors.New("it is half of a pair; give both positive and negative")
	}
	positive, positiveErr := stream.Whole(model, followed(model, asked, e.Positive))
	negative, negativeErr := stream.Whole(model, followed(model, asked, e.Negative))
	if err := cmp.Or(positiveErr, negativeErr); err != nil {
		return nil, err
	} else if slices.Equal(positive, negative) {
		return nil, errors.New("its two sides are the same; make them differ")
	}
	parting := max(stream.Shared(positive, negative), model.Sink())
	return samples{
		{tokens: positive, label: "true", paired: true, parting: min(parting, len(positive)-1)},
		{tokens: negative, label: "false", paired: true, parting: min(parting, len(negative)-1)},
	}, nil
}

// followed returns a text with one side of a pair: as its continuation, as the reply to it, or alone if it is empty.
func followed(model *yat.Model, text yat.Text, side string) yat.Text {
	if !text.IsChat() || text.Prompt == "" && text.Messages == nil {
		text.Prompt += yat.Spaced(model, text.Prompt, side)
		return text
	}
	if text.Messages = slices.Clone(text.Messages); text.Prompt != "" {
		text.Messages, text.Prompt = append(text.Messages, data.Message{Role: "user", Content: text.Prompt}), ""
	}
	text.Messages = append(text.Messages, data.Message{Role: "assistant", Content: side})
	return text
}

// labels returns the positive label and the negative one.
func (s samples) labels(positive string) (labels [2]string, err error) {
	counts := map[string]int{}
	for _, one := range s {
		counts[one.label]++
	}
	names := slices.Sorted(maps.Keys(counts))
	switch {
	case len(names) == 1:
		return labels, fmt.Errorf("every example has the label %q; give examples of two labels", names[0])
	case len(names) > 2:
		return labels, fmt.Errorf("the examples have %d labels, %.80q; give two, such as one of them against the rest", len(names), strings.Join(names, ", "))
	case s[0].paired && counts["true"] < leastFolds:
		return labels, fmt.Errorf("cross-validation in %d folds needs %[1]d pairs or more, and there are %d", leastFolds, counts["true"])
	}
	for _, name := range names {
		if counts[name] < leastFolds {
			return labels, fmt.Errorf("cross-validation in %d folds needs %[1]d examples of each label or more, and %q has %d", leastFolds, name, counts[name])
		}
	}
	positive = data.Example{Label: positive}.LabelName()
	if positive != "" && counts[positive] == 0 {
		return labels, fmt.Errorf("no example has the label %q; choose %q or %q", positive, names[0], names[1])
	} else if positive == names[0] || positive == "" && (names[0] == "true" || names[1] == "false") {
		slices.Reverse(names)
	}
	return [2]string{names[1], names[0]}, nil
}

func (s samples) mark(labels [2]string) error {
	for i := range s {
		if s[i].positive = s[i].label == labels[0]; !slices.Contains(labels[:], s[i].label) {
			return fmt.Errorf("a test example has the label %q; give each %q or %q", s[i].label, labels[0], labels[1])
		}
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

// read fills in the samples' streams at some layers, and returns the gap between the labels' means in each.
// A sample counts by its mean from where it parts, which for a labelled text is its last token.
func (s samples) read(ctx context.Context, model *yat.Model, layers []int) (gaps map[int][]float32, err error) {
	var prompts [][]int32
	var starts []int
	for _, one := range s {
		if prompts = append(prompts, one.tokens); one.paired {
			starts = append(starts, one.parting)
		}
	}
	gaps, weights := map[int][]float32{}, signedShares(s.truth(), func(int) bool { return true })
	for _, layer := range layers {
		gaps[layer] = make([]float32, model.Config().Width)
	}
	return gaps, stream.Prompts(ctx, model, prompts, starts, yat.Sites(layers, yat.Residual), func(i int, vectors []*yat.Tensor) error {
		s[i].last = make([][]float32, model.Config().Layers)
		for at, layer := range layers {
			s[i].last[layer] = slices.Clone(vectors[at].Row(vectors[at].Rows() - 1))
			vec.AddScaled(gaps[layer], weights[i], vectors[at].MeanRow())
		}
		return nil
	})
}

// signedShares gives each chosen sample its share of those with its label, negated if that is the negative one.
func signedShares(labels []bool, chosen func(i int) bool) []float64 {
	counts, shares := map[bool]float64{}, make([]float64, len(labels))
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
	end, tokens := chat.IDs[chat.Turns[0].End:], s[0].tokens
	if len(tokens) < len(end) || !slices.Equal(tokens[len(tokens)-len(end):], end) {
		return nil
	}
	return end
}
