package hf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/internal/stored"
	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/yat/nn"
)

const configFile, weightsFile, indexFile = "config.json", "model.safetensors", "model.safetensors.index.json"

// shards lists the files of a folder's weights.
func shards(dir string) ([]string, error) {
	if exists(dir, weightsFile) {
		return []string{weightsFile}, nil
	}
	var index struct {
		Files map[string]string `json:"weight_map"`
	}
	if err := textfile.ReadJSON(filepath.Join(dir, indexFile), &index); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no %s, and weights in a pickle such as pytorch_model.bin can't be read; load the model in transformers and call save_pretrained", weightsFile)
	} else if err != nil {
		return nil, err
	}
	files := slices.Compact(slices.Sorted(maps.Values(index.Files)))
	if i := slices.IndexFunc(files, func(file string) bool { return !filepath.IsLocal(file) }); i >= 0 {
		return nil, fmt.Errorf("%s names the file %q, which is outside the model's folder", indexFile, files[i])
	}
	return files, nil
}

// A checkpoint finds a tensor by its name, less the architecture's base.
type checkpoint map[string]entry

type entry struct {
	file tensorFile
	name string
}

// A tensorFile is mapped, and in safetensors or GGUF.
type tensorFile interface {
	Shape(name string) ([]int, error)
	Part(name string) (stored.Part, error)
}

func (c checkpoint) has(name string) bool { return c[name].file != nil }

// local is a tensor's name without what torch.compile and the architecture put before it.
func (a architecture) local(name string) string {
	return strings.TrimPrefix(strings.ReplaceAll(name, "_orig_mod.", ""), a.base)
}

func (c checkpoint) shape(name string) ([]int, error) {
	if !c.has(name) {
		return nil, fmt.Errorf("tensor %q is missing; the checkpoint must be a whole causal language model", name)
	}
	return c[name].file.Shape(c[name].name)
}

// read returns the weights in a folder, with any adapter merged in.
func (a architecture) read(ctx context.Context, dir string, config nn.Config, adapter *lora) (*nn.Weights, error) {
	files, err := shards(dir)
	if err != nil {
		return nil, err
	}
	c := checkpoint{}
	for _, file := range files {
		reader, err := tensorfile.Map(filepath.Join(dir, file))
		if err != nil {
			return nil, err
		}
		for _, name := range reader.Names() {
			c[a.local(name)] = entry{reader, name}
		}
	}
	// As in transformers, a tied model may store either table, and is not tied if it stores two that differ.
	tensors, tied := a.tensors(config), config.Tied
	in, out := tensors["tokens"].names[0], tensors["unembedding"].names[0]
	added := adapter.tensors(a)
	for name, tensor := range added {
		if own, trained := strings.CutSuffix(name, ".base_layer.weight"); trained { // A tied table shares this change.
			c[own+".weight"] = tensor
			delete(added, name)
		}
	}
	if tied {
		c[in], c[out] = cmp.Or(c[in], c[out]), cmp.Or(c[out], c[in])
	}
	for name, tensor := range added {
		c[strings.Replace(name, ".base_layer.", ".", 1)] = tensor
	}
	if config.Tied = tied && c[in] == c[out] && !c.adapts(in) && !c.adapts(out); config.Tied {
		delete(c, out)
	}
	weights := nn.Blank(config)
	if err := a.fill(ctx, c, adapter, tensors, weights.Fields(config.Vocabulary)); err != nil {
		return nil, err
	}
	weights.Config.Tied = config.Tied || tied && weights.Tokens.Equal(weights.Unembedding)
	return weights, nil
}

// buffers are what older versions of transformers saved beside the weights.
var buffers = regexp.MustCompile(`\.(attn|attention)\.(masked_)?bias$|\.inv_freq$`)

// fill checks that the checkpoint has exactly the fields' tensors, and then reads them.
func (a architecture) fill(ctx context.Context, c checkpoint, adapter *lora, tensors map[string]source, fields []nn.Field) error {
	sources, unused := make([]source, len(fields)), maps.Clone(c)
	for i, field := range fields {
		sources[i] = tensors[field.Local]
		sources[i].names = slices.Clone(sources[i].names)
		for j := range sources[i].names {
			if field.Layer >= 0 {
				sources[i].names[j] = fmt.Sprintf(a.layer, field.Layer) + sources[i].names[j]
			}
			for _, name := range append(loraNames(sources[i].names[j]), sources[i].names[j]) {
				delete(unused, name)
			}
		}
		if err := sources[i].fits(c, field.Shape); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		if !buffers.MatchString(name) {
			return fmt.Errorf("tensor %q has no place in the model that the settings describe; the two don't belong together", unused[name].name)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, field := range fields {
		group.Go(func() (err error) {
			if err = ctx.Err(); err == nil {
				*field.Tensor, err = sources[i].read(c, field.Shape)
			}
			if err == nil && adapter != nil {
				*field.Tensor, err = adapter.merged(*field.Tensor, sources[i], c)
			}
			return err
		})
	}
	return group.Wait()
}
