package hf

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/hf/hub"
)

// Download returns the folder of a model on the Hub, fetching what is not cached.
// The weights come last, so that a model is refused before they are fetched.
func Download(ctx context.Context, name string) (string, error) {
	dir, err := hub.Fetch(ctx, name, "config.json")
	if err != nil {
		return "", err
	}
	if _, _, err := readConfig(dir); err != nil {
		return "", err
	}
	pair := []string{"vocab.json", "merges.txt"}
	others := slices.DeleteFunc(slices.Clone(data.TokenizerFiles), func(file string) bool { return slices.Contains(pair, file) })
	for _, step := range []struct {
		files  []string
		unless string
	}{{others, ""}, {pair, "tokenizer.json"}, {[]string{weightsFile}, ""}, {[]string{indexFile}, weightsFile}} {
		if step.unless != "" && exists(dir, step.unless) {
			continue
		}
		if dir, err = hub.FetchOptional(ctx, name, step.files...); err != nil {
			return "", err
		}
	}
	files, err := shards(dir)
	if err != nil {
		return "", err
	}
	return hub.Fetch(ctx, name, files...)
}

func exists(dir, file string) bool {
	_, err := os.Stat(filepath.Join(dir, file))
	return err == nil
}
