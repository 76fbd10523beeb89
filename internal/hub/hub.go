// Package hub fetches files from Hugging Face into the cache that Python's
// huggingface_hub uses, and obeys the same environment variables.
package hub

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	hf "github.com/gomlx/go-huggingface/hub"
	"github.com/natefinch/atomic"
	"github.com/schollz/progressbar/v3"
)

// ValidName reports whether name has the form owner/model.
var ValidName = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`).MatchString

func home() string {
	user, _ := os.UserHomeDir()
	caches := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(user, ".cache"))
	return cmp.Or(os.Getenv("HF_HOME"), filepath.Join(caches, "huggingface"))
}

func cacheDir() string {
	return cmp.Or(os.Getenv("HF_HUB_CACHE"), os.Getenv("HUGGINGFACE_HUB_CACHE"), filepath.Join(home(), "hub"))
}

func token() string {
	saved, _ := os.ReadFile(cmp.Or(os.Getenv("HF_TOKEN_PATH"), filepath.Join(home(), "token")))
	return cmp.Or(os.Getenv("HF_TOKEN"), strings.TrimSpace(string(saved)))
}

func isSet(variable string) bool {
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(os.Getenv(variable)))
}

// Fetch returns the folder that holds the files of the named model's main
// branch. It uses the network only for files that are not cached.
func Fetch(ctx context.Context, name string, files ...string) (string, error) {
	dir := filepath.Join(cacheDir(), "models--"+strings.ReplaceAll(name, "/", "--"))
	ref := filepath.Join(dir, "refs", "main")
	commit, _ := os.ReadFile(ref)
	snapshot := filepath.Join(dir, "snapshots", string(commit))
	missing := slices.DeleteFunc(slices.Clone(files), func(file string) bool {
		_, err := os.Stat(filepath.Join(snapshot, file))
		return err == nil
	})
	if len(missing) == 0 {
		return snapshot, nil
	}
	repo := hf.New(name).WithCacheDir(cacheDir()).WithAuth(token()).WithProgressBar(false).WithRevision(cmp.Or(string(commit), "main"))
	snapshot, err := download(ctx, repo, filepath.Join(dir, "blobs"), missing)
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		return "", fmt.Errorf("%s is not a file or folder here, and can't be downloaded from Hugging Face (%s); check the name, or put config.json, tokenizer.json and model.safetensors in a folder and give that", name, cause)
	}
	if err := os.MkdirAll(filepath.Dir(ref), 0o755); err != nil {
		return "", err
	}
	return snapshot, atomic.WriteFile(ref, strings.NewReader(filepath.Base(snapshot)))
}

func download(ctx context.Context, repo *hf.Repo, blobs string, files []string) (snapshot string, err error) {
	if isSet("HF_HUB_OFFLINE") {
		return "", errors.New("HF_HUB_OFFLINE is set")
	}
	if !isSet("HF_HUB_DISABLE_PROGRESS_BARS") {
		defer showProgress(repo.ID, blobs)()
	}
	paths, err := repo.DownloadFilesCtx(ctx, files...)
	if err != nil {
		return "", err
	}
	for _, path := range paths {
		if err := verify(path); err != nil {
			return "", err
		}
	}
	return filepath.Dir(paths[0]), nil
}

// showProgress watches the folder grow, because the client can draw its own bar
// only on standard output, where results go.
func showProgress(name, dir string) (stop func()) {
	size := func() (total int64) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return total
	}
	before, done := size(), make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		bar := progressbar.DefaultBytes(-1, "downloading "+name)
		for {
			select {
			case <-time.After(200 * time.Millisecond):
				_ = bar.Set64(size() - before)
			case <-done:
				_ = bar.Exit()
				return
			}
		}
	})
	return func() { close(done); watching.Wait() }
}

// verify checks a file against the name of the blob that it links to, which is
// its SHA-256 or, for a small file, its git hash. A bad file leaves the cache.
func verify(path string) error {
	blob, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	content, err := os.Open(blob)
	if err != nil {
		return err
	}
	defer content.Close()
	info, err := content.Stat()
	if err != nil {
		return err
	}
	digest := sha256.New()
	if len(info.Name()) == 2*sha1.Size {
		digest = sha1.New()
		fmt.Fprintf(digest, "blob %d\x00", info.Size())
	}
	if _, err := io.Copy(digest, content); err != nil {
		return err
	}
	if len(info.Name()) == 2*digest.Size() && hex.EncodeToString(digest.Sum(nil)) != info.Name() {
		return errors.Join(fmt.Errorf("%s arrived corrupt", filepath.Base(path)), os.Remove(path), os.Remove(blob))
	}
	return nil
}
