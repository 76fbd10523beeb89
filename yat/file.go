package yat

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/yatbox/yatbox/data/names"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/yat/nn"
)

// FormatVersion is the version of the files that this code writes. It reads every earlier one.
const FormatVersion = 3

// headerKey is the entry of the safetensors metadata that holds a modelHeader.
const headerKey = "yatbox"

// modelHeader is everything in a model file but its tensors; see docs/formats.md.
type modelHeader struct {
	Version      int                   `json:"version"`
	Name         string                `json:"name,omitempty"`
	Config       Config                `json:"config"`
	Tokenizer    json.RawMessage       `json:"tokenizer"`
	NoStartToken bool                  `json:"no_start_token,omitzero"`
	Memories     [][]storedMemory      `json:"memories"`
	Attachments  map[string]Attachment `json:"attachments,omitempty"`
}

// A storedMemory is a memory as a header describes it. Its kind tells the two kinds of trigger apart.
type storedMemory struct {
	Memory
	Kind     Kind       `json:"kind"`
	Names    [][]string `json:"names,omitempty"`
	Japanese []int      `json:"japanese,omitempty"`
}

const storedFacts, storedDirection Kind = "named", "steady"

func storeMemory(memory Memory) storedMemory {
	stored := storedMemory{Memory: memory, Kind: memory.Kind}
	if memory.Names != nil {
		stored.Kind = storedFacts
		stored.Names = memory.Names.Of
		stored.Japanese = memory.Names.Japanese
	}
	if memory.Steering != nil {
		stored.Kind = storedDirection
	}
	return stored
}

// load returns the memory, still without its tensors, from a file of some version. Own says that it is a layer's FFN.
func (s storedMemory) load(version int, own bool) Memory {
	memory := s.Memory
	memory.Kind = s.Kind
	if s.Kind == storedFacts {
		memory.Kind = nn.Triggered
		memory.Names = &names.Table{Of: s.Names, Japanese: s.Japanese}
	}
	if s.Kind == storedDirection && s.Steering != nil {
		memory.Kind = nn.Triggered
	}
	if version < 3 {
		memory.Upgrade(own)
	}
	return memory
}

// migrate brings a header up to date.
func (h *modelHeader) migrate() error {
	if h.Version > 1 {
		return nil
	}
	return json.Unmarshal(h.Tokenizer, &struct { // Version 1 kept this with the tokenizer.
		NoStartToken *bool `json:"no_start_token"`
	}{&h.NoStartToken})
}

func attachmentPrefix(name string) string { return "attachments/" + name + "/" }

// Save writes the model to one safetensors file, replacing any that is there.
// If it fails or is killed, the old file is left whole.
func (m *Model) Save(path string) error {
	tokenizer, err := tokenizers.Marshal(m.tokenizer)
	if err != nil {
		return err
	}
	header := modelHeader{
		Version: FormatVersion, Name: m.name, Config: m.config, Tokenizer: tokenizer, Attachments: m.attachments,
		NoStartToken: m.lacksStart(), Memories: make([][]storedMemory, m.config.Layers),
	}
	for layer, block := range m.weights.Blocks {
		for _, memory := range block.Memories {
			header.Memories[layer] = append(header.Memories[layer], storeMemory(memory))
		}
	}
	tensors := m.Parameters()
	for name, attachment := range m.attachments {
		for key, tensor := range attachment.Tensors {
			tensors = append(tensors, Parameter{Name: attachmentPrefix(name) + key, Tensor: tensor})
		}
	}
	return writeFile(path, headerKey, header, tensors)
}

func writeFile(path, key string, header any, tensors []Parameter) error {
	arrays := map[string]tensorfile.Array{}
	for _, tensor := range tensors {
		if !tensor.Finite() {
			return fmt.Errorf("%s was not saved: tensor %q is not finite", path, tensor.Name)
		}
		values := func() ([]float32, error) { return tensor.Values(), nn.Intact(tensor.Tensor) }
		arrays[tensor.Name] = tensorfile.Array{Shape: tensor.Shape(), Later: values}
	}
	encoded, err := json.Marshal(header)
	if err != nil {
		return err
	}
	return tensorfile.Write(path, arrays, map[string]string{key: string(encoded)})
}

