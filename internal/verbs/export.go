package verbs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/internal/hf"
	"github.com/yatbox/yatbox/yat"
)

type exportRequest struct {
	Amplify []amplification `json:"-" placeholder:"L:U=GAIN" doc:"Multiply the value of slot U of layer L."`
	Out     Output          `json:"-" required:"true" placeholder:"PATH" doc:"A folder to write, or a file F.gguf."`

	Type    string `json:"type,omitempty" placeholder:"T" doc:"BF16, Q8_0 or F32. Default: a GGUF's own, or else BF16."`
	Adapter bool   `json:"adapter,omitempty" doc:"Write only the changes, as a LoRA adapter for PEFT."`

	ControlVector Output `json:"-" placeholder:"FILE" doc:"Save the steering apart, as GGUF for llama.cpp."`
}

// isGGUF goes by the output's name or, over HTTP, where there is none, by the type.
func (r exportRequest) isGGUF() bool {
	return strings.EqualFold(filepath.Ext(string(r.Out)), ".gguf") || r.Out == "" && r.Type != ""
}

// FolderFiles makes the output a folder, unless it is a GGUF file.
func (r exportRequest) FolderFiles() []string {
	tokenizer := []string{"tokenizer.json", "tokenizer_config.json", "generation_config.json"}
	switch {
	case r.isGGUF():
		return nil
	case r.Adapter:
		return append(tokenizer, "adapter_config.json", "adapter_model.safetensors")
	}
	return append(tokenizer, "config.json", "model.safetensors")
}

func (r *exportRequest) prepare() error {
	switch {
	case r.Adapter && r.isGGUF():
		return errors.New("an adapter is a folder for PEFT, and no GGUF file; leave out --adapter, or name a folder")
	case r.Type != "" && !r.isGGUF():
		return errors.New("only a GGUF file has a --type; end --out in .gguf, or leave the type out")
	}
	return hf.CheckGGUFType(r.Type)
}

type checkpoint struct {
	yat.Exported
	Out           Output `json:"out,omitempty"`
	ControlVector Output `json:"control_vector,omitempty"`

	gguf bool
}

func (c checkpoint) String() string {
	var counts []string
	for _, kind := range slices.Sorted(maps.Keys(c.Tensors)) {
		counts = append(counts, fmt.Sprintf("%d in %s", c.Tensors[kind], kind))
	}
	text := fmt.Sprintf("saved %s: %s, %.1f MiB; tensors: %s",
		c.Out, c.Architecture, float64(c.Bytes)/(1<<20), strings.Join(counts, ", "))
	switch {
	case c.Rank > 0:
		text += fmt.Sprintf("\nit is an adapter of rank %d, on %d of the matrices", c.Rank, len(c.Rewritten))
	case c.gguf && c.DType == "":
		text += fmt.Sprintf("\nrewrote %d of them, and copied the rest", len(c.Rewritten))
	case !c.gguf && len(counts) > 1:
		text += "\ntransformers will load it in float32; half precision would round the tensors in F32"
	}
	if c.ControlVector != "" {
		text += fmt.Sprintf("\nsaved the steering apart; give llama.cpp --control-vector %s", c.ControlVector)
	}
	return text
}

func export(ctx context.Context, model *yat.Model, r exportRequest) (checkpoint, error) {
	result := checkpoint{Out: r.Out, ControlVector: r.ControlVector, gguf: r.isGGUF()}
	model, err := amplified(ctx, model, r.Amplify)
	var steering []byte
	if err == nil && r.ControlVector != "" {
		steering, model, err = model.ControlVector()
	}
	switch out := string(r.Out); {
	case err != nil:
	case r.isGGUF():
		result.Exported, err = model.ExportGGUF(ctx, out, r.Type)
	case r.Adapter:
		result.Exported, err = model.ExportAdapter(ctx, out)
	default:
		result.Exported, err = model.Export(ctx, out)
	}
	if steering != nil {
		err = r.ControlVector.write(steering, err)
	}
	return result, err
}
