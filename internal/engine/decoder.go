package engine

import (
	"context"
	"slices"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Decoder extends rows a token at a time, and caches attention's keys and values.
type Decoder struct {
	Model
	rows   []nn.Row // all their tokens so far, and the edits of what is being read
	always [][]nn.Edit
	height int
	cache  *kvCache
	most   int // places that the whole generation needs

	own    int64   // of the tokens that the model has generated
	long   bool    // see [Decoder.count]
	steady []stage // for a token that has no edits of its own
	head   []*call
	logits []float32
}

// Decode reads rows, and returns the logits [B, V] after each. There will be at most so many calls of Next, all within
// the context. Logits are valid until the next call. The caller closes the decoder, also after an error.
func (m Model) Decode(ctx context.Context, rows []nn.Row, steps int) (*Decoder, *nn.Tensor, error) {
	d := &Decoder{Model: m, rows: slices.Clone(rows), height: padded(len(rows), 3)}
	longest := 0
	for i, row := range rows {
		d.rows[i].Tokens, longest = slices.Clone(row.Tokens), max(longest, len(row.Tokens))
		d.always = append(d.always, slices.DeleteFunc(slices.Clone(row.Edits), func(e nn.Edit) bool { return e.Position != nn.Everywhere }))
	}
	d.most, d.cache = longest+steps, d.recallCache()
	if err := d.readSharedStart(ctx); err != nil {
		return d, nil, err
	}
	start := d.cache.used
	// Pieces are counted from the rows' ends, so that the last holds every row's last token.
	for left := longest - start; ; {
		after := (left - 1) / d.pieceLength() * d.pieceLength()
		pieces := make([]nn.Row, len(rows))
		for i, row := range d.rows {
			pieces[i] = pieceOf(row, &nn.Past{Length: max(len(row.Tokens)-left, start)}, max(len(row.Tokens)-after, start))
		}
		logits, err := d.read(ctx, pieces, nil, after == 0)
		if left = after; left == 0 || err != nil {
			return d, logits, err
		}
	}
}

// readSharedStart reads once what all of several rows begin with, such as a chat's system prompt. The cache copies it to each as it grows.
func (d *Decoder) readSharedStart(ctx context.Context) error {
	const leastSpared = 64 // tokens
	if len(d.rows) == 1 {
		return nil
	}
	first := marksOf(d.rows[0])
	shared := len(first) - 1
	for _, row := range d.rows[1:] {
		shared = min(shared, sharedLength(first, marksOf(row)))
	}
	if shared*(len(d.rows)-1) < leastSpared {
		return nil
	}
	one, _, err := d.Decode(ctx, []nn.Row{pieceOf(d.rows[0], &nn.Past{}, shared)}, 0)
	d.cache = one.cache
	return err
}

// pieceLength is how many tokens of each prompt are read at once.
func (d *Decoder) pieceLength() int { return max(d.BatchTokens()/2/d.height, 16) }

// Next adds a token to each row, and returns the logits [B, V] after it. Edits, unless nil, has for each row those
// that apply to this token alone, at its position. They act before those that apply everywhere.
func (d *Decoder) Next(ctx context.Context, tokens []int32, edits [][]nn.Edit) (*nn.Tensor, error) {
	pieces, steady := make([]nn.Row, len(d.rows)), &d.steady
	for i := range d.rows {
		row := &d.rows[i]
		row.Tokens = append(row.Tokens, tokens[i])
		pieces[i] = nn.Row{Tokens: row.Tokens, Edits: d.always[i], Past: &nn.Past{Length: len(row.Tokens) - 1}}
		if edits != nil && len(edits[i]) > 0 {
			pieces[i].Edits, row.Edits, steady = slices.Concat(edits[i], d.always[i]), slices.Concat(edits[i], row.Edits), nil
		}
	}
	return d.read(ctx, pieces, steady, true)
}

// read runs what follows each piece's past, which is in the cache. Stages, unless nil, keeps the calls for another time.
func (d *Decoder) read(ctx context.Context, pieces []nn.Row, stages *[]stage, wantLogits bool) (_ *nn.Tensor, err error) {
	b, count := &batch{Model: d.Model, rows: pieces, height: d.height, length: 1, cached: true}, 1
	for _, piece := range pieces {
		count = max(count, piece.Running())
	}
	if count > 1 {
		b.length = d.paddedLength(count, len(pieces))
	}
	if d.count(count) || d.head == nil {
		release(d.steady)
		d.steady, d.head = nil, d.headShares(d.use(d.height, len(d.Blocks)))
	}
	if stages == nil {
		stages = new([]stage)
		defer func() { release(*stages) }()
	}
	if *stages == nil {
		*stages = d.stages(b)
	}
	marks, err := d.cache.open(b, d.most)
	if err != nil {
		return nil, err
	}
	b.uploadFrame()
	x := b.embed()
	defer func() { b.frame.release(); device.Release(append(marks, x)...) }()
	for i := range *stages {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := (*stages)[i].run(b, d.cache, marks, &x); err != nil {
			return nil, err
		}
	}
	if d.cache.settle(pieces, count); !wantLogits {
		return nil, nil
	}
	return d.sharedLogits(ctx, d.head, x, len(pieces), &d.logits)
}

// Close releases the cache, or leaves it with the runtime for the conversation's next turn.
func (d *Decoder) Close() {
	release(d.steady)
	d.keepCache()
}
