package whitebox

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Query asks about the prediction at one position of a text.
type Query struct {
	yat.Text
	Position *int       `json:"position,omitempty" placeholder:"N" doc:"Ask about the prediction after this token, from 0 with the start token, or from -1 at the end. Default: the last."`
	Edits    []yat.Edit `json:"edits,omitempty" kong:"-" maxItems:"4096" doc:"These apply during the run. Their positions count the start token too."`
}

// A Target says which logit to explain. By default it is the prediction's.
type Target struct {
	Token    string `json:"token,omitempty" placeholder:"T" doc:"Its text, or id:N. Default: the model's prediction."`
	TokenID  *int32 `json:"token_id,omitempty" kong:"-"`
	Versus   string `json:"versus,omitempty" placeholder:"T" doc:"Explain the difference from this token's logit."`
	VersusID *int32 `json:"versus_id,omitempty" kong:"-"`
}

// IDs returns the ids of the token and of the one that it is compared with. Each is nil if it is not given.
func (t Target) IDs(model *yat.Model) (token, versus *int32, err error) {
	chosen := func(text string, id *int32) (*int32, error) {
		switch {
		case id != nil && text != "":
			return nil, fmt.Errorf("a token is given both as %q and by the id %d; give one of them", text, *id)
		case id != nil:
			return id, yat.CheckTokens(model, *id)
		case text != "":
			token, err := model.Token(text)
			return &token, err
		}
		return nil, nil
	}
	token, tokenErr := chosen(t.Token, t.TokenID)
	versus, versusErr := chosen(t.Versus, t.VersusID)
	return token, versus, cmp.Or(tokenErr, versusErr)
}

// A Prompt is the text that a result is about.
type Prompt struct {
	// Text is the part of the prompt that the model saw.
	Text string `json:"prompt"`
	// Dropped is how many tokens before it did not fit the context.
	Dropped int `json:"dropped,omitempty"`
}

func (p Prompt) String() string {
	if p.Dropped > 0 {
		return fmt.Sprintf("%q (the prompt's end: its first %d tokens don't fit the context)", p.Text, p.Dropped)
	}
	return strconv.Quote(p.Text)
}

// Row returns the query's tokens up to its position, cut to the context, with the
// edits that fall on them.
func (q Query) Row(model *yat.Model) (row yat.Row, seen Prompt, err error) {
	text, err := model.Tokenize(q.Text)
	if err != nil {
		return row, seen, err
	}
	all := text.IDs
	last := len(all) - 1
	if q.Position != nil {
		if *q.Position < -len(all) || *q.Position >= len(all) {
			return row, seen, badPosition("the position", len(all))
		}
		last = (*q.Position + len(all)) % len(all)
	}
	row.Tokens = model.Window(all[:last+1])
	start := model.Started(row.Tokens)
	seen = Prompt{spell(model, row.Tokens[start:]...), last + 1 - len(row.Tokens)}
	for _, edit := range q.Edits {
		length := len(all)
		if edit.Position < yat.Everywhere { // It counts back from the token that the query asks about.
			length = last + 1
		}
		edit, fits := edit.Resolved(length)
		switch {
		case !fits:
			return row, seen, badPosition("an edit's position", length)
		case edit.Position < start:
			row.Edits = append(row.Edits, edit)
		case start+seen.Dropped <= edit.Position && edit.Position <= last:
			edit.Position -= seen.Dropped
			row.Edits = append(row.Edits, edit)
		}
	}
	return row, seen, nil
}

func badPosition(what string, length int) error {
	return fmt.Errorf("%s is outside the text; it must be from 0 to %d, or from -1 back to %d", what, length-1, -length)
}

// A lastToken is a run of one query, recorded at its position.
type lastToken struct {
	yat.Row
	prompt    Prompt
	recording yat.Recording
}

// at reads a site's vector. It returns nil if the site was not recorded.
func (l lastToken) at(site yat.Site) []float32 {
	if l.recording[site] == nil {
		return nil
	}
	return l.onDevice(site).Values()
}

// onDevice returns a site's vector [1, width] without copying it to the host.
func (l lastToken) onDevice(site yat.Site) *yat.Tensor { return l.recording[site][0] }

func (l lastToken) readBy(layer int, m nn.Located) []float32 {
	width := m.Values.Shape()[1]
	return l.at(nn.MemoryInputs.At(layer))[m.Index*width:][:width]
}

// A slotWrite is what one slot adds to the stream.
type slotWrite struct {
	slot   int
	vector []float32
}

// written returns what each slot of a layer's FFN adds to the stream, in order, and what its biases do.
func (l lastToken) written(layer int, block nn.Block) (writes []slotWrite, biases []float32) {
	activations := l.at(yat.Slots.At(layer))
	biases = make([]float32, l.onDevice(yat.Input.At(0)).Size())
	for _, m := range block.Located() {
		if m.Index > 0 && m.Splice != nn.BesideFFN {
			continue
		}
		norm := block.NormAfter(m.Writes)
		raw := l.at(m.Writes.At(layer))
		for i := range m.Slots() {
			slot := m.First + i
			value := norm.Frozen(m.Values.Row(i), raw)
			writes = append(writes, slotWrite{slot, vec.Scaled(value, float64(activations[slot]))})
		}
		if m.Bias != nil {
			vec.AddScaled(biases, 1, norm.Frozen(m.Bias.Values(), raw))
		}
	}
	return writes, biases
}

func (l lastToken) edited(site yat.Site) bool {
	return slices.ContainsFunc(l.Edits, func(edit yat.Edit) bool {
		return edit.Site == site && (edit.Position == yat.Everywhere || edit.Position == len(l.Tokens)-1)
	})
}

// run runs the query. It records the sites that attribution needs, and those in more.
func (q Query) run(ctx context.Context, model *yat.Model, more ...yat.Site) (run lastToken, err error) {
	run.Row, run.prompt, err = q.Row(model)
	if err != nil {
		return lastToken{}, err
	}
	pass := yat.Pass{Rows: []yat.Row{run.Row}, Record: append(more, yat.Input.At(0), model.Output()), LastOnly: true}
	for layer, block := range model.Weights().Blocks {
		kinds := []yat.SiteKind{yat.Heads, yat.Slots}
		edited := slices.ContainsFunc(run.Edits, func(edit yat.Edit) bool { return edit.Site.Layer == layer })
		if edited || !block.Plain() { // Attribution must see what stands between the sources and the stream.
			kinds = append(kinds, yat.Input, nn.RawAttention, yat.AttentionOutput, yat.Middle,
				nn.MemoryInputs, nn.RawFFN, yat.FFNOutput, yat.Residual)
		}
		pass.Record = append(pass.Record, yat.Sites([]int{layer}, kinds...)...)
	}
	run.recording, err = model.Run(ctx, pass)
	return run, err
}

func spell(model *yat.Model, ids ...int32) string { return model.Tokenizer().Decode(ids...) }
