package yat

import (
	"context"

	"github.com/yatbox/yatbox/internal/engine"
)

// Generate continues a prompt, and returns the new text alone. Once the text
// outgrows the context, the model sees its end.
func (m *Model) Generate(ctx context.Context, prompt string, sampling Sampling) (string, error) {
	return m.Reply(ctx, Text{Prompt: prompt}, sampling)
}

// Reply is [Model.Generate] for any text, such as a conversation. A chat's reply ends when the context is full.
// It includes any reasoning, which [Model.Splitter] tells from the answer.
func (m *Model) Reply(ctx context.Context, text Text, sampling Sampling) (string, error) {
	tokens, err := m.Tokenize(text)
	if err != nil {
		return "", err
	}
	if text.IsChat() { // Sliding would drop its system message.
		sampling = sampling.Within(m.Room(tokens.IDs))
	}
	sampling.Paired = true // so that a seed gives the same text here as in a sweep
	added, err := m.Continue(ctx, Rows(tokens.IDs), sampling)
	if err != nil {
		return "", err
	}
	return m.tokenizer.Decode(added[0]...), nil
}

// Continue generates for many encoded prompts, and returns the new tokens of each. Rows may be of any length and
// number: as some end, others take their places in the batch. Their edits must apply [Everywhere].
func (m *Model) Continue(ctx context.Context, rows []Row, sampling Sampling) ([][]int32, error) {
	drafts, runner, err := m.newDrafts(ctx, rows, sampling)
	if err != nil {
		return nil, err
	}
	added := make([][]int32, len(rows))
	for i, d := range drafts {
		d.emit = func(choice engine.Choice) bool {
			added[i] = append(added[i], choice.Token)
			return true
		}
	}
	lanes, err := runner.Lanes(len(rows), sampling.Most())
	if err != nil {
		return nil, err
	}
	count := min(len(lanes), len(rows))
	err = lanes[0].Device.Each(ctx, count, func(lane int) error {
		own := runner
		own.Runtime = lanes[lane]
		share := drafts[lane*len(rows)/count : (lane+1)*len(rows)/count]
		return newGenerator(own, m.tokenizer.Size()).finish(ctx, share, func() bool { return false })
	})
	if err != nil {
		return nil, err
	}
	return added, nil
}

// ContinueEach is [Model.Continue], giving emit each token as it is drawn, until it returns false. No work is done
// while emit runs, so it can pause the generation.
func (m *Model) ContinueEach(
	ctx context.Context, rows []Row, sampling Sampling, emit func(row int, token int32) bool,
) error {
	drafts, runner, err := m.newDrafts(ctx, rows, sampling)
	if err != nil {
		return err
	}
	stopped := false
	for i, d := range drafts {
		d.emit = func(choice engine.Choice) bool {
			stopped = stopped || !emit(i, choice.Token)
			return !stopped
		}
	}
	return newGenerator(runner, m.tokenizer.Size()).finish(ctx, drafts, func() bool { return stopped })
}
