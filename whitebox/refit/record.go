package refit

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/yat"
)

// A Recording is what an FFN read and wrote at some tokens, as rows of float32.
type Recording struct {
	Inputs, Outputs io.ReaderAt
	Tokens, Width   int
}

// readRows fills rows from a file of them, starting at one.
func readRows(from io.ReaderAt, rows *yat.Tensor, first int) error {
	_, err := from.ReadAt(memory.Recast[byte](rows.Values()), 4*int64(first)*int64(rows.Shape()[1]))
	return err
}

// picked returns some rows of one side.
func (r Recording) picked(side io.ReaderAt, tokens []int) (*yat.Tensor, error) {
	rows := yat.Filled(0, len(tokens), r.Width)
	for i, token := range tokens {
		if err := readRows(side, rows.Slice(i, i+1), token); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

const batchTokens = 1024

// each visits the tokens in order. So that all batches have one shape, the last has rows of zeros past its count.
func (r Recording) each(ctx context.Context, visit func(first, count int, x, y *yat.Tensor) error) error {
	height := min(batchTokens, r.Tokens)
	for first := 0; first < r.Tokens; first += height {
		count, x, y := min(height, r.Tokens-first), yat.Filled(0, height, r.Width), yat.Filled(0, height, r.Width)
		if err := cmp.Or(ctx.Err(), readRows(r.Inputs, x.Slice(0, count), first), readRows(r.Outputs, y.Slice(0, count), first)); err != nil {
			return err
		}
		if err := visit(first, count, x, y); err != nil {
			return err
		}
	}
	return nil
}

// A recorder keeps each layer's recording on disk in turn, with the stream that leaves the layer. The next layer's
// run starts from that, so all layers together cost one pass. A run that was killed goes on from what its files hold.
type recorder struct {
	model   *yat.Model
	windows []window
	dir     string

	files  []*os.File // of the present layer: its FFN's inputs and outputs, and any stream
	stream *os.File   // that enters the layer from, or nil
	from   int
	passed int // the last layer that was finished
}

// record is told whether a later layer will follow.
func (r *recorder) record(ctx context.Context, layer int, more bool) (Recording, error) {
	sites := yat.Sites([]int{layer}, yat.FFNInput, yat.FFNOutput)
	if more {
		sites = append(sites, yat.Residual.At(layer))
	}
	width, length := r.model.Config().Width, len(r.model.Start())+r.model.TextWindow()
	skipped, done := []int{r.model.Sink(), r.model.Sink(), 0}, len(r.windows)
	bytesOf := func(site, windows int) int64 { return 4 * int64(windows) * int64((length-skipped[site])*width) }
	for i, site := range sites {
		file, err := os.OpenFile(r.path(site), os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return Recording{}, err
		}
		r.files = append(r.files, file)
		size, err := file.Seek(0, io.SeekEnd)
		if done = min(done, int(size/bytesOf(i, 1))); err != nil {
			return Recording{}, err
		}
	}
	const windowsAtOnce = 16
	report := progress.Of(ctx, fmt.Sprintf("layer %d: recording windows", layer))
	for group := range slices.Chunk(r.windows[done:], windowsAtOnce) {
		pass := yat.Pass{Rows: rowsOf(r.model, tokensOf(group)), Record: sites, From: r.from}
		for i := 0; r.stream != nil && i < len(group); i++ {
			pass.Rows[i].Input = yat.Filled(0, length, width)
			if err := readRows(r.stream, pass.Rows[i].Input, (done+i)*length); err != nil {
				return Recording{}, err
			}
		}
		recorded, err := r.model.Run(ctx, pass)
		if err != nil {
			return Recording{}, err
		}
		for i, site := range sites {
			for row, vectors := range recorded[site] {
				if _, err := r.files[i].WriteAt(memory.Recast[byte](vectors.Slice(skipped[i], length).Values()), bytesOf(i, done+row)); err != nil {
					return Recording{}, fmt.Errorf("%w; set YATBOX_CACHE to a folder with more room, or use fewer --tokens", err)
				}
			}
		}
		done += len(group)
		report(done, len(r.windows))
	}
	return Recording{r.files[0], r.files[1], len(r.windows) * perWindow(r.model), width}, nil
}

// pass drops all that the layers after this one don't need.
func (r *recorder) pass(layer int) {
	r.close()
	r.files, r.stream, r.from = nil, nil, 0
	for _, site := range []yat.Site{yat.FFNInput.At(layer), yat.FFNOutput.At(layer), yat.Residual.At(r.passed)} {
		if site != yat.Residual.At(layer) {
			_ = os.Remove(r.path(site)) // An earlier run may have done so.
		}
	}
	if stream, err := os.Open(r.path(yat.Residual.At(layer))); err == nil {
		r.stream, r.from = stream, layer+1
	}
	r.passed = layer
}

func (r *recorder) path(site yat.Site) string {
	return filepath.Join(r.dir, fmt.Sprint(site.Kind, ".", site.Layer))
}

func (r *recorder) close() {
	for _, file := range append(r.files, r.stream) {
		_ = file.Close() // They are scratch, and may be nil.
	}
}

func rowsOf(model *yat.Model, windows [][]int32) (rows []yat.Row) {
	for _, tokens := range windows {
		rows = append(rows, yat.Row{Tokens: slices.Concat(model.Start(), tokens)})
	}
	return rows
}
