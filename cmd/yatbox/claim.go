package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/alecthomas/kong"
	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/internal/hf"
	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/internal/verbs"
)

// claim reserves the files that the command's outputs name until it ends. Call it before any work.
// It refuses what [outfile.Claim] and [session.spareInputs] refuse.
// The model's flags are nil for a command that opens none.
func (s *session) claim(force bool, request any, model *modelFlags) error {
	for _, value := range s.values {
		out, ok := value.Target.Interface().(verbs.Output)
		if !ok || out == "" && !value.Required {
			continue
		}
		if out == "" {
			return fmt.Errorf("--%s needs the name of a file", value.Name)
		}
		replaceable, err := model.savedTo(string(out), value)
		if err != nil {
			return err
		}
		var inFolder []string
		if value.Name == "out" {
			inFolder = verbs.FolderFiles(request)
		}
		release, err := s.claimPath(string(out), force, replaceable, inFolder)
		if err != nil {
			return err
		}
		s.releases = append(s.releases, release)
	}
	return nil
}

// savedTo notes whether an output's flag saves the whole model. If so it returns the model's own path, which is
// the one input that the output may replace.
func (f *modelFlags) savedTo(path string, flag *kong.Value) (replaceable verbs.Path, err error) {
	kinds := flag.Tag.Get("replaces")
	isPatch := filepath.Ext(path) == ".patch"
	remedy := fmt.Sprintf("give --%s a name such as model.safetensors", flag.Name)
	switch {
	case kinds == "":
		return "", nil
	case kinds == "model" && isPatch:
		return "", errors.New("this command saves a whole model, and no patch; " + remedy)
	case hf.IsGGUF(path):
		return "", errors.New("a model is not saved as GGUF, which only export writes; " + remedy)
	case isPatch:
		return "", nil
	}
	f.saved = true
	f.replaced = sameFile(path, string(f.Model))
	return f.Model, nil
}

// claimPath claims a file or, if it is given the names of their files, a folder.
func (s *session) claimPath(path string, force bool, replaceable verbs.Path, names []string) (func(), error) {
	err := s.spareInputs(path, replaceable)
	for _, name := range names {
		err = cmp.Or(err, s.spareInputs(filepath.Join(path, name), ""))
	}
	switch {
	case err != nil:
		return nil, err
	case len(names) > 0:
		return outfile.ClaimFolder(path, force, names...)
	}
	return outfile.Claim(path, force)
}

func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	second, _ := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}

// spareInputs refuses to write a file that the command also reads, by any name or link, unless that is its model.
func (s *session) spareInputs(path string, model verbs.Path) error {
	out, err := os.Stat(path)
	if err != nil {
		return nil //nolint:nilerr // What does not exist is no input.
	}
	refuse := func(input string) error {
		return fmt.Errorf("%s is also an input (%s), which writing would destroy; choose another name", path, input)
	}
	if file, ok := s.front.Stdin.(interface{ Stat() (os.FileInfo, error) }); ok {
		if in, err := file.Stat(); err == nil && in.Mode().IsRegular() && os.SameFile(in, out) {
			return refuse("standard input")
		}
	}
	isOutput := func(file string) bool { return sameFile(path, file) }
	if slices.ContainsFunc(s.messageFiles, isOutput) {
		return refuse("--messages")
	}
	for _, value := range s.values {
		if value.Name == "model" && isOutput(string(model)) {
			continue
		}
		for _, input := range pathsIn(value) {
			if slices.ContainsFunc(filesOf(input), isOutput) {
				return refuse(value.ShortSummary())
			}
		}
	}
	return nil
}

// pathsIn returns the paths that a flag or an argument has the command read.
func pathsIn(value *kong.Value) (paths []string) {
	switch given := value.Target.Interface().(type) {
	case verbs.Path:
		paths = []string{string(given)}
	case []verbs.Path:
		paths = verbs.Strings(given)
	case []verbs.Steering:
		for _, steering := range given {
			paths = append(paths, steering.Name)
		}
	case []verbs.Removal:
		for _, removal := range given {
			paths = append(paths, removal.Name)
		}
	}
	if value.Tag.Has("corpus") {
		listed, _ := textfile.List(paths...) // Reading the corpus reports what is wrong with it.
		paths = append(paths, listed...)
	}
	return paths
}

// partOfFolder matches the files that are read from the folder of a model, an adapter, an SAE or a refit.
var partOfFolder = regexp.MustCompile(`^(config|cfg|refit|vocab|tokenizer.*|.*_config|.*tokens.*|.*\.index)\.json$|` +
	`^merges\.txt$|^chat_template\.jinja$|^config\.yaml$|^params\.npz$|` +
	`^(model|adapter_model|refit|sae|sae_weights|params|layer_).*\.safetensors$`)

// filesOf lists the files that are read when path is given: itself, and the parts of a model or an SAE.
func filesOf(path string) []string {
	files := []string{path}
	if filepath.Base(path) == "model.json" {
		files = append(files, filepath.Join(filepath.Dir(path), "weights.bin"))
	}
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		if partOfFolder.MatchString(entry.Name()) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	return files
}
