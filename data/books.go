package data

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/yatbox/yatbox/data/textfile"
)

// The addresses name a commit, so that their content can't change.
const (
	gitHub        = "https://raw.githubusercontent.com/"
	charRNNFolder = gitHub + "karpathy/char-rnn/6f9487a6fe5b420b7ca9afb0d7c078e37c1d1b4e/data/"
	postFolder    = gitHub + "mlnomadpy/blog/cdde8b1e20397f54bccc71bee27d669c8d3d95bf/public/mlp-representer/"
)

var (
	tinyShakespeare = published{
		name:   "tinyshakespeare.txt",
		url:    charRNNFolder + "tinyshakespeare/input.txt",
		sha256: "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed",
		size:   1115394,
	}
	postWeights = published{
		name:   "post/weights.bin",
		url:    postFolder + "weights.bin",
		sha256: "c6be01a9e9a1a3b86f2eecd5cc4628c513cf2b0017c938dd139c5b46504c464c",
		size:   1718272,
	}
	postModel = published{
		name:   "post/model.json",
		url:    postFolder + "model.json",
		sha256: "9df4c0395c39fb4ff6012f0706b096d8e453506f66de5b6cf5250aa6ff6aa8d4",
		size:   8966,
	}
)

// Shakespeare returns Andrej Karpathy's tinyshakespeare. It is taken from the
// folder $YATBOX_REFERENCE or from [CacheDir], and downloaded if neither has it.
func Shakespeare(ctx context.Context) (string, error) {
	path, err := tinyShakespeare.fetch(ctx)
	if err != nil {
		return "", err
	}
	return textfile.Read(path)
}

// PostExport returns the path of the model.json published with Taha Bouhsine's
// post, with weights.bin beside it. Both are found as [Shakespeare] is.
func PostExport(ctx context.Context) (string, error) {
	if _, err := postWeights.fetch(ctx); err != nil {
		return "", err
	}
	return postModel.fetch(ctx)
}

// Opticks returns Newton's Opticks, which ships with every Go installation.
func Opticks(ctx context.Context) (string, error) {
	return GoFile(ctx, "testdata/Isaac.Newton-Opticks.txt")
}

// GoFile returns a file from the src folder of the installed Go.
func GoFile(ctx context.Context, name string) (string, error) {
	root, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
	if err != nil {
		return "", fmt.Errorf("finding Go's own files: %w", err)
	}
	return textfile.Read(filepath.Join(strings.TrimSpace(string(root)), "src", filepath.FromSlash(name)))
}
