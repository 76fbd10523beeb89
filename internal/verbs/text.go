package verbs

import (
	"cmp"
	"context"
	"io"
	"path/filepath"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/data/tokencache"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
)

// Fields says what a file's records call their fields.
type Fields struct {
	Field records.Fields `json:"-" placeholder:"OURS=THEIRS" mapsep:"none" doc:"Name a field, as in prompt=question."`
}

// A Corpus is text from files, or from the request.
type Corpus struct {
	Paths []Path `json:"-" name:"corpus" corpus:"true" placeholder:"F" sep:"none" doc:"A file, folder or pattern."`

	Inline string `json:"corpus,omitempty" kong:"-"`
	Fields
	Plain bool `json:"-" doc:"Read JSON and CSV files as they stand, and not their records' text."`
}

// A File is a corpus that a command takes as its argument.
type File struct {
	Path Path `json:"-" arg:"" optional:"" name:"file" corpus:"true" doc:"Text or records. Default: standard input."`

	Inline string `json:"text,omitempty" kong:"-"`
	Fields
	Plain bool `json:"-" doc:"Read JSON and CSV as they stand, and not their records' text."`
}

func (f File) corpus() Corpus {
	return Corpus{[]Path{cmp.Or(f.Path, "-")}, f.Inline, f.Fields, f.Plain}
}

// Given reports whether there is a corpus.
func (c Corpus) Given() bool { return len(c.Paths) > 0 || c.Inline != "" }

// Name lists the files without their folders, which would say too much of the machine.
func (c Corpus) Name() string {
	var names []string
	for _, path := range c.Paths {
		if name := filepath.Base(string(path)); name != "-" && name != "." {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

// open returns the corpus, and a function that tells the user how much was read. If no corpus is given, it returns
// the text that the model is known to suit. The model is nil if it is yet to be trained.
func (c Corpus) open(ctx context.Context, model *yat.Model) (_ io.ReadSeeker, counted func(tokens int), err error) {
	if !c.Given() {
		text, err := yat.DefaultText(ctx, model)
		return strings.NewReader(text), func(int) {}, err
	}
	front := frontOf(ctx)
	o := data.TextOptions{Fields: c.Field, Plain: c.Plain, Stdin: front.Stdin}
	paths := Strings(c.Paths)
	if model != nil {
		o.Tokenizer = model.Tokenizer()
	}
	if c.Inline != "" {
		o.Stdin = strings.NewReader(c.Inline)
		paths = []string{"-"}
	}
	text, err := data.OpenText(o, paths...)
	if err != nil {
		return nil, nil, err
	}
	front.closers = append(front.closers, text)
	return text, func(tokens int) { front.Note(text.Summary(tokens)) }, nil
}

// stream opens a corpus of any size so that it can be read twice, which lets a verb check and count it before the
// work. What comes through a pipe is copied to disk for that.
func (c Corpus) stream(ctx context.Context, model *yat.Model) (io.ReadSeeker, func(tokens int), error) {
	text, counted, err := c.open(ctx, model)
	if err != nil {
		return nil, nil, err
	}
	if _, err := text.Seek(0, io.SeekStart); err == nil {
		return text, counted, nil
	}
	kept, err := scratch(ctx)
	if err == nil {
		_, err = io.Copy(kept, text)
	}
	if err == nil {
		_, err = kept.Seek(0, io.SeekStart)
	}
	return kept, counted, err
}

// start returns about the first megabyte of the corpus.
func (c Corpus) start(ctx context.Context, model *yat.Model) (string, error) {
	text, _, err := c.open(ctx, model)
	if err != nil {
		return "", err
	}
	return startOf(text)
}

// startOf returns about the first megabyte of a text.
func startOf(text io.Reader) (start string, err error) {
	for start, err = range textfile.Stream(text) {
		break
	}
	return start, err
}

// peek is startOf for a text that will then be read from its start.
func peek(text io.ReadSeeker) (string, error) {
	start, err := startOf(text)
	_, seekErr := text.Seek(0, io.SeekStart)
	return start, cmp.Or(err, seekErr)
}

// fitted returns the model with its lens fitted on the corpus, if there is one.
func (c Corpus) fitted(ctx context.Context, model *yat.Model) (*yat.Model, error) {
	if !c.Given() {
		return model, nil
	}
	start, err := c.start(ctx, model)
	return lens.FittedOn(model, start), err
}

// Whole returns all of the corpus in memory, and a function that tells the user how much was read.
func (c Corpus) Whole(ctx context.Context, model *yat.Model) (all string, counted func(tokens int), err error) {
	text, counted, err := c.open(ctx, model)
	if files, ok := text.(*data.Text); ok {
		all, err = files.All()
	} else if err == nil {
		all, err = textfile.ReadAll(text)
	}
	return all, counted, err
}

// OnDisk returns the corpus for training, with its tokens in the cache. The model is nil unless a run is resumed.
func (c Corpus) OnDisk(ctx context.Context, model *yat.Model, o tokencache.Options) (*tokencache.Corpus, error) {
	read, counted, err := c.open(ctx, model)
	text, fromFiles := read.(*data.Text)
	if err == nil && !fromFiles {
		text, err = data.OpenText(data.TextOptions{Stdin: read, Plain: true}, "-")
	}
	if err != nil {
		return nil, err
	}
	o.Name = c.Name()
	corpus, err := tokencache.Open(ctx, text, o)
	if err == nil {
		counted(corpus.Tokens())
	}
	return corpus, err
}

// Or returns the corpus as the model reads it, or another text if there is none.
func (c Corpus) Or(ctx context.Context, model *yat.Model, otherwise string) (string, error) {
	if !c.Given() {
		return otherwise, nil
	}
	text, counted, err := c.Whole(ctx, model)
	if err == nil {
		tokens, _ := model.Tokenizer().Encode(text) // The verb reports what is wrong with it.
		counted(len(tokens))
	}
	return text, err
}

func (c Corpus) tokenized(ctx context.Context, model *yat.Model) (*data.Corpus, error) {
	text, counted, err := c.Whole(ctx, model)
	if err != nil {
		return nil, err
	}
	corpus, err := yat.CorpusFor(model, text)
	if err == nil {
		counted(len(corpus.Train) + len(corpus.Validation))
	}
	return corpus, err
}

// A Layer is one that a request may name.
type Layer struct {
	Layer *int `json:"layer,omitempty" placeholder:"L" doc:"Default: the last."`
}

func (l Layer) in(model *yat.Model) int { return *cmp.Or(l.Layer, new(model.LastLayer())) }
