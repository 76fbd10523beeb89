package engine

import (
	"context"
	"slices"
	"weak"

	"github.com/yatbox/yatbox/yat/nn"
)

// A Prompt is a row that has been read, and can join a [Decoder].
type Prompt struct {
	nn.Row
	// Steps is the most tokens that the decoder will add to it, all within the context.
	Steps int
	state map[nn.Site]*nn.Tensor
}

// Read runs prompts, keeps what their next tokens need, and returns the logits [B, V] after each.
// A lone prompt that begins as a remembered sequence did reads only what is new.
func (m Model) Read(ctx context.Context, prompts []*Prompt) (*nn.Tensor, error) {
	const promptTokensPerToken = 8 // This is about how much more a generated token costs.
	e := nn.Experiment{}
	longest, steps := 0, 0
	for _, p := range prompts {
		e.Rows = append(e.Rows, p.Row)
		longest = max(longest, len(p.Tokens))
		steps = max(steps, p.Steps)
	}
	if len(prompts) == 1 {
		e.Rows[0] = e.Rows[0].Between(m.recall(e.Rows[0]), longest)
		longest = e.Rows[0].Running()
	}
	e.Readouts = []nn.Readout{{Site: nn.Residual.At(len(m.Blocks) - 1), Of: nn.Logits, At: nn.LastOf(e.Rows)}}
	var keep []nn.Site
	if steps > 0 {
		keep = m.RunningSites(0)
	}
	x, err := m.generating(1+longest/promptTokensPerToken, steps).execute(ctx, e, keep)
	if err != nil {
		return nil, err
	}
	for i, row := range e.Rows {
		prompts[i].state = map[nn.Site]*nn.Tensor{}
		for _, site := range keep {
			prompts[i].state[site] = row.Past.Then(site, x.kept[site][i])
		}
	}
	return x.result(x.readers[0])
}

// generating counts some generated tokens, and returns the model set to generate so many more. Packing waits until as
// much time has been lost without it as it costs, and until enough tokens are still to come. That keeps a short command
// quick and a long one near the best.
func (m Model) generating(tokens, toCome int) Model {
	price := m.Device.PackAfter
	known := m.plain(m.Unembedding)
	total := int(known.generated.Add(int64(tokens)))
	if total > price && toCome >= price/2 || total > 4*price {
		known.generatesLong.Store(true)
	}
	m.generation = generation{on: true, long: known.generatesLong.Load()}
	return m
}

// A keptPast is the state of a finished sequence, for a conversation's next turn.
type keptPast struct {
	*nn.Past
	weights weak.Pointer[nn.Weights]
	hashes  []hash
	bytes   int
}

// Limits on the pasts that a runtime keeps. A shorter start is read again as quickly as it is found.
const mostKept, mostKeptBytes, leastRecalled = 4, 1 << 30, 32

// recall returns the longest kept start of a row, or nil. It leaves out the last token, which must be read.
func (m Model) recall(row nn.Row) *nn.Past {
	if len(row.Tokens) <= leastRecalled {
		return nil
	}
	hashes := hashesOf(row, len(row.Tokens)-1)
	m.mu.Lock()
	defer m.mu.Unlock()
	var best *nn.Past
	longest := leastRecalled - 1
	for _, kept := range m.pasts {
		length := commonLength(kept.hashes, hashes)
		turnsAlike := m.Config.Rotary.IsLong(kept.Length) == m.Config.Rotary.IsLong(len(row.Tokens))
		canBeCut := length == kept.Length || !kept.Summarised()
		if length > longest && turnsAlike && canBeCut && kept.isOf(m.Weights) {
			best = kept.Until(length)
			longest = length
		}
	}
	return best
}

func (k keptPast) isOf(weights *nn.Weights) bool {
	own := k.weights.Value()
	return own != nil && own.Same(weights)
}

// remember keeps the past of a row. It drops those that the row goes on from, those of models that are gone, and
// the oldest.
func (m Model) remember(row nn.Row, past *nn.Past) {
	newest := keptPast{Past: past, weights: weak.Make(m.Weights), hashes: hashesOf(row, past.Length)}
	for _, state := range past.State {
		newest.bytes += state.Bytes()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	count, bytes := 1, 0
	older := slices.DeleteFunc(m.pasts, func(old keptPast) bool {
		continued := commonLength(old.hashes, newest.hashes) == len(old.hashes) && old.isOf(m.Weights)
		if continued || old.weights.Value() == nil {
			return true
		}
		count++
		bytes += old.bytes
		return count > mostKept || bytes > mostKeptBytes
	})
	m.pasts = append([]keptPast{newest}, older...)
}
