package sae

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

const normalizedHook = "ln2.hook_normalized"

// inputHooks are TransformerLens's names for what a transcoder can read.
var inputHooks = map[string]yat.SiteKind{
	normalizedHook:   yat.FFNInput,
	"mlp.hook_in":    yat.FFNInput,
	"ln2.hook_out":   yat.FFNInput,
	"hook_resid_mid": yat.Middle,
}

// setHooks makes the SAE a transcoder. An empty output means the output of the MLP that it reads.
func (s *SAE) setHooks(input, output string) error {
	match := hookName.FindStringSubmatch(input)
	if match == nil || inputHooks[match[2]] == "" {
		return fmt.Errorf("hook_name %.60q is not an MLP's input, "+
			"as blocks.6.ln2.hook_normalized and blocks.6.mlp.hook_in are", input)
	}
	layer, _ := strconv.Atoi(match[1])
	s.Reads = inputHooks[match[2]]
	s.beforeGain = match[2] == normalizedHook
	err := s.setHook(cmp.Or(output, "blocks."+match[1]+".hook_mlp_out"))
	if err != nil || s.Site != yat.FFNOutput.At(layer) {
		return fmt.Errorf("hook_name_out %.60q is not the output of the MLP that it reads, "+
			"which is blocks.%d.hook_mlp_out", output, layer)
	}
	return nil
}

func (s *SAE) inputHook() string {
	switch {
	case s.beforeGain:
		return normalizedHook
	case s.Reads == yat.FFNInput:
		return "mlp.hook_in"
	}
	return nameOf(hooks, s.Reads)
}

// withoutGain splices in a transcoder that reads (x − bias) / gain, by folding that into its weights.
func withoutGain(model *yat.Model, layer int, m yat.Memory) (*yat.Model, error) {
	norm := model.Weights().Blocks[layer].FFNNorm
	if norm.Gain == nil {
		return model.WithMemory(layer, m)
	}
	gain := norm.Gain.Values()
	if slices.Contains(gain, 0) {
		return nil, fmt.Errorf("the transcoder reads %s, which a gain of 0 hides in this layer; "+
			"use one that reads mlp.hook_in", normalizedHook)
	}
	folded := func(matrix, bias *yat.Tensor) (_, _ *yat.Tensor) {
		rows := matrix.AllRows()
		shifted := slices.Clone(bias.Values())
		for d := range rows {
			rows[d] = vec.Scaled(rows[d], 1/float64(gain[d]))
			if norm.Bias != nil {
				vec.AddScaled(shifted, -float64(norm.Bias.Values()[d]), rows[d])
			}
		}
		return yat.Matrix(rows...), nn.NewTensor(shifted, len(shifted))
	}
	m.Keys, m.KeyBias = folded(m.Keys, m.KeyBias)
	if m.Skip != nil {
		m.Skip, m.Bias = folded(m.Skip, m.Bias)
	}
	return model.WithMemory(layer, m)
}
