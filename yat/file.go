package yat

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/tensorfile"
)

// FormatVersion is the version of the model and patch files that this code writes.
const FormatVersion = 1

// headerKey is the entry of the safetensors metadata that holds a modelHeader.
const headerKey = "yatbox"

// modelHeader is everything in a model file but its tensors; see docs/formats.md.
type modelHeader struct {
	Version      int                   `json:"version"`
	Config       Config                `json:"config"`
	Tokenizer    json.RawMessage       `json:"tokenizer"`
	NoStartToken bool                  `json:"no_start_token,omitempty"`
	Memories     [][]Memory            `json:"memories"`
	Attachments  map[string]Attachment `json:"attachments,omitempty"`
}

func attachmentPrefix(name string) string { return "attachments/" + name + "/" }

// Save writes the model to one safetensors file, replacing any that is there.
// If it fails or is killed, the old file is left whole.
func (m *Model) Save(path string) error {
	tokenizer, err := data.MarshalTokenizer(m.tokenizer)
	if err != nil {
		return err
	}
	header := modelHeader{Version: FormatVersion, Config: m.config, Tokenizer: tokenizer, Attachments: m.attachments}
	header.NoStartToken = len(m.start) < len(m.tokenizer.Special().Start)
	for _, block := range m.weights.Blocks {
		header.Memories = append(header.Memories, block.Memories)
	}
	tensors := m.Parameters()
	for name, attachment := range m.attachments {
		for key, tensor := range attachment.Tensors {
			tensors = append(tensors, NamedTensor{attachmentPrefix(name) + key, tensor})
		}
	}
	return writeFile(path, headerKey, header, tensors)
}

func writeFile(path, key string, header any, tensors []NamedTensor) error {
	arrays := map[string]tensorfile.Array{}
	for _, tensor := range tensors {
		if !tensor.Finite() {
			return fmt.Errorf("%s was not saved: tensor %q is not finite", path, tensor.Name)
		}
		arrays[tensor.Name] = tensor.array()
	}
	encoded, err := json.Marshal(header)
	if err != nil {
		return err
	}
	return tensorfile.Write(path, arrays, map[string]string{key: string(encoded)})
}

// Load reads a file written by [Model.Save]. [Open] also takes other sources.
func Load(path string) (*Model, error) {
	file, err := tensorfile.Read(path)
	if err != nil {
		return nil, err
	}
	m, err := fromFile(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// readHeader checks the version first, since a later format may not fit header at all.
func readHeader(file *tensorfile.File, key, what string, header any) error {
	encoded, ok := file.Metadata[key]
	if !ok {
		return fmt.Errorf("not a yatbox %s file", what)
	}
	var stamp struct{ Version int }
	if err := json.Unmarshal([]byte(encoded), &stamp); err == nil && stamp.Version != FormatVersion {
		return fmt.Errorf("the file has format version %d, and this yatbox reads version %d; upgrade yatbox", stamp.Version, FormatVersion)
	}
	if err := json.Unmarshal([]byte(encoded), header); err != nil {
		return fmt.Errorf("the header is damaged: %w", err)
	}
	return nil
}

func readFinite(file *tensorfile.File, name string) (*Tensor, error) {
	tensor, err := readTensor(file, name)
	if err == nil && !tensor.Finite() {
		return nil, fmt.Errorf("tensor %q is not finite; the file is damaged", name)
	}
	return tensor, err
}

func fromFile(file *tensorfile.File) (*Model, error) {
	var header modelHeader
	if err := readHeader(file, headerKey, "model", &header); err != nil {
		return nil, err
	}
	tokenizer, err := data.UnmarshalTokenizer(header.Tokenizer)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(header.Config.validate(tokenizer.Size()), checkRange("the number of layers", len(header.Memories), 1, MaxLayers)); err != nil {
		return nil, err
	}
	var weights Weights
	for layer, memories := range header.Memories {
		if err := checkRange("the number of memories", len(memories), 1, MaxMemories); err != nil {
			return nil, err
		}
		for i := range memories {
			// Only an autoencoder that keeps its error has this tensor.
			memories[i].Decoder, _ = readTensor(file, fmt.Sprintf("layers.%d.memories.%d.decoder", layer, i))
		}
		weights.Blocks = append(weights.Blocks, Block{Memories: memories})
	}
	m, err := assemble(header.Config, tokenizer, weights, func(name string, _ []int) (*Tensor, error) { return readFinite(file, name) })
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
		m = m.WithAttachment(name, &attachment)
	}
	var inTokenizer struct {
		NoStartToken bool `json:"no_start_token"`
	}
	if err := json.Unmarshal(header.Tokenizer, &inTokenizer); err != nil {
		return nil, err
	}
	return m.WithStartToken(!header.NoStartToken && !inTokenizer.NoStartToken), nil
}
