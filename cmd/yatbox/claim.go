package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/outfile"
)

// claim reserves the file that the flag out names, if any, until the command ends.
// Call it before any work. It refuses what [outfile.Claim] and [session.spareInputs] refuse.
func (s *session) claim(out *string, replace bool, replaceable ...*string) error {
	if *out == "" {
		return nil
	}
	if err := s.spareInputs(*out, append(replaceable, out)...); err != nil {
		return err
	}
	return s.hold(outfile.Claim(*out, replace))
}

// claimFolder is [session.claim] for the named files of a folder.
func (s *session) claimFolder(out *string, replace bool, names ...string) error {
	for _, name := range names {
		if err := s.spareInputs(filepath.Join(*out, name), out); err != nil {
			return err
		}
	}
	return s.hold(outfile.ClaimFolder(*out, replace, names...))
}

func (s *session) hold(release func(), err error) error {
	if err == nil {
		s.releases = append(s.releases, release)
	}
	return err
}

// spareInputs refuses to write a file that the command also reads, by any name or link.
// So that none is forgotten, every flag or argument of type string or []string counts as
// an input, but for the exceptions. Text that is no path has the type [typed].
func (s *session) spareInputs(path string, except ...*string) error {
	out, err := os.Stat(path)
	if err != nil {
		return nil //nolint:nilerr // What does not exist is no input.
	}
	refuse := func(input string) error {
		return fmt.Errorf("%s is also an input (%s), which writing would destroy; choose another name", path, input)
	}
	if file, ok := s.stdin.(interface{ Stat() (os.FileInfo, error) }); ok {
		if in, err := file.Stat(); err == nil && in.Mode().IsRegular() && os.SameFile(in, out) {
			return refuse("standard input")
		}
	}
	for _, value := range s.values {
		var paths []string
		switch field := value.Target.Addr().Interface().(type) {
		case *string:
			if value.Enum == "" && !slices.Contains(except, field) {
				paths = []string{*field}
			}
		case *[]string:
			paths = *field
		}
		if value.Name == "corpus" {
			inFolders, _ := data.ListFiles(paths...) // Reading the corpus reports what is wrong with it.
			paths = slices.Concat(paths, inFolders)
		}
		for _, given := range paths {
			for _, file := range filesOf(given) {
				if in, err := os.Stat(file); err == nil && os.SameFile(in, out) {
					return refuse(value.ShortSummary())
				}
			}
		}
	}
	return nil
}

var partOfFolder = regexp.MustCompile(`^(config|cfg|vocab|tokenizer.*|.*_config|.*tokens.*|.*\.index)\.json$|^merges\.txt$|^(model|sae_weights).*\.safetensors$`)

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
