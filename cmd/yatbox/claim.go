package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/internal/hf"
	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/internal/verbs"
)

// claim reserves the files that the command's outputs name until it ends. Call it before any work.
// It refuses what [outfile.Claim] and [session.spareInputs] refuse.
func (s *session) claim(force bool, model *modelFlags) error {
	for _, value := range s.values {
		out, ok := value.Target.Interface().(verbs.Output)
		if !ok || out == "" && !value.Required {
			continue
		} else if out == "" {
			return fmt.Errorf("--%s needs the name of a file", value.Name)
		}
		path, names := string(out), strings.FieldsFunc(value.Tag.Get("folder"), func(r rune) bool { return r == ',' })
		var replaceable verbs.Path
		if kinds := value.Tag.Get("replaces"); kinds == "model" && filepath.Ext(path) == ".patch" {
			return fmt.Errorf("this command saves a whole model, and no patch; give --%s a name such as model.safetensors", value.Name)
		} else if kinds != "" && hf.IsGGUF(path) {
			return fmt.Errorf("a model is not saved as GGUF; give --%s a name such as model.safetensors", value.Name)
		} else if kinds != "" && filepath.Ext(path) != ".patch" {
			replaceable, model.saved, model.replaced = model.Model, true, sameFile(path, string(model.Model))
		}
		err := s.spareInputs(path, replaceable)
		for _, name := range names {
			err = cmp.Or(err, s.spareInputs(filepath.Join(path, name), ""))
		}
		var release func()
		if err == nil && len(names) > 0 {
			release, err = outfile.ClaimFolder(path, force, names...)
		} else if err == nil {
			release, err = outfile.Claim(path, force)
		}
		if err != nil {
			return err
		}
		s.releases = append(s.releases, release)
	}
	return nil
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
	if sameFile(path, s.messages) {
		return refuse("--messages")
	}
	for _, value := range s.values {
		given, _ := value.Target.Interface().([]verbs.Path)
		if one, ok := value.Target.Interface().(verbs.Path); ok && (value.Name != "model" || !sameFile(path, string(model))) {
			given = []verbs.Path{one}
		}
		paths := verbs.Strings(given)
		steerings, _ := value.Target.Interface().([]verbs.Steering)
		for _, steering := range steerings {
			paths = append(paths, steering.Name)
		}
		if slices.Contains([]string{"corpus", "file", "covariance"}, value.Name) {
			inFolders, _ := textfile.List(paths...) // Reading the corpus reports what is wrong with it.
			paths = append(paths, inFolders...)
		}
		for _, input := range paths {
			if slices.ContainsFunc(filesOf(input), func(file string) bool { return sameFile(path, file) }) {
				return refuse(value.ShortSummary())
			}
		}
	}
	return nil
}

var partOfFolder = regexp.MustCompile(`^(config|cfg|refit|vocab|tokenizer.*|.*_config|.*tokens.*|.*\.index)\.json$|^merges\.txt$|^(model|adapter_model|refit|sae|sae_weights).*\.safetensors$`)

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
