package verbs

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/yat"
)

type exportRequest struct {
	Amplify []amplification `json:"-" placeholder:"L:U=GAIN" doc:"Multiply the value of slot U of layer L."`
	Out     Output          `json:"-" required:"true" placeholder:"DIR" doc:"Where to write the checkpoint."`
}

// FolderFiles makes the output a folder.
func (exportRequest) FolderFiles() []string {
	return []string{
		"config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json", "generation_config.json",
	}
}

type checkpoint struct {
	yat.Exported
	Out Output `json:"out,omitempty"`
}

func (c checkpoint) String() string {
	var counts []string
	for _, kind := range slices.Sorted(maps.Keys(c.Tensors)) {
		counts = append(counts, fmt.Sprintf("%d in %s", c.Tensors[kind], kind))
	}
	text := fmt.Sprintf("saved %s: %s, %.1f MiB; tensors: %s",
		c.Out, c.Architecture, float64(c.Bytes)/(1<<20), strings.Join(counts, ", "))
	if len(counts) > 1 {
		text += "\ntransformers will load it in float32; half precision would round the tensors in F32"
	}
	return text
}

func export(ctx context.Context, model *yat.Model, r exportRequest) (checkpoint, error) {
	model, err := amplified(ctx, model, r.Amplify)
	if err != nil {
		return checkpoint{}, err
	}
	exported, err := model.Export(ctx, string(r.Out))
	return checkpoint{exported, r.Out}, err
}
