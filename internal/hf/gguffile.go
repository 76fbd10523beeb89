package hf

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/gomlx/compute"
	"github.com/gomlx/go-huggingface/models/gguf"

	"github.com/yatbox/yatbox/internal/stored"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/nn"
)

// A ggufFile is one file of llama.cpp's, mapped.
type ggufFile struct {
	*gguf.File
	mapped *stored.File // nil if only the header has been fetched
}

// IsGGUF goes by a file's name or else by its first bytes, as Ollama's files have no extension.
func IsGGUF(path string) bool {
	var magic [4]byte
	if file, err := os.Open(path); err == nil {
		defer file.Close()
		_, _ = file.ReadAt(magic[:], 0) // A file that can't be read is none.
	}
	return filepath.Ext(path) == ".gguf" || string(magic[:]) == "GGUF"
}

var splitName = regexp.MustCompile(`^(.*)-\d{5}-of-(\d{5})\.gguf$`)

// ggufSplits names all the files of the model that a file is, or is a part of.
func ggufSplits(path string) (paths []string) {
	match := splitName.FindStringSubmatch(path)
	if match == nil {
		return []string{path}
	}
	count, _ := strconv.Atoi(match[2])
	for i := range max(count, 1) {
		paths = append(paths, fmt.Sprintf("%s-%05d-of-%s.gguf", match[1], i+1, match[2]))
	}
	return paths
}

// mapSplits maps all the files of the model that a file is, or is a part of.
func mapSplits(path string) (files []*ggufFile, err error) {
	for _, path := range ggufSplits(path) {
		file, err := mapGGUF(path)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// joinGGUF returns the metadata of the files that a model is split into, and its tensors under llama.cpp's names.
func joinGGUF(files []*ggufFile) (map[string]any, checkpoint, error) {
	metadata := map[string]any{}
	c := checkpoint{}
	for _, file := range files {
		for _, pair := range file.KeyValues {
			metadata[pair.Key] = pair.Raw()
		}
		for _, info := range file.TensorInfos {
			c[info.Name] = entry{file, info.Name}
		}
	}
	if count, _ := metadata["split.count"].(uint16); int(count) > len(files) {
		return nil, nil, fmt.Errorf("this is one of %d files; keep them together, "+
			"with the names that end in -00001-of-%05d.gguf and so on", count, count)
	}
	return metadata, c, nil
}

// mapGGUF maps a file, and checks that each of its tensors has a place of its own in it.
func mapGGUF(path string) (*ggufFile, error) {
	const remedy = "restore it or download it again"
	mapped, err := stored.Open(path)
	if err != nil {
		return nil, err
	}
	header, err := gguf.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%s is cut short, or not a GGUF file (%.200s); %s", path, err.Error(), remedy)
	}
	room := uint64(max(int64(len(mapped.Bytes))-header.DataOffset(), 0))
	var end uint64
	for _, info := range header.TensorInfos { // They are in the order of their offsets.
		size := uint64(info.NumBytes())
		if info.Offset > room || size > room-info.Offset {
			return nil, fmt.Errorf("%s ends before its tensor %.80q does, so it is cut short or damaged; %s",
				path, info.Name, remedy)
		}
		if info.Offset < end || (uint64(header.DataOffset())+info.Offset)%8 != 0 {
			return nil, fmt.Errorf("the tensor %.80q is out of place in %s; %s", info.Name, path, remedy)
		}
		end = info.Offset + size
	}
	return &ggufFile{header, mapped}, nil
}

// Shape has the rows first, where GGUF has them last. It also refuses a type that can't be read.
func (f *ggufFile) Shape(name string) ([]int, error) {
	info, _ := f.GetTensorInfo(name)
	_, shape := info.GoMLXShape()
	if len(shape) < 1 || len(shape) > 3 {
		return nil, fmt.Errorf("tensor %q has no axes, or more than three; the file is damaged", name)
	}
	_, err := typeOf(info)
	return shape, err
}

var ggufFloats = map[gguf.TensorType]stored.Type{
	gguf.TensorTypeF32: stored.F32, gguf.TensorTypeF16: stored.F16, gguf.TensorTypeBF16: stored.BF16,
}

func typeOf(info gguf.TensorInfo) (stored.Type, error) {
	if blocks, ok := info.Type.ToGGMLQuantType(); ok && blocks != compute.GGMLQ8_K {
		return stored.InBlocks(blocks), nil
	}
	kind, known := ggufFloats[info.Type]
	if !known {
		return kind, fmt.Errorf("tensor %q is of the type %s, which is not supported; "+
			"use a file in Q8_0, Q4_0, a K type such as Q4_K_M, F16 or BF16", info.Name, info.Type)
	}
	return kind, nil
}

// Part returns a tensor where it lies in the file.
func (f *ggufFile) Part(name string) (stored.Part, error) {
	shape, err := f.Shape(name)
	if err != nil {
		return stored.Part{}, err
	}
	if f.mapped == nil { // Only a vector of rotary factors is read so early, and ones are valid there.
		return nn.Filled(1, min(vec.Size(shape), nn.MaxWidth)).Stored().Parts[0], nil
	}
	info, _ := f.GetTensorInfo(name)
	kind, _ := typeOf(info) // Shape has checked it.
	return f.mapped.Part(kind, f.DataOffset()+int64(info.Offset), shape[0], vec.Size(shape[1:]))
}
