package whitebox

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// An AttentionRequest asks where heads look, up to the query's position.
type AttentionRequest struct {
	Query
	Layer *int `json:"layer,omitempty" placeholder:"L" doc:"Default: all."`
	Head  *int `json:"head,omitempty" placeholder:"H" doc:"Default: all."`
}

// AttentionPatterns are the patterns of some heads on a prompt, by layer and then by head.
type AttentionPatterns struct {
	Prompt
	Tokens []yat.Token   `json:"tokens"` // the start token included
	Heads  []HeadPattern `json:"heads"`
}

// A HeadPattern is where one head looks.
type HeadPattern struct {
	Layer int `json:"layer"`
	Head  int `json:"head"`
	// Pattern[i][j] is the weight that token i gives token j. Each row sums to 1, and is 0 past i.
	Pattern [][]float32 `json:"pattern"`
	// Signed marks a delta layer's head. Its weights have either sign, and no fixed sum.
	Signed bool `json:"signed,omitempty"`
}

// Shares returns the pattern with each weight as its share of the sizes in its row.
func (h HeadPattern) Shares() [][]float32 {
	if !h.Signed {
		return h.Pattern
	}
	shares := make([][]float32, len(h.Pattern))
	for i, weights := range h.Pattern {
		total := 0.0
		for _, weight := range weights {
			shares[i] = append(shares[i], max(weight, -weight))
			total += math.Abs(float64(weight))
		}
		vec.Scale(shares[i], 1/max(total, 1e-30))
	}
	return shares
}

// maxAttentionWeights is 128 MiB of float32, and several times that as JSON.
const maxAttentionWeights = 1 << 25

// Attention returns attention patterns, as the forward pass computes them.
func Attention(ctx context.Context, model *yat.Model, r AttentionRequest) (*AttentionPatterns, error) {
	config := model.Config()
	layers, err := oneOrAll("the layer", r.Layer, config.Layers)
	if err != nil {
		return nil, err
	}
	most := config.MostHeads()
	if r.Layer != nil {
		most = config.HeadsIn(*r.Layer)
	}
	heads, err := oneOrAll("the head", r.Head, most)
	if err != nil {
		return nil, err
	}
	row, prompt, err := r.Row(model)
	if err != nil {
		return nil, err
	}
	length := len(row.Tokens)
	if weights := len(layers) * most * length * length; weights > maxAttentionWeights {
		return nil, fmt.Errorf("the patterns of %d tokens are %d million weights, past the limit of %d million; "+
			"ask for one layer, or shorten the prompt",
			length, weights/1e6, maxAttentionWeights/1_000_000)
	}
	pass := yat.Pass{Rows: []yat.Row{row}, Record: yat.Sites(layers, yat.Pattern)}
	recording, err := model.Run(ctx, pass)
	if err != nil {
		return nil, err
	}
	a := &AttentionPatterns{Prompt: prompt, Tokens: yat.Spell(model, row.Tokens...)}
	for _, site := range pass.Record {
		weights := recording[site][0].Values() // [T, H, T]
		count, signed := config.HeadsIn(site.Layer), config.Attention(site.Layer).Recurrent()
		for _, head := range heads {
			if head >= count {
				break
			}
			pattern := make([][]float32, length)
			for i := range pattern {
				pattern[i] = weights[(i*count+head)*length:][:length:length]
			}
			a.Heads = append(a.Heads, HeadPattern{site.Layer, head, pattern, signed})
		}
	}
	return a, nil
}

func oneOrAll(what string, one *int, count int) ([]int, error) {
	if one != nil {
		return []int{*one}, bounds.Check(what, *one, 0, count-1)
	}
	return vec.Range(count), nil
}

// String lists where each head looks from the last token or, for one head, from every token.
func (a *AttentionPatterns) String() string {
	var text strings.Builder
	if len(a.Heads) == 1 {
		head := a.Heads[0]
		fmt.Fprintf(&text, "in %s, where head %d.%d looks from each token (weight, position, token)",
			a.Prompt, head.Layer, head.Head)
		for i, shares := range head.Shares() {
			fmt.Fprintf(&text, "\n%4d %-16q %s", i, a.Tokens[i].Token, a.strongest(head, i, shares))
		}
		return text.String() + a.signedNote()
	}
	last := len(a.Tokens) - 1
	fmt.Fprintf(&text, "in %s, where each head looks from %q (weight, position, token)", a.Prompt, a.Tokens[last].Token)
	for _, head := range a.Heads {
		name := fmt.Sprintf("%d.%d", head.Layer, head.Head)
		fmt.Fprintf(&text, "\nhead %-6s %s", name, a.strongest(head, last, head.Shares()[last]))
	}
	return text.String() + a.signedNote()
}

func (a *AttentionPatterns) signedNote() string {
	if !slices.ContainsFunc(a.Heads, func(h HeadPattern) bool { return h.Signed }) {
		return ""
	}
	return "\na weight with a sign is a delta layer's, as a share of the sizes in its row"
}

// strongest lists where a head looks from one token, given that row of its shares.
func (a *AttentionPatterns) strongest(head HeadPattern, from int, shares []float32) string {
	format := "%.2f %3d %-17q "
	if head.Signed {
		format = "%+.2f %3d %-17q "
	}
	var text strings.Builder
	for _, at := range vec.Top(shares[:from+1], 3) {
		if shares[at] >= 0.005 {
			share := math.Copysign(float64(shares[at]), float64(head.Pattern[from][at]))
			fmt.Fprintf(&text, format, share, at, a.Tokens[at].Token)
		}
	}
	return strings.TrimSpace(text.String())
}
