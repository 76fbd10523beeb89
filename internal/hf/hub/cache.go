package hub

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/yatbox/yatbox/internal/outfile"
)

// A repo is one revision in a model's folder of the cache:
//
//	refs/REVISION           the commit of a branch or a tag
//	blobs/ETAG              a file's content
//	snapshots/COMMIT/FILE   a link to its blob
//	.no_exist/COMMIT/FILE   empty, for a file that the model lacks
type repo struct{ name, revision, dir, commit string }

// cachedRepo uses the folder of the name as given, as Python does, unless the model
// is already cached under its other name only.
func cachedRepo(name, revision string) *repo {
	full := cmp.Or(fullNames[name], name)
	names := []string{name}
	if short := path.Base(full); fullNames[short] == full {
		names = append(names, short, full)
	}
	in := func(name string) *repo {
		dir := filepath.Join(cacheDir(), "models--"+strings.ReplaceAll(name, "/", "--"))
		return &repo{name: full, revision: revision, dir: dir, commit: checksum.FindString(revision)}
	}
	for _, name := range names {
		r := in(name)
		if ref, err := os.ReadFile(r.ref()); err == nil {
			r.commit = checksum.FindString(strings.TrimSpace(string(ref)))
		}
		if r.hasWeights() {
			return r
		}
	}
	return in(name) // A commit that gave no weights may have been mended since, so the Hub is asked again.
}

func (r *repo) ref() string { return filepath.Join(r.dir, "refs", r.revision) }

func (r *repo) snapshot() string { return filepath.Join(r.dir, "snapshots", r.commit) }

func (r *repo) blob(etag string) string { return filepath.Join(r.dir, "blobs", etag) }

func (r *repo) lock(etag string) string {
	return filepath.Join(filepath.Dir(r.dir), ".locks", filepath.Base(r.dir), etag+".lock")
}

func (r *repo) has(folder, file string) bool {
	_, err := os.Stat(filepath.Join(r.dir, folder, r.commit, file))
	return r.commit != "" && err == nil
}

// hasWeights also counts the settings of a set of transcoders, whose weights may be in another repository.
func (r *repo) hasWeights() bool {
	return len(r.cached("**/{*.safetensors,*.gguf,*.npz,config.yaml}")) > 0
}

// pin records the commit that the first answer names, and holds all later files to it.
func (r *repo) pin(answer http.Header) error {
	switch commit := checksum.FindString(answer.Get("X-Repo-Commit")); {
	case r.commit == "" && commit == "":
		return errNotAHub
	case r.commit == "":
		r.commit = commit
		return write(r.ref(), commit)
	case commit != "" && commit != r.commit:
		return fmt.Errorf("the server was asked for commit %s, and gave %s", r.commit, commit)
	}
	return nil
}

// noteAbsent records that the model lacks a file. That only saves a later request, so a failure does no harm.
func (r *repo) noteAbsent(file string) {
	_ = write(filepath.Join(r.dir, ".no_exist", r.commit, file), "")
}

func write(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return outfile.Write(path, strings.NewReader(content))
}

// link puts a blob into the snapshot, under a file's name.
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
