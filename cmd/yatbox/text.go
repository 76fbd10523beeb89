package main

import (
	"cmp"
	"io"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/yat"
)

type fieldFlag struct {
	Field data.Fields `placeholder:"OURS=THEIRS" mapsep:"none" help:"What the file's records call a field, as in prompt=question; repeat it for more."`
}

type textFlags struct {
	fieldFlag
	Plain bool `help:"Read JSON and CSV files as they stand, and not their records' text."`
}

func (f textFlags) open(s *session, paths ...string) (text *data.Text, err error) {
	if text, err = data.OpenText(data.TextOptions{Fields: f.Field, Plain: f.Plain, Stdin: s.stdin}, paths...); err == nil {
		s.text, s.releases = text, append(s.releases, func() { text.Close() })
	}
	return text, err
}

func (f textFlags) whole(s *session, paths ...string) (string, error) {
	text, err := f.open(s, paths...)
	if err != nil {
		return "", err
	}
	return text.All()
}

// rereadable opens a text so that it can be checked and counted before the work.
// What comes through a pipe is kept on disk for that.
func (f textFlags) rereadable(s *session, paths ...string) (io.ReadSeeker, error) {
	text, err := f.open(s, paths...)
	if err != nil {
		return nil, err
	} else if _, err := text.Seek(0, io.SeekStart); err == nil {
		return text, nil
	}
	kept, err := s.scratch()
	if err != nil {
		return nil, err
	}
	if _, err := io.Copy(kept, text); err != nil {
		return nil, err
	}
	_, err = kept.Seek(0, io.SeekStart)
	return kept, err
}

// reading is the progress of a verb that counts its text's tokens.
func (s *session) reading(what string) func(done, total int) {
	show := s.progress(what)
	return func(done, total int) {
		s.tokens = total
		show(done, total)
	}
}

// count finds the tokens of a text for a verb that does not tell them.
func (s *session) count(model *yat.Model, text string) {
	tokens, _ := model.Tokenizer().Encode(text) // The verb reports what is wrong with it.
	s.tokens = len(tokens)
}

type textArgument struct {
	File string `arg:"" optional:"" help:"Text or records, as --corpus takes them. Default: standard input."`
	textFlags
}

func (a textArgument) stream(s *session) (io.ReadSeeker, error) {
	return a.rereadable(s, cmp.Or(a.File, "-"))
}

type corpusFlag struct {
	Corpus []string `placeholder:"F" sep:"none" help:"A file of text or records, a folder, or a pattern such as 'src/**/*.go'; repeat it for more. Default: tinyshakespeare, downloaded once."`
	textFlags
}

// text reads the corpus. The default depends on the model, which is nil for one yet to be trained.
func (f corpusFlag) text(s *session, model *yat.Model) (string, error) {
	if len(f.Corpus) == 0 {
		return yat.DefaultText(s.ctx, model)
	}
	return f.whole(s, f.Corpus...)
}

func (f corpusFlag) stream(s *session, model *yat.Model) (io.ReadSeeker, error) {
	if len(f.Corpus) == 0 {
		text, err := yat.DefaultText(s.ctx, model)
		return strings.NewReader(text), err
	}
	return f.rereadable(s, f.Corpus...)
}

func (f corpusFlag) tokenized(s *session, model *yat.Model) (*data.Corpus, error) {
	text, err := f.text(s, model)
	if err != nil {
		return nil, err
	}
	corpus, err := yat.CorpusFor(model, text)
	if err == nil {
		s.tokens = len(corpus.Train) + len(corpus.Validation)
	}
	return corpus, err
}
