package yat

import (
	"context"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/nn"
)

// gated reads each gated direction's probe on each row's prompt, with no direction steering. It returns the rows
// with edits that silence those that don't match, and a model that leaves it at that, however the rows then grow.
func (m *Model) gated(ctx context.Context, rows []Row) (*Model, []Row, error) {
	held := m
	for layer, block := range m.weights.Blocks {
		for i, memory := range block.Memories {
			if m.gatesRead || len(rows) == 0 || memory.Steering == nil || memory.Steering.Gate == "" {
				continue
			}
			matches, err := m.matches(ctx, memory, rows)
			if err != nil {
				return nil, nil, err
			}
			shut := Edit{Site: Slots.At(layer), Position: Everywhere, Only: []int{block.Located()[i].First}, Scale: []float32{0}}
			rows, held = slices.Clone(rows), new(*m)
			held.gatesRead = true
			for row, match := range matches {
				if !match {
					rows[row].Edits = append([]Edit{shut}, rows[row].Edits...)
				}
			}
		}
	}
	return held, rows, nil
}

// Gated reports whether what a row's first tokens compute can depend on its later ones, through a direction's gate or a fact's name.
func Gated(m *Model) bool {
	return slices.ContainsFunc(m.Written().Memories, func(p Placed) bool { return named(p.Memory) || p.Steering != nil && p.Steering.Gate != "" })
}

// matches runs rows that follow each other with the same prompt once, as an experiment has many.
func (m *Model) matches(ctx context.Context, direction nn.Memory, rows []Row) ([]bool, error) {
	var prompts [][]int32
	places := make([]int, len(rows))
	for i, row := range rows {
		if prompt := m.Window(direction.Steering.Prompt(row.Tokens)); i == 0 || !slices.Equal(prompt, prompts[len(prompts)-1]) {
			prompts = append(prompts, prompt)
		}
		places[i] = len(prompts) - 1
	}
	site, unsteered := Residual.At(direction.Steering.ProbeLayer), m.without(func(memory Memory) bool { return memory.Steering != nil })
	recording, err := unsteered.Run(ctx, Pass{Rows: Rows(prompts...), Record: []Site{site}, LastOnly: true})
	if err != nil {
		return nil, err
	}
	matches, last, key := make([]bool, len(rows)), recording.Last(site), direction.Keys.Column(0)
	for i, place := range places {
		matches[i] = vec.Dot(last.Row(place), key) > float64(direction.Threshold.Values()[0])
	}
	return matches, nil
}
