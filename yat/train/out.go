package train

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/yat"
)

// An output is where a run keeps its model. The zero value keeps nothing.
type output struct {
	path string
	// checkpoints is path, unless that holds something that only a finished run may replace.
	checkpoints string
	release     func()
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
func (o Options) claim() (output, error) {
	out := output{path: o.Out, checkpoints: o.Out, release: func() {}}
	if o.Out == "" {
		return out, nil
	}
	release, err := outfile.Claim(o.Out, o.Force || o.Resume)
	if err != nil {
		return output{}, err
	}
	if exists(partial(o.Out)) && !o.Force && !o.Resume {
		release()
		return output{}, fmt.Errorf("%s holds a stopped run; go on with --resume, or start again with --force", partial(o.Out))
	}
	out.release = release
	return out, nil
}

// spare sends checkpoints elsewhere, unless the file is the unfinished run that goes on.
func (out *output) spare(resumed bool, from checkpoint) {
	if out.path != "" && (exists(partial(out.path)) || exists(out.path) && (!resumed || Finished(from.model))) {
		out.checkpoints = partial(out.path)
	}
}

func (out output) checkpoint(c checkpoint) error {
	if out.path == "" {
		return nil
	}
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
		return fmt.Sprintf("%s is as it was, and %s holds step %d, from which --resume goes on", out.path, out.checkpoints, c.Step)
	}
	return fmt.Sprintf("%s holds step %d, and can be resumed", out.path, c.Step)
}
