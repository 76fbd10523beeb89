package textfile

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// List lists the files that paths name, each once, however many paths or links lead to it.
// A path is a file, a folder, or a pattern such as "src/*.go", where ** stands for folders of any depth.
// A folder's files come in the order of their names, less any that are hidden or empty, models and their curves.
func List(paths ...string) (files []string, err error) {
	bySize := map[int64][]fs.FileInfo{}
	for _, path := range paths {
		found, err := expand(path)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("there is no text file in %s; give a text file, or a folder of them", path)
		}
		for _, file := range found {
			info, err := os.Stat(file)
			if err != nil {
				return nil, err
			}
			alike := bySize[info.Size()]
			if !slices.ContainsFunc(alike, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
				files = append(files, file)
				bySize[info.Size()] = append(alike, info)
			}
		}
	}
	return files, nil
}

var madeByTraining = regexp.MustCompile(`\.safetensors|\.loss\.(csv|png)$`)

// expand returns the files that one path names.
func expand(given string) (files []string, err error) {
	folder, pattern := doublestar.SplitPattern(filepath.ToSlash(given))
	if info, err := os.Stat(given); err == nil && info.IsDir() {
		folder = given
		pattern = "**"
	} else if err == nil || !strings.ContainsAny(pattern, "*?[{") {
		return []string{given}, err
	}
	names, err := doublestar.Glob(acyclic{os.DirFS(folder)}, pattern,
		doublestar.WithNoHidden(), doublestar.WithFilesOnly(), doublestar.WithFailOnIOErrors())
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", given, err)
	}
	slices.SortFunc(names, func(a, b string) int {
		return slices.Compare(strings.Split(a, "/"), strings.Split(b, "/"))
	})
	for _, name := range names {
		file := filepath.Join(folder, name)
		info, err := os.Stat(file)
		if err != nil {
			return nil, err
		}
		if info.Mode().IsRegular() && info.Size() > 0 && !madeByTraining.MatchString(path.Base(name)) {
			files = append(files, file)
		}
	}
	return files, nil
}

// acyclic is a file system in which a link back to an enclosing folder is empty, so that a walk ends.
type acyclic struct{ fs.FS }

func (a acyclic) Stat(name string) (fs.FileInfo, error) { return fs.Stat(a.FS, name) }

func (a acyclic) ReadDir(name string) ([]fs.DirEntry, error) {
	folder, _ := a.Stat(name) // ReadDir reports its error.
	for above := name; above != "."; {
		above = path.Dir(above)
		if outer, _ := a.Stat(above); os.SameFile(folder, outer) {
			return nil, nil
		}
	}
	return fs.ReadDir(a.FS, name)
}
