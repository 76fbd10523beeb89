package hf

import (
	"context"
	"os"
	"path/filepath"

	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/hf/hub"
)

// download returns the folder of a model on the Hub.
// The weights come last, so that a model is refused before they are fetched.
func download(ctx context.Context, from hub.Source) (string, error) {
	dir, err := hub.Fetch(ctx, from, configFile)
	if err != nil {
		return "", err
	}
	if _, _, err := readConfig(dir); err != nil {
		return "", err
	}
	commit := hub.Source{Name: from.Name, Revision: filepath.Base(dir)} // The branch may move meanwhile.
	fetchUnless := func(needless bool, files ...string) {
		if err == nil && !needless {
			dir, err = hub.FetchOptional(ctx, commit, files...)
		}
	}
	for _, file := range tokenizers.Files {
		fetchUnless(exists(dir, "tokenizer.json") && (file == "vocab.json" || file == "merges.txt"), file)
	}
	if err == nil && !exists(dir, weightsFile) && !exists(dir, indexFile) {
		_, err = tokenizers.Load(dir)
	}
	fetchUnless(false, weightsFile)
	fetchUnless(exists(dir, weightsFile), indexFile)
	if err != nil {
		return "", err
	}
	files, err := shards(dir)
	if err != nil {
		return "", err
	}
	return hub.Fetch(ctx, commit, append(files, configFile)...)
}

// downloadGGUF opens a repository's file of some quantization.
func downloadGGUF(ctx context.Context, from hub.Source, quant string) (Model, error) {
	file, err := hub.FindGGUF(ctx, from, quant)
	if err != nil {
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
