package hub

import (
	"cmp"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/yatbox/yatbox/internal/outfile"
)

// A repo is one model's folder in the cache:
//
//	refs/main               the commit
//	blobs/ETAG              a file's content
//	snapshots/COMMIT/FILE   a link to its blob
//	.no_exist/COMMIT/FILE   empty, for a file that the model lacks
type repo struct{ name, dir, commit string }

// cachedRepo uses the folder of the name as given, as Python does, unless the model
// is already cached under its other name only.
func cachedRepo(name string) *repo {
	full := cmp.Or(fullNames[name], name)
	open := func(name string) *repo {
		dir := filepath.Join(cacheDir(), "models--"+strings.ReplaceAll(name, "/", "--"))
		commit, _ := os.ReadFile(filepath.Join(dir, "refs", "main"))
		return &repo{full, dir, checksum.FindString(strings.TrimSpace(string(commit)))}
	}
	own := open(name)
	if short := filepath.Base(full); fullNames[short] == full && !own.hasWeights() {
		for _, other := range []*repo{open(short), open(full)} {
			if other.hasWeights() {
				return other
			}
		}
	}
	return own
}

func (r *repo) snapshot() string { return filepath.Join(r.dir, "snapshots", r.commit) }

func (r *repo) blob(etag string) string { return filepath.Join(r.dir, "blobs", etag) }

func (r *repo) lock(etag string) string {
	return filepath.Join(filepath.Dir(r.dir), ".locks", filepath.Base(r.dir), etag+".lock")
}

func (r *repo) has(folder, file string) bool {
	_, err := os.Stat(filepath.Join(r.dir, folder, r.commit, file))
	return r.commit != "" && err == nil
}

func (r *repo) hasWeights() bool {
	weights, _ := fs.Glob(os.DirFS(r.snapshot()), "*.safetensors")
	return len(weights) > 0
}

// pin records the commit that the first answer names, for all later files.
func (r *repo) pin(answer http.Header) error {
	if r.commit != "" {
		return nil
	}
	commit := checksum.FindString(answer.Get("X-Repo-Commit"))
	if commit == "" {
		return errNotAHub
	}
	r.commit = commit
	return write(filepath.Join(r.dir, "refs", "main"), commit)
}

// noteAbsent only saves a later request, so a cache that is read-only does without.
func (r *repo) noteAbsent(file string) {
	_ = write(filepath.Join(r.dir, ".no_exist", r.commit, file), "")
}

func write(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return outfile.Write(path, strings.NewReader(content))
}

func (r *repo) link(file, etag string) error {
	path := filepath.Join(r.snapshot(), file)
	blob, err := filepath.Rel(filepath.Dir(path), r.blob(etag))
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o777)); err != nil {
		return err
	}
	if os.Symlink(blob, path) == nil || r.has("snapshots", file) {
		return nil
	}
	return os.Rename(r.blob(etag), path) // Windows allows links only to developers.
}
