package verbs

import (
	"cmp"
	"context"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/yat"
)

const runDetails = `An experiment is rows of tokens with their edits, and readouts, which say what to read of them. ` +
	`It gives one array for each readout. docs/experiments.md lists the fields. For example:

  {"rows": [{"prompt": "To be"}], "readouts": {"best": {"position": -1, "of": "logits", "top": 3}}}`

// The limits on an experiment. docs/experiments.md states them.
const (
	maxRows        = 1 << 16
	maxRowEdits    = 4096
	maxReadouts    = 4096
	maxNumbers     = 1 << 30 // in all its results
	maxJSONNumbers = 1 << 20
)

// An Experiment is a [yat.Experiment] as a script writes it.
type Experiment struct {
	Rows     []experimentRow    `json:"rows" kong:"-"`
	Readouts map[string]readout `json:"readouts" kong:"-" doc:"Each gives the array of its name."`

	Relevance bool `json:"relevance,omitempty" kong:"-" doc:"Take gradients through the model's linear copy."`
}

type experimentRow struct {
	yat.Text
	Edits []yat.Edit `json:"edits,omitempty"`
}

type runRequest struct {
	Experiment
	Path   Path   `json:"-" arg:"" name:"experiment" doc:"A JSON file of rows and readouts."`
	Arrays Path   `json:"-" placeholder:"F" doc:"A safetensors file of the arrays that the experiment names."`
	Out    Output `json:"-" placeholder:"F" doc:"Save the results as safetensors, and print only their shapes."`
}

func (r *runRequest) prepare() error {
	if r.Path == "" {
		return nil
	}
	text, err := textfile.Read(string(r.Path))
	if err != nil {
		return err
	}
	var file *tensorfile.File
	if r.Arrays != "" {
		file, err = tensorfile.Read(string(r.Arrays))
		if err != nil {
			return err
		}
	}
	if err := Unmarshal([]byte(text), &r.Experiment, file, jsonv2.RejectUnknownMembers(true)); err != nil {
		return fmt.Errorf("%s: %w", r.Path, err)
	}
	return nil
}

// measured is the results of an experiment.
type measured struct {
	Arrays map[string]measuredArray `json:"arrays"`
	// Lengths is the number of tokens in each row.
	Lengths []int  `json:"lengths"`
	Out     string `json:"out,omitempty"`
}

type measuredArray struct {
	Shape []int `json:"shape"`
	// Values are in row-major order. They are left out if they were saved.
	Values []float32 `json:"values,omitempty"`
}

