package hf

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/gomlx/go-huggingface/models/gguf"

	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/internal/stored"
	"github.com/yatbox/yatbox/yat/nn"
)

// A fileType is what a file's matrices can be written in. Its code is llama.cpp's general.file_type.
type fileType struct {
	matrices gguf.TensorType
	code     uint32
}

var fileTypes = map[string]fileType{
	"F32": {gguf.TensorTypeF32, 0}, "BF16": {gguf.TensorTypeBF16, 32}, "Q8_0": {gguf.TensorTypeQ8_0, 7},
}

// CheckGGUFType returns an error unless [ExportGGUF] takes the name of a type.
func CheckGGUFType(name string) error {
	if _, known := fileTypes[strings.ToUpper(name)]; !known && name != "" {
		return fmt.Errorf("the type %.40q can't be written; use BF16, Q8_0 or F32, or else llama-quantize", name)
	}
	return nil
}

// A ggufDraft is a file before it has the model's weights.
type ggufDraft struct {
	metadata object
	// tensors are written as they are, unless a weight of the same name takes their place.
	tensors []ggufTensor
	// layout names the weights, and present has any name that decides between layouts.
	layout  family
	present checkpoint
	// before has the weights that those tensors hold.
	before *nn.Weights
}

// ExportGGUF writes a model as one file for llama.cpp, with its matrices in a type. With no type, a model that was
// opened from such a file keeps each tensor that has not changed, and any other is in BF16. With no path, ExportGGUF
// only checks that it could.
func ExportGGUF(ctx context.Context, m Model, addsStart bool, typeName, path string) (Exported, error) {
	if err := CheckGGUFType(typeName); err != nil {
		return Exported{}, err
	}
	draft, err := m.ggufDraft(addsStart)
	if err != nil {
		return Exported{}, err
	}
	if draft.before == nil {
		typeName = cmp.Or(typeName, "BF16")
	}
	kind, retyped := fileTypes[strings.ToUpper(typeName)]
	if retyped {
		draft.metadata["general.file_type"] = kind.code
	}
	architecture, _ := draft.metadata["general.architecture"].(string)
	result := Exported{Architecture: architecture, DType: strings.ToUpper(typeName), Tensors: map[string]int{}}
	if retyped {
		draft.putAll(m.Weights, kind.matrices)
	} else {
		result.Rewritten = draft.putChanged(m.Weights)
	}
	reporting := reporter(ctx, len(draft.tensors))
	for i, t := range draft.tensors {
		result.Tensors[t.Type.String()]++
		result.Bytes += t.NumBytes()
		draft.tensors[i].write = reporting(t.write)
	}
	if path == "" {
		return result, nil
	}
	return result, outfile.WriteWith(path, func(file *os.File) error {
		return cmp.Or(writeGGUF(file, draft.metadata, draft.tensors), m.intact())
	})
}

func (m Model) ggufDraft(addsStart bool) (*ggufDraft, error) {
	if m.Origin == nil || m.Origin.gguf == nil {
		return m.newGGUF(addsStart)
	}
	return m.Origin.asDraft()
}

// asDraft returns the files that a model was opened from, joined.
func (o *Origin) asDraft() (*ggufDraft, error) {
	metadata, c, err := joinGGUF(o.gguf)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(metadata, func(key string, _ any) bool {
		return strings.HasPrefix(key, "split.") || key == gguf.KeyGeneralAlignment
	})
	draft := &ggufDraft{metadata: metadata, present: c, before: o.weights}
	name, _ := metadata["general.architecture"].(string)
	draft.layout = ggufLayoutOf(name, c)
	for _, file := range o.gguf {
		for _, info := range file.TensorInfos {
			draft.tensors = append(draft.tensors, ggufTensor{info, file.copier(info)})
		}
	}
	return draft, nil
}

func (f *ggufFile) copier(info gguf.TensorInfo) func(io.Writer) error {
	return func(to io.Writer) error {
		bytes := f.mapped.Bytes[f.DataOffset()+int64(info.Offset):][:info.NumBytes()]
		_, err := to.Write(bytes)
		runtime.KeepAlive(f.mapped)
		return err
	}
}

func ggufLayoutOf(name string, c checkpoint) family {
	layout := ggufLayout
	layout.tensors = func(config nn.Config) sources { return ggufTensors(name, config, c) }
	return layout
}

// putAll writes every weight afresh.
func (d *ggufDraft) putAll(w *nn.Weights, matrices gguf.TensorType) {
	for _, s := range d.layout.sinks(w, d.present) {
		// llama.cpp wants these in float32.
		exact := len(s.shape) == 1 || s.name == "position_embd.weight" || strings.Contains(s.name, "ffn_gate_inp")
		if exact {
			d.put(s, gguf.TensorTypeF32)
		} else {
			d.put(s, matrices)
		}
	}
}

// putChanged writes the weights that differ from the draft's own, and names them. Each keeps its type, unless that is
// coarser than Q8_0: rounding to the old grid would undo a small edit.
func (d *ggufDraft) putChanged(w *nn.Weights) (rewritten []string) {
	if d.before.Config.Tied && !w.Config.Tied { // The unembedding starts as a copy of the old embedding.
		output := d.tensors[d.find("token_embd.weight")]
		output.Name = "output.weight"
		d.tensors = append(d.tensors, output)
	}
	for _, change := range d.layout.changes(d.before, w, d.present) {
		kind := d.tensors[d.find(change.after.name)].Type
		if kind.IsQuantized() {
			kind = gguf.TensorTypeQ8_0
		}
		d.put(change.after, kind)
		rewritten = append(rewritten, change.after.name)
	}
	return rewritten
}

func (d *ggufDraft) find(name string) int {
	return slices.IndexFunc(d.tensors, func(t ggufTensor) bool { return t.Name == name })
}

// put adds a weight, in place of any tensor of its name. Rows that don't fill whole blocks are in BF16.
func (d *ggufDraft) put(s *sink, kind gguf.TensorType) {
	if s.shape[len(s.shape)-1]%kind.BlockSize() != 0 {
		kind = gguf.TensorTypeBF16
	}
	encoding := cmp.Or(ggufFloats[kind], stored.Q8)
	info := gguf.TensorInfo{Name: s.name, Shape: ggufShape(s.shape...), Type: kind}
	t := ggufTensor{info, func(to io.Writer) error { return s.write(to, encoding) }}
	if at := d.find(s.name); at >= 0 {
		d.tensors[at] = t
	} else {
		d.tensors = append(d.tensors, t)
	}
}
