package hf

import (
	"context"
	"os"
	"path/filepath"

	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/hf/hub"
)

// locate returns a source's folder, which it downloads if it is not one already.
func locate(ctx context.Context, from hub.Source) (string, error) {
	if info, err := os.Stat(from.Name); err == nil && info.IsDir() {
		return from.Name, nil
	}
	dir, err := hub.FetchOptional(ctx, from, configFile, adapterConfigFile)
	if err != nil {
		return "", err
	}
	if exists(dir, adapterConfigFile) {
		dir, err = hub.Fetch(ctx, from, adapterFile)
		if err != nil {
			return "", err
		}
		if !exists(dir, configFile) {
			return dir, downloadTokenizer(ctx, pinned(from, dir), dir)
		}
	}
	return downloadModel(ctx, from)
}

// pinned returns the source at the commit that its folder is named after, since a branch may move during a download.
func pinned(from hub.Source, dir string) hub.Source {
	return hub.Source{Name: from.Name, Revision: filepath.Base(dir)}
}

// downloadModel returns the folder of a model on the Hub.
// The weights come last, so that a model is refused before they are fetched.
func downloadModel(ctx context.Context, from hub.Source) (string, error) {
	dir, err := hub.Fetch(ctx, from, configFile)
	if err != nil {
		return "", err
	}
	f, config, err := readConfig(dir)
	if err != nil {
		return "", err
	}
	from = pinned(from, dir)
	if err := downloadTokenizer(ctx, from, dir); err != nil {
		return "", err
	}
	if !exists(dir, weightsFile) && !exists(dir, indexFile) {
		if _, err := tokenizers.Load(dir); err != nil {
			return "", err
		}
	}
	if !exists(dir, indexFile) {
		if err := f.preflight(ctx, from, config, []string{weightsFile}); err != nil {
			return "", err
		}
	}
	dir, err = hub.FetchOptional(ctx, from, weightsFile)
	if err == nil && !exists(dir, weightsFile) {
		dir, err = hub.FetchOptional(ctx, from, indexFile)
	}
	if err != nil {
		return "", err
	}
	files, err := shards(dir)
	if err == nil {
		err = f.preflight(ctx, from, config, files)
	}
	if err != nil {
		return "", err
	}
	return hub.Fetch(ctx, from, append(files, configFile)...)
}

// downloadTokenizer fetches the tokenizer's files that a repository has, into its folder.
func downloadTokenizer(ctx context.Context, from hub.Source, dir string) error {
	for _, file := range tokenizers.Files {
		if (file == "vocab.json" || file == "merges.txt") && exists(dir, "tokenizer.json") {
			continue
		}
		if _, err := hub.FetchOptional(ctx, from, file); err != nil {
			return err
		}
	}
	return nil
}

// downloadGGUF opens a repository's file of some quantization.
func downloadGGUF(ctx context.Context, from hub.Source, quant string) (Model, error) {
	file, err := hub.FindGGUF(ctx, from, quant)
	if err != nil {
		return Model{}, err
	}
	if err := preflightGGUF(ctx, from, ggufSplits(file)); err != nil {
		return Model{}, err
	}
	dir, err := hub.Fetch(ctx, from, ggufSplits(file)...)
	if err != nil {
		return Model{}, err
	}
	return openGGUF(ctx, filepath.Join(dir, file))
}

func exists(dir, file string) bool {
	_, err := os.Stat(filepath.Join(dir, file))
	return err == nil
}

// OpenTokenizer reads the tokenizer of a model on the Hub, and fetches none of its weights.
func OpenTokenizer(ctx context.Context, name string) (tokenizers.Tokenizer, error) {
	from := hub.Source{Name: name}
	dir, err := hub.FetchOptional(ctx, from, "tokenizer.json")
	if err == nil {
		err = downloadTokenizer(ctx, pinned(from, dir), dir)
	}
	if err != nil {
		return nil, err
	}
	return tokenizers.Load(dir)
}