// Load reads a file written by [Model.Save]. [Open] also takes other sources.
func Load(path string) (*Model, error) { return readFile(path, fromFile) }

// readFile names the file in any error about what it holds.
func readFile[T any](path string, parse func(*tensorfile.File) (T, error)) (value T, err error) {
	file, err := tensorfile.Read(path)
	if err != nil {
		return value, err
	}
	if value, err = parse(file); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return value, err
}

// readHeader checks the version first, since a later format may not fit header at all.
func readHeader(file *tensorfile.File, key, what string, header any) error {
	encoded, ok := file.Metadata[key]
	switch {
	case ok:
	case file.Metadata[patchKey] != "":
		return errors.New("this is a patch; give it with --patch, and the model that it was made from with --model")
	case file.Metadata[headerKey] != "":
		return errors.New("this is a whole model, and not a patch; give it with --model")
	default:
		return fmt.Errorf("not a yatbox %s file", what)
	}
	var stamp struct{ Version int }
	err := json.Unmarshal([]byte(encoded), &stamp)
	if err == nil && (stamp.Version < 1 || stamp.Version > FormatVersion) {
		return fmt.Errorf("the file has format version %d, and this yatbox reads versions 1 to %d; upgrade yatbox",
			stamp.Version, FormatVersion)
	}
	if err := json.Unmarshal([]byte(encoded), header); err != nil {
		return fmt.Errorf("the header is damaged: %w", err)
	}
	return nil
}

func readFinite(file *tensorfile.File, name string) (*Tensor, error) {
	array, err := file.Array(name)
	if err != nil {
		return nil, err
	}
	if tensor := nn.NewTensor(array.Values, array.Shape...); tensor.Finite() {
		return tensor, nil
	}
	return nil, fmt.Errorf("tensor %q is not finite; the file is damaged", name)
}

func fromFile(file *tensorfile.File) (*Model, error) {
	var header modelHeader
	if err := readHeader(file, headerKey, "model", &header); err != nil {
		return nil, err
	}
	tokenizer, err := tokenizers.Unmarshal(header.Tokenizer)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(header.migrate(), header.Config.Check(tokenizer.Size())); err != nil {
		return nil, err
	}
	weights, err := header.blankWeights(file)
	if err != nil {
		return nil, err
	}
	m, err := assemble(weights, tokenizer, func(p Parameter, _ []int) (*Tensor, error) {
		return readFinite(file, p.Name)
	})
	if err != nil {
		return nil, err
	}
	for name, attachment := range header.Attachments {
		attachment.Tensors = map[string]*Tensor{}
		for _, full := range file.Names() {
			if key, ok := strings.CutPrefix(full, attachmentPrefix(name)); ok {
				if attachment.Tensors[key], err = readFinite(file, full); err != nil {
					return nil, err
				}
			}
		}
		m = m.WithAttachment(strings.TrimPrefix(name, "suspended:"), &attachment) // Version 2 marked some so.
	}
	m.name = header.Name
	return m.WithStartToken(!header.NoStartToken), nil
}

// blankWeights returns the structure of the file's model, with all its memories and none of its tensors.
func (h *modelHeader) blankWeights(file *tensorfile.File) (*Weights, error) {
	layers := h.Config.Layers
	if err := bounds.Check("the number of layers with memories", len(h.Memories), layers, layers); err != nil {
		return nil, err
	}
	weights := nn.Blank(h.Config)
	for layer, stored := range h.Memories {
		if err := bounds.Check("the number of memories", len(stored), 1, nn.MaxMemories); err != nil {
			return nil, err
		}
		memories := make([]Memory, len(stored))
		for i := range stored {
			memories[i] = stored[i].load(h.Version, i == 0)
			prefix := fmt.Sprintf("layers.%d.memories.%d.", layer, i)
			if file.Has(prefix + "decoder") {
				memories[i].Decoder = new(Tensor)
			}
			if file.Has(prefix + "skip") {
				memories[i].Skip = new(Tensor)
			}
		}
		weights.Blocks[layer].Memories = memories
	}
	return weights, nil
}
