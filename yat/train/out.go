package train

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/yat"
)

// An output is where a run keeps its model. The zero value keeps nothing.
type output struct {
	path string
	// checkpoints is where checkpoints go. It is path, unless that file may be replaced only by a finished run.
	checkpoints string
	replaces    string // the digest of the file at path, if checkpoints go elsewhere
}

func partial(out string) string { return out + ".partial" }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// latest is the file that a resumed run goes on from.
func latest(out string) string {
	if exists(partial(out)) {
		return partial(out)
	}
	return out
}

// claim keeps other runs from Out until release is called.
func (o Options) claim() (release func(), err error) {
	if o.Out == "" {
		return func() {}, nil
	}
	release, err = outfile.Claim(o.Out, o.Force || o.Resume, partial(o.Out))
	if err == nil && exists(partial(o.Out)) && !o.Force && !o.Resume {
		release()
		return nil, fmt.Errorf("%s holds a stopped run; go on with --resume, or start again with --force",
			partial(o.Out))
	}
	return release, err
}

// spare protects an existing output file by sending checkpoints to the partial file.
// The output needs no protection if it is itself the unfinished run that is being resumed.
func (out *output) spare(resumed bool, from checkpoint) {
	if out.path != "" && (exists(partial(out.path)) || exists(out.path) && (!resumed || Finished(from.model))) {
		out.checkpoints = partial(out.path)
		out.replaces = contentOf(out.path)
	}
}

// contentOf is a digest of a file, or empty if there is none.
func contentOf(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	digest := sha256.New()
	_, _ = io.Copy(digest, file) // A failed read gives another digest, so the file counts as changed.
	return hex.EncodeToString(digest.Sum(nil))
}

// checkReplaced refuses to resume a stopped run if the file that it would replace has changed since it stopped.
func (c checkpoint) checkReplaced(out string) error {
	stopped, err := os.Stat(partial(out))
	if err != nil || !exists(out) || c.Replaces == contentOf(out) {
		return nil
	}
	if kept, err := os.Stat(out); err == nil && c.Replaces == "" && kept.ModTime().Before(stopped.ModTime()) {
		return nil // Version 2 files do not record Replaces.
	}
	return fmt.Errorf("can't resume: %s has changed since the run in %s stopped, and that run would replace it; "+
		"rename one, or delete %[2]s", out, partial(out))
}

func (out output) checkpoint(c checkpoint) error {
	if out.path == "" {
		return nil
	}
	c.Replaces = out.replaces
	model, err := c.attached()
	if err != nil {
		return err
	}
	return model.Save(out.checkpoints)
}

func (out output) finish(model *yat.Model) error {
	if out.path == "" {
		return nil
	}
	if err := model.Save(out.path); err != nil {
		return err
	}
	if err := os.Remove(partial(out.path)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// holds says what a run that ends early leaves behind.
func (out output) holds(c checkpoint) string {
	switch {
	case out.path == "" || !c.saved:
		return "nothing was saved"
	case out.checkpoints != out.path:
		return fmt.Sprintf("%s is as it was, and %s holds step %d, from which --resume goes on",
			out.path, out.checkpoints, c.Step)
	}
	return fmt.Sprintf("%s holds step %d, and can be resumed", out.path, c.Step)
}
