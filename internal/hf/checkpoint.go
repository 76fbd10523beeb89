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

const (
	configFile  = "config.json"
	weightsFile = "model.safetensors"
	indexFile   = "model.safetensors.index.json"
)

// shards lists the files of a folder's weights.
func shards(dir string) ([]string, error) {
	if exists(dir, weightsFile) {
		return []string{weightsFile}, nil
	}
	var index struct {
		Files map[string]string `json:"weight_map"`
	}
	err := textfile.ReadJSON(filepath.Join(dir, indexFile), &index)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no %s, and weights in a pickle such as pytorch_model.bin can't be read; "+
			"load the model in transformers and call save_pretrained", weightsFile)
	}
	if err != nil {
		return nil, err
	}
	files := slices.Compact(slices.Sorted(maps.Values(index.Files)))
	if i := slices.IndexFunc(files, func(file string) bool { return !filepath.IsLocal(file) }); i >= 0 {
		return nil, fmt.Errorf("%s names the file %q, which is outside the model's folder", indexFile, files[i])
	}
	return files, nil
}

// A checkpoint finds a model's tensors by their [family.local] names.
type checkpoint map[string]entry

// An entry is a tensor, under the name that it has in its file.
type entry struct {
	file tensorFile
	name string
}

// whole reads the tensor as it is stored.
func (e entry) whole() (*nn.Tensor, error) {
	shape, err := e.file.Shape(e.name)
	if err != nil {
		return nil, err
	}
	if len(shape) == 0 {
		return nil, fmt.Errorf("tensor %q is a single number; the file is damaged", e.name)
	}
	return plain(e.name).read(checkpoint{e.name: e}, shape)
}

// rows returns the tensor as rows of a width.
func (e entry) rows(width int) (stored.Part, error) {
	part, err := e.file.Part(e.name)
	if err != nil {
		return part, err
	}
	if numbers, _ := part.Type.Block(); width%numbers != 0 {
		return part, fmt.Errorf("the rows of tensor %q are not whole blocks; the file is damaged", e.name)
	}
	part.Rows = len(part.Bytes) / part.Type.Size(width)
	return part, nil
}

// A tensorFile is a mapped file in safetensors or GGUF.
type tensorFile interface {
	Shape(name string) ([]int, error)
	Part(name string) (stored.Part, error)
}

func (c checkpoint) has(name string) bool { return c[name].file != nil }

// local is a tensor's name without what torch.compile, a model that reads images, and the family put before it.
func (f family) local(name string) string {
	return strings.TrimPrefix(wrappers.Replace(name), f.base)
}

var wrappers = strings.NewReplacer("_orig_mod.", "", "language_model.", "")

// besideText matches the local names of what a checkpoint may hold beside its text model: the parts that read images,
// and a head that guesses further tokens.
var besideText = regexp.MustCompile(`^(vision_tower|multi_modal_projector|visual|mtp)\.`)

// add lists the tensors of a file.
func (f family) add(c checkpoint, file *tensorfile.Reader) {
	for _, name := range file.Names() {
		if local := f.local(name); !besideText.MatchString(local) {
			c[local] = entry{file, name}
		}
	}
}

func (c checkpoint) shape(name string) ([]int, error) {
	if !c.has(name) {
		return nil, fmt.Errorf("tensor %q is missing; the checkpoint must be a whole causal language model", name)
	}
	return c[name].file.Shape(c[name].name)
}

// mapFolder maps the files of a folder's weights.
func (f family) mapFolder(dir string) (checkpoint, error) {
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
		f.add(c, reader)
	}
	return c, nil
}

// weights returns those in a folder, with any adapter merged in.
func (f family) weights(ctx context.Context, dir string, config nn.Config, adapter *lora) (*nn.Weights, error) {
	c, err := f.mapFolder(dir)
	if err != nil {
		return nil, err
	}
	weights, err := f.blank(c, config, adapter)
	if err != nil {
		return nil, err
	}
	if err := f.fill(ctx, c, adapter, f.tensors(config), weights); err != nil {
		return nil, err
	}
	weights.Config.Tied = weights.Config.Tied || config.Tied && weights.Tokens.Equal(weights.Unembedding)
	return weights, nil
}

// blank resolves tied token tables, adds any adapter's tensors to the checkpoint, and returns the empty weights
// that the checkpoint will fill.
func (f family) blank(c checkpoint, config nn.Config, adapter *lora) (_ *nn.Weights, err error) {
	tensors := f.tensors(config)
	in := tensors["tokens"].names[0]
	out := tensors["unembedding"].names[0]
	// As in transformers, a tied model may store either table, and is not tied if it stores two that differ.
	if config.Tied {
		c[in] = cmp.Or(c[in], c[out])
		c[out] = cmp.Or(c[out], c[in])
	}
	if adapter != nil {
		adapter.addTo(c, f, in, out, config.Tied && c.same(in, out))
		config.Vocabulary, err = adapter.resize(c, config.Vocabulary, in, out)
		if err != nil {
			return nil, err
		}
	}
	config.Tied = config.Tied && c[in] == c[out] && !c.adapts(in) && !c.adapts(out)
	if config.Tied {
		delete(c, out)
	}
	return nn.Blank(config), nil
}

// same reports whether two names stand for one tensor, or for equal ones.
func (c checkpoint) same(a, b string) bool {
	if c[a] == c[b] {
		return true
	}
	first, firstErr := c[a].whole()
	second, secondErr := c[b].whole()
	return firstErr == nil && secondErr == nil && first.Equal(second)
}

// match returns the source of each field of some blank weights, if the checkpoint has exactly those tensors.
// It looks only at their names, types and shapes.
func (f family) match(c checkpoint, tensors sources, w *nn.Weights) ([]source, error) {
	var matched []source
	for _, field := range w.Fields(w.Config.Vocabulary) {
		prefix := ""
		if field.Layer >= 0 {
			prefix = fmt.Sprintf(f.layer, field.Layer)
		}
		s := tensors.of(field, w.Config, prefix, c)
		if err := s.fits(c, field.Shape); err != nil {
			return nil, err
		}
		matched = append(matched, s)
	}
	return matched, c.checkAllUsed(matched)
}

// fill reads the tensors of some blank weights.
func (f family) fill(ctx context.Context, c checkpoint, adapter *lora, tensors sources, w *nn.Weights) error {
	sources, err := f.match(c, tensors, w)
	if err != nil {
		return err
	}
	fields := w.Fields(w.Config.Vocabulary)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, field := range fields {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			tensor, err := sources[i].read(c, field.Shape)
			if err == nil && adapter != nil {
				tensor, err = adapter.merged(tensor, sources[i], field.Role, c)
			}
			*field.Tensor = tensor
			return err
		})
	}
	return group.Wait()
}

// buffers are what older versions of transformers saved beside the weights.
var buffers = regexp.MustCompile(`\.(attn|attention)\.(masked_)?bias$|\.inv_freq$`)

// checkAllUsed refuses a tensor that no source reads, since the model would run without it and be wrong.
func (c checkpoint) checkAllUsed(sources []source) error {
	unused := maps.Clone(c)
	for _, s := range sources {
		for _, name := range s.names {
			delete(unused, name)
			for _, change := range changeNames(name) {
				delete(unused, change)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		if !buffers.MatchString(name) {
			return fmt.Errorf("tensor %q has no place in the model that the settings describe; "+
				"the two don't belong together", unused[name].name)
		}
	}
	return nil
}
