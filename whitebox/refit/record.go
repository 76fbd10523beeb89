package refit

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/yatbox/yatbox/internal/cache"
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
		inputErr := readRows(r.Inputs, x.Slice(0, count), first)
		outputErr := readRows(r.Outputs, y.Slice(0, count), first)
		if err := cmp.Or(ctx.Err(), inputErr, outputErr); err != nil {
			return err
		}
		if err := visit(first, count, x, y); err != nil {
			return err
		}
	}
	return nil
}

// A recorder keeps each layer's recording on disk in turn, with the stream that leaves the layer. The next layer's
// run starts from that stream, so all layers together cost one pass. Each log has a record for each window, and a run
// that was killed goes on from the records that are intact.
type recorder struct {
	model   *yat.Model
	windows []window
	dir     string

	logs   []*cache.Log // the present layer's: its FFN's inputs and outputs, and any stream that leaves it
	stream *cache.Log   // the stream that enters the layer from, or nil
	from   int
	passed int // the last layer that was finished
}

// rowLength is the number of positions in a window's row, with the start token.
func (r *recorder) rowLength() int { return len(r.model.Start()) + r.model.TextWindow() }

// firstKept is the first position that is recorded at a site. The FFN is not fitted at the model's sink.
func (r *recorder) firstKept(site yat.Site) int {
	if site.Kind == yat.Residual {
		return 0
	}
	return r.model.Sink()
}

// open returns a site's log, and how many windows it has.
func (r *recorder) open(site yat.Site) (*cache.Log, int, error) {
	return cache.OpenLog(r.path(site), 4*(r.rowLength()-r.firstKept(site))*r.model.Config().Width)
}

// record returns what a layer's FFN reads and writes. If more layers follow, it keeps the stream for them.
func (r *recorder) record(ctx context.Context, layer int, more bool) (Recording, error) {
	sites := yat.Sites([]int{layer}, yat.FFNInput, yat.FFNOutput)
	if more {
		sites = append(sites, yat.Residual.At(layer))
	}
	done := len(r.windows)
	for _, site := range sites {
		log, recorded, err := r.open(site)
		if err != nil {
			return Recording{}, err
		}
		r.logs = append(r.logs, log)
		done = min(done, recorded)
	}
	const windowsAtOnce = 16
	report := progress.Of(ctx, fmt.Sprintf("layer %d: recording windows", layer))
	for group := range slices.Chunk(r.windows[done:], windowsAtOnce) {
		if err := r.recordGroup(ctx, sites, group, done); err != nil {
			return Recording{}, err
		}
		done += len(group)
		report(done, len(r.windows))
	}
	return Recording{r.logs[0], r.logs[1], len(r.windows) * perWindow(r.model), r.model.Config().Width}, nil
}

// recordGroup runs some windows, which are numbered from first.
func (r *recorder) recordGroup(ctx context.Context, sites []yat.Site, group []window, first int) error {
	length := r.rowLength()
	pass := yat.Pass{Rows: rowsOf(r.model, tokensOf(group)), Record: sites, From: r.from}
	for i := 0; r.stream != nil && i < len(group); i++ {
		pass.Rows[i].Input = yat.Filled(0, length, r.model.Config().Width)
		if err := readRows(r.stream, pass.Rows[i].Input, (first+i)*length); err != nil {
			return err
		}
	}
	recorded, err := r.model.Run(ctx, pass)
	if err != nil {
		return err
	}
	for i, site := range sites {
		for row, vectors := range recorded[site] {
			kept := vectors.Slice(r.firstKept(site), length)
			if err := r.logs[i].Put(first+row, memory.Recast[byte](kept.Values())); err != nil {
				return fmt.Errorf("%w; set YATBOX_CACHE to a folder with more room, or use fewer --tokens", err)
			}
		}
	}
	return nil
}

// pass drops all that the layers after this one don't need.
func (r *recorder) pass(layer int) {
	r.close()
	leaving := yat.Residual.At(layer)
	for _, site := range []yat.Site{yat.FFNInput.At(layer), yat.FFNOutput.At(layer), yat.Residual.At(r.passed)} {
		if site != leaving {
			_ = os.Remove(r.path(site)) // An earlier run may have done so.
		}
	}
	r.passed = layer
	stream, recorded, err := r.open(leaving)
	if err != nil {
		return
	}
	if recorded < len(r.windows) { // The next layer's run starts from the tokens.
		_ = stream.Close()
		return
	}
	r.stream = stream
	r.from = layer + 1
}

func (r *recorder) path(site yat.Site) string {
	return filepath.Join(r.dir, fmt.Sprint(site.Kind, ".", site.Layer, ".log"))
}

func (r *recorder) close() {
	for _, log := range append(r.logs, r.stream) {
		if log != nil {
			_ = log.Close() // It is scratch.
		}
	}
	r.logs, r.stream, r.from = nil, nil, 0
}

// dropRecordings frees most of a journal's room, and keeps its finished layers.
func dropRecordings(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".log" {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

func rowsOf(model *yat.Model, windows [][]int32) (rows []yat.Row) {
	for _, tokens := range windows {
		rows = append(rows, yat.Row{Tokens: slices.Concat(model.Start(), tokens)})
	}
	return rows
}