func (m *measured) String() string {
	const shown = 8
	var lines []string
	if m.Out != "" {
		lines = append(lines, "saved "+m.Out)
	}
	for _, name := range slices.Sorted(maps.Keys(m.Arrays)) {
		array := m.Arrays[name]
		line := fmt.Sprint(name, " ", array.Shape)
		for _, value := range array.Values[:min(len(array.Values), shown)] {
			line += fmt.Sprintf("  %.6g", value)
		}
		if len(array.Values) > shown {
			line += "  …"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

// WriteArrays writes the results as a safetensors file.
func (m *measured) WriteArrays(to io.Writer) error {
	arrays, metadata := m.file()
	return tensorfile.Encode(to, arrays, metadata)
}

func (m *measured) file() (arrays map[string]tensorfile.Array, metadata map[string]string) {
	arrays = map[string]tensorfile.Array{}
	for name, array := range m.Arrays {
		arrays[name] = tensorfile.Array{Shape: array.Shape, Values: array.Values}
	}
	lengths, _ := json.Marshal(m.Lengths) // They are numbers.
	return arrays, map[string]string{"lengths": string(lengths)}
}

// save writes the arrays to a file, and keeps only their shapes.
func (m *measured) save(path string) error {
	arrays, metadata := m.file()
	for name, array := range m.Arrays {
		m.Arrays[name] = measuredArray{Shape: array.Shape}
	}
	m.Out = path
	return tensorfile.Write(path, arrays, metadata)
}

func runExperiment(ctx context.Context, model *yat.Model, r runRequest) (*measured, error) {
	names := slices.Sorted(maps.Keys(r.Readouts))
	e, numbers, err := r.resolved(model, names)
	if err == nil {
		err = checkNumbers(numbers, r.Out != "" || frontOf(ctx).TakesArrays)
	}
	if err != nil {
		return nil, err
	}
	e.Progress = progress.Of(ctx, "running")
	results, err := model.Measure(ctx, e)
	if err != nil {
		return nil, err
	}
	m := &measured{Arrays: map[string]measuredArray{}}
	for _, row := range e.Rows {
		m.Lengths = append(m.Lengths, len(row.Tokens))
	}
	for i, result := range results {
		if !result.Finite() {
			return nil, fmt.Errorf("the readout %q is not finite; an edit or a weight is too large", names[i])
		}
		m.Arrays[names[i]] = measuredArray{result.Shape(), result.Values()}
	}
	return m, r.Out.save(m.save)
}

// resolved returns the experiment with the readouts of some names in order, and how many numbers those will give.
func (x Experiment) resolved(model *yat.Model, names []string) (e yat.Experiment, numbers int, err error) {
	err = cmp.Or(
		bounds.Check("the number of rows", len(x.Rows), 1, maxRows),
		bounds.Check("the number of readouts", len(names), 1, maxReadouts))
	if err != nil {
		return e, 0, err
	}
	e = yat.Experiment{Rows: make([]yat.Row, len(x.Rows)), Relevance: x.Relevance}
	for i, row := range x.Rows {
		e.Rows[i], err = row.resolved(model)
		if err != nil {
			return e, 0, fmt.Errorf("row %d: %w", i, err)
		}
	}
	for _, name := range names {
		if name == "__metadata__" {
			return e, 0, errors.New("safetensors keeps the name __metadata__ for itself; give the readout another")
		}
		readout, size, err := x.Readouts[name].resolved(model, e.Rows)
		if err != nil {
			return e, 0, fmt.Errorf("the readout %q: %w", name, err)
		}
		e.Readouts = append(e.Readouts, readout)
		numbers += size
	}
	return e, numbers, nil
}

func (r experimentRow) resolved(model *yat.Model) (yat.Row, error) {
	text, err := model.Tokenize(r.Text)
	length := len(text.IDs)
	err = cmp.Or(err,
		bounds.Check("its number of tokens", length, 1, model.Config().Context),
		bounds.Check("its number of edits", len(r.Edits), 0, maxRowEdits))
	if err != nil {
		return yat.Row{}, err
	}
	row := yat.Row{Tokens: text.IDs}
	for i, edit := range r.Edits {
		edit, fits := edit.Resolved(length)
		if !fits {
			return row, fmt.Errorf("the position of edit %d is outside its %d tokens", i, length)
		}
		if err := model.CheckSite(edit.Site); err != nil {
			return row, fmt.Errorf("edit %d: %w", i, err)
		}
		width := model.Axes(edit.Site, length).Width()
		for _, vector := range []*[]float32{&edit.Scale, &edit.Shift} {
			if len(*vector) == 1 && edit.Only == nil { // One number stands for all, as it does with Only.
				*vector = slices.Repeat(*vector, width)
			}
		}
		row.Edits = append(row.Edits, edit)
	}
	return row, nil
}

// checkNumbers refuses results that could not be held, or that are too many for JSON unless they go to a file.
func checkNumbers(numbers int, asFile bool) error {
	const readLess = "reduce them, or read fewer rows, positions or sites"
	const bytesEach = 8 // A result is on the device and then on the host.
	switch {
	case numbers > maxNumbers:
		return fmt.Errorf("the readouts would take %.1f GiB of memory, and one run gives at most 4 GiB; %s",
			float64(4*numbers)/(1<<30), readLess)
	case numbers > maxJSONNumbers && !asFile:
		return fmt.Errorf("the readouts are %d numbers, and JSON takes at most %d; "+
			"ask for safetensors, with --out or ?file=out", numbers, maxJSONNumbers)
	case numbers <= maxJSONNumbers:
		return nil
	}
	if err := memory.Check("holding the readouts", bytesEach*numbers); err != nil {
		return fmt.Errorf("%w; %s", err, readLess)
	}
	return nil
}
