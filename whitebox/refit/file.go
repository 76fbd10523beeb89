package refit

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/internal/cache"
	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/whitebox/sae"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// The two files of a refit's folder.
const (
	IndexFile   = "refit.json"
	WeightsFile = "refit.safetensors"
)

const formatVersion = 1

// An index is all but the tensors; see docs/formats.md.
type index struct {
	Version    int    `json:"version"`
	Model      string `json:"model_name"`
	Embeddings string `json:"model_embeddings"`
	*Refit
	Memories []entry `json:"memories"` // one for each of Layers
}

type entry struct {
	Kind yat.Kind `json:"kind"`
	K    int      `json:"k"`
	// Keys is a checksum, which ties the two files together.
	Keys     string          `json:"keys"`
	Passages json.RawMessage `json:"passages,omitempty"`
}

func checksum(m yat.Memory) string { return fmt.Sprintf("%016x", m.Keys.Checksum()) }

func (l *Layer) tensors() map[string]**yat.Tensor {
	m, prefix := &l.Memory, fmt.Sprintf("layers.%d.", l.Layer)
	all := map[string]**yat.Tensor{
		prefix + "keys":   &m.Keys,
		prefix + "values": &m.Values,
		prefix + "skip":   &m.Skip,
		prefix + "bias":   &m.Bias,
	}
	if m.Kind == nn.Prototype {
		all[prefix+"centre"] = &m.Centre
	} else {
		all[prefix+"key_bias"] = &m.KeyBias
	}
	return all
}

// encode returns the refit's tensors, and its index as JSON.
func (r *Refit) encode() (map[string]tensorfile.Array, []byte, error) {
	listed := index{Version: formatVersion, Model: r.origin.Name, Embeddings: r.origin.Embeddings, Refit: r}
	arrays := map[string]tensorfile.Array{}
	for _, l := range r.Layers {
		listed.Memories = append(listed.Memories, entry{l.Memory.Kind, l.Memory.K, checksum(l.Memory), l.passages})
		for name, tensor := range l.tensors() {
			arrays[name] = tensorfile.Array{Shape: (*tensor).Shape(), Values: (*tensor).Values()}
		}
	}
	encoded, err := json.Marshal(listed)
	return arrays, encoded, err
}

// fill gives a layer the memory that an entry of the index and a file hold. It reports whether that is whole.
func (l *Layer) fill(e entry, file *tensorfile.File) bool {
	l.Memory = yat.Memory{Kind: e.Kind, K: e.K, Splice: nn.ForFFN}
	l.passages = e.Passages
	for name, tensor := range l.tensors() {
		array, err := file.Array(name)
		if err != nil {
			return false
		}
		*tensor = nn.NewTensor(array.Values, array.Shape...)
		if !(*tensor).Finite() {
			return false
		}
	}
	return checksum(l.Memory) == e.Keys
}

// keepFinished stores a layer as an entry of the cache.
func (l Layer) keepFinished(path string) error {
	arrays, listed, err := (&Refit{Layers: []Layer{l}}).encode()
	if err != nil {
		return err
	}
	return cache.WriteArrays(path, arrays, map[string]string{IndexFile: string(listed)})
}

// loadFinished returns the layer that [Layer.keepFinished] stored.
func loadFinished(path string) (Layer, error) {
	file, err := cache.ReadArrays(path)
	if err != nil {
		return Layer{}, err
	}
	listed := index{Refit: &Refit{}}
	if err := json.Unmarshal([]byte(file.Metadata[IndexFile]), &listed); err != nil {
		return Layer{}, err
	}
	if len(listed.Layers) != 1 || len(listed.Memories) != 1 || !listed.Layers[0].fill(listed.Memories[0], file) {
		return Layer{}, fmt.Errorf("%s does not hold one layer", path)
	}
	return listed.Layers[0], nil
}

// Save writes the refit into a folder, replacing any that is there. The folder then holds excerpts of the corpus, and
// the names of its files.
func (r *Refit) Save(dir string) error {
	arrays, listed, err := r.encode()
	if err != nil {
		return err
	}
	return tensorfile.WriteFolder(dir, WeightsFile, arrays, IndexFile, listed)
}

// Load reads a folder that [Refit.Save] wrote.
func Load(dir string) (*Refit, error) {
	listed, path := index{Refit: &Refit{}}, filepath.Join(dir, IndexFile)
	switch err := textfile.ReadJSON(path, &listed); {
	case listed.Version > formatVersion:
		return nil, fmt.Errorf("%s has format version %d, and this yatbox reads up to %d; upgrade yatbox",
			path, listed.Version, formatVersion)
	case err != nil:
		return nil, err
	case len(listed.Memories) != len(listed.Layers) || len(listed.Layers) == 0:
		return nil, fmt.Errorf("%s does not list a memory for each layer; run `yatbox refit` again", path)
	}
	path = filepath.Join(dir, WeightsFile)
	file, err := tensorfile.Read(path)
	if err != nil {
		return nil, err
	}
	for i, e := range listed.Memories {
		if !listed.Layers[i].fill(e, file) {
			return nil, fmt.Errorf("%s is damaged in layer %d, or is from another run than %s; "+
				"run `yatbox refit` again",
				path, listed.Layers[i].Layer, IndexFile)
		}
	}
	listed.origin = sae.Origin{Name: listed.Model, Embeddings: listed.Embeddings}
	return listed.Refit, nil
}

// SpliceFolder splices in whatever a folder holds: a refit, or else whatever [sae.Open] reads.
func SpliceFolder(model *yat.Model, dir string) (*yat.Model, error) {
	return SpliceNamed(context.Background(), model, dir)
}

// SpliceNamed is [SpliceFolder] with a context, for a name that may be on Hugging Face.
func SpliceNamed(ctx context.Context, model *yat.Model, name string) (*yat.Model, error) {
	if _, err := os.Stat(filepath.Join(name, IndexFile)); err == nil {
		r, err := Load(name)
		if err != nil {
			return nil, err
		}
		return r.Splice(model)
	}
	all, err := sae.Open(ctx, model, name)
	for i := 0; i < len(all) && err == nil; i++ {
		model, err = sae.Splice(model, all[i])
	}
	if err != nil {
		return nil, err
	}
	return model, nil
}
