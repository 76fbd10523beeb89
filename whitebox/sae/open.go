package sae

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/yatbox/yatbox/internal/hf/hub"
	"github.com/yatbox/yatbox/yat"
)

// Open returns the dictionaries that a name stands for: what [Load] reads, or a set of circuit-tracer's with a
// transcoder for each of the model's layers. The name is a folder, or else OWNER/NAME/FOLDER@REVISION on Hugging Face,
// where the last two parts may be left out. What its settings show not to fit the model is refused before its weights
// are fetched.
func Open(ctx context.Context, model *yat.Model, name string) ([]*SAE, error) {
	from := folderNamed(name)
	listing, err := from.find(ctx, setFile)
	if err != nil {
		return nil, err
	}
	if listing != "" {
		return from.openSet(ctx, model, listing)
	}
	c, err := from.config(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.fits(model); err != nil {
		return nil, err
	}
	s, err := from.load(ctx, c)
	if err != nil {
		return nil, err
	}
	return []*SAE{s}, nil
}

// Load reads a standard, TopK or JumpReLU SAE or transcoder from a folder that SAELens or sparsify saved, or from one
// of Gemma Scope's. A setting that would change the maths and is not implemented is refused by name.
func Load(dir string) (*SAE, error) {
	ctx, from := context.Background(), folder{dir: dir}
	c, err := from.config(ctx)
	if err != nil {
		return nil, err
	}
	return from.load(ctx, c)
}

// A folder is on this machine, or else in a repository on the Hub.
type folder struct {
	repository hub.Source
	dir        string
}

// folderNamed takes a name for one on the Hub only if it starts with no folder that is here.
func folderNamed(name string) folder {
	first, _, _ := strings.Cut(name, "/")
	if _, err := os.Stat(first); err != nil {
		name, revision, _ := strings.Cut(strings.TrimPrefix(name, "hf://"), "@")
		if remote, ok := onHub(name, revision); ok {
			return remote
		}
	}
	return folder{dir: name}
}

// onHub splits OWNER/NAME/PATH, and reports whether the name has that form.
func onHub(name, revision string) (folder, bool) {
	owner, rest, _ := strings.Cut(name, "/")
	repository, dir, _ := strings.Cut(rest, "/")
	from := hub.Source{Name: owner + "/" + repository, Revision: revision}
	return folder{from, dir}, hub.ValidName(from.Name)
}

func (f folder) isLocal() bool { return f.repository.Name == "" }

func (f folder) String() string { return path.Join(f.repository.Name, filepath.ToSlash(f.dir)) }

// fullName has all the folders above this one, which say what one of Gemma Scope's dictionaries reads.
func (f folder) fullName() string {
	if whole, err := filepath.Abs(f.dir); f.isLocal() && err == nil {
		return filepath.ToSlash(whole)
	}
	return f.String()
}

// find returns the path here of one of the folder's files, which it may fetch. That is empty if there is no such file.
func (f folder) find(ctx context.Context, file string) (string, error) {
	found := filepath.Join(f.dir, file)
	if !f.isLocal() {
		snapshot, err := hub.FetchOptional(ctx, f.repository, path.Join(f.dir, file))
		if err != nil {
			return "", err
		}
		found = filepath.Join(snapshot, found)
	}
	if _, err := os.Stat(found); err != nil {
		return "", nil //nolint:nilerr // Whatever is wrong with the path, the file is not there.
	}
	return found, nil
}

// config finds out whose folder it is, and reads its settings.
func (f folder) config(ctx context.Context) (config, error) {
	settings, err := f.find(ctx, ConfigFile)
	if err != nil {
		return config{}, err
	}
	if settings != "" {
		return readConfig(settings)
	}
	c, found, err := f.gemmaScope(ctx)
	if err == nil && !found {
		err = fmt.Errorf("there is no %s or %s in %s; give the folder of one SAE, or of a set of transcoders. "+
			"Gemma Scope's need their paths, as in google/gemma-scope-2b-pt-res/layer_20/width_16k/average_l0_71",
			ConfigFile, setFile, f)
	}
	return c, err
}

// load reads the weights that some settings describe.
func (f folder) load(ctx context.Context, c config) (*SAE, error) {
	file, err := f.find(ctx, c.file)
	if err != nil {
		return nil, err
	}
	if file == "" {
		return nil, fmt.Errorf("there is no %s in %s", c.file, f)
	}
	all, err := readTensors(file, c.published)
	if err != nil {
		return nil, err
	}
	if c.published {
		c.describe(all)
	}
	memory, err := c.read(all)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	c.Memory = c.folded(memory)
	return &c.SAE, nil
}
