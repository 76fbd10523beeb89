package data

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// ReadFiles joins the texts of [ListFiles], each read as by [ReadFile] and started on a line of its own.
func ReadFiles(paths ...string) (string, error) {
	files, err := ListFiles(paths...)
	if err != nil {
		return "", err
	}
	var size int64
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			size += info.Size()
		}
	}
	if size > MaxTextBytes {
		return "", fmt.Errorf("%s: %w", strings.Join(paths, ", "), errTooLarge)
	}
	var all strings.Builder
	all.Grow(int(size) + len(files))
	for _, file := range files {
		text, err := ReadFile(file)
		if err != nil && len(files) > 1 {
			return "", fmt.Errorf("%w, or leave it out with a pattern such as '%s'", err, likelyPattern(paths[0], files))
		} else if err != nil {
			return "", err
		}
		if all.Len() > 0 && !strings.HasSuffix(all.String(), "\n") {
			all.WriteByte('\n')
		}
		all.WriteString(text)
	}
	return all.String(), nil
}

// likelyPattern picks out the commonest kind of file in a folder.
func likelyPattern(folder string, files []string) string {
	counts, commonest := map[string]int{}, ".txt"
	for _, file := range files {
		if kind := filepath.Ext(file); kind != "" {
			if counts[kind]++; counts[kind] > counts[commonest] {
				commonest = kind
			}
		}
	}
	if info, err := os.Stat(folder); err != nil || !info.IsDir() {
		folder = "folder"
	}
	return filepath.Join(folder, "**", "*"+commonest)
}

// ListFiles lists the files that paths name. A path is a file, a folder, a pattern
// such as "src/*.go", or one such as "src/**/*.go" that looks in folders at any depth.
// A folder's files come in the order of their names, less any that are hidden or empty, and models.
func ListFiles(paths ...string) (files []string, err error) {
	for _, path := range paths {
		found, err := expand(path)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("there is no text file in %s; give a text file, or a folder of them", path)
		}
		files = append(files, found...)
	}
	return files, nil
}

func expand(path string) ([]string, error) {
	info, err := os.Stat(path)
	folder, pattern := filepath.Dir(path), filepath.Base(path)
	switch {
	case err == nil && info.IsDir():
		return filesIn(path, "*", true)
	case err == nil:
		return []string{path}, nil
	case filepath.Base(folder) == "**":
		return filesIn(filepath.Dir(folder), pattern, true)
	case strings.ContainsAny(pattern, "*?["):
		return filesIn(folder, pattern, false)
	}
	return nil, err
}

func filesIn(folder, pattern string, deep bool) (files []string, err error) {
	if _, err := os.Stat(folder); err != nil {
		return nil, err
	}
	err = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		hidden := strings.HasPrefix(entry.Name(), ".")
		if entry.IsDir() && (hidden || !deep) {
			return fs.SkipDir
		}
		matches, err := filepath.Match(pattern, entry.Name())
		if !matches || hidden || strings.Contains(entry.Name(), ".safetensors") {
			return err
		}
		path := filepath.Join(folder, name)
		info, err := os.Stat(path) // It follows a link.
		if err == nil && info.Mode().IsRegular() && info.Size() > 0 {
			files = append(files, path)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", folder, err)
	}
	return files, nil
}
