package main

import (
	"bytes"
	"cmp"
	"io"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/explorer"
	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

type peakCommand struct {
	modelFlags
	layerFlag
	textArgument
}

func (c *peakCommand) Run(s *session) error {
	model, err := c.load(s)
	if err != nil {
		return err
	}
	text, err := c.stream(s)
	if err != nil {
		return err
	}
	request := whitebox.PeakRequest{Layer: c.in(model), Text: text, Progress: s.reading("reading tokens")}
	if !s.json {
		return s.print(whitebox.StreamPeaks(s.ctx, model, request))
	}
	tokens := &jsonList[whitebox.TokenPeak]{to: s.stdout, opening: `{"tokens":[`}
	request.Tokens = tokens.add
	mean, err := whitebox.StreamPeaks(s.ctx, model, request)
	if err != nil {
		return err
	}
	return s.endObject(mean)
}

type noveltyCommand struct {
	modelFlags
	textArgument
}

func (c *noveltyCommand) Run(s *session) error {
	model, err := c.load(s)
	if err != nil {
		return err
	}
	text, err := c.stream(s)
	if err != nil {
		return err
	}
	request := whitebox.NoveltyRequest{Text: text, Progress: s.reading("reading tokens")}
	if !s.json {
		return s.print(whitebox.StreamNovelty(s.ctx, model, request))
	}
	later, err := s.scratch() // The two lists grow together, so one waits on disk.
	if err != nil {
		return err
	}
	request.Tokens = (&jsonList[whitebox.NovelToken]{to: s.stdout, opening: `{"tokens":[`}).add
	request.Windows = (&jsonList[whitebox.NovelWindow]{to: later, opening: `],"windows":[`}).add
	verdict, err := whitebox.StreamNovelty(s.ctx, model, request)
	if err != nil {
		return err
	}
	return cmp.Or(replay(s.stdout, later), s.endObject(verdict))
}

type contextsCommand struct {
	modelFlags
	layerFlag
	corpusFlag
	Slot       []int  `placeholder:"U" help:"Default: all."`
	Top        count  `default:"8" help:"How many contexts to keep for a slot."`
	LossTokens *count `placeholder:"N" help:"Remove each slot on this many tokens. Default: 4096; on a large model, all but the 16 that matter most are then estimated."`
	HTML       string `placeholder:"FILE" help:"Save a page in which to browse and search the slots."`
	forceFlag
}

func (c *contextsCommand) Run(s *session) error {
	if err := s.claim(&c.HTML, c.Force); err != nil {
		return err
	}
	model, err := c.load(s)
	if err != nil {
		return err
	}
	text, err := c.stream(s, model)
	if err != nil {
		return err
	}
	if _, err := whitebox.NewIndex(model, whitebox.IndexOptions{Layers: []int{c.in(model)}, Slots: c.Slot, Top: int(c.Top), LossTokens: c.LossTokens.orZero()}); err != nil {
		return err // before the search for prototypes
	}
	if model, err = withPrototypesFrom(s, model, text); err != nil {
		return err
	}
	catalogue, err := whitebox.Contexts(s.ctx, model, c.in(model), text, whitebox.ContextOptions{
		Slots: c.Slot, Top: int(c.Top), LossTokens: c.LossTokens.orZero(), Reading: s.reading("reading tokens"), Ablating: s.progress("removing slots"),
	})
	if err != nil || c.HTML == "" {
		return s.print(catalogue, err)
	}
	page, err := explorer.Page(catalogue, modelName(c.Model), corpusName(c.Corpus...))
	if err != nil {
		return err
	}
	if err = outfile.Write(c.HTML, bytes.NewReader(page)); s.json {
		return s.print(catalogue, err)
	}
	return s.print(saved{c.HTML}, err)
}

// withPrototypesFrom gives a Yat model that has no prototypes those of a text's first
// megabyte, if that fills a window.
func withPrototypesFrom(s *session, model *yat.Model, text io.ReadSeeker) (*yat.Model, error) {
	if _, err := whitebox.StoredPrototypes(model); err == nil || model.Config().FFN != yat.Yat {
		return model, nil
	}
	var start string
	var err error
	for start, err = range data.Stream(text) {
		break
	}
	tokens, encodeErr := model.Tokenizer().Encode(start)
	_, seekErr := text.Seek(0, io.SeekStart)
	if err := cmp.Or(err, encodeErr, seekErr); err != nil || len(tokens) <= model.TextWindow() {
		return model, err
	}
	corpus := &data.Corpus{Tokenizer: model.Tokenizer(), Train: tokens, Validation: tokens}
	prototypes, err := whitebox.FindPrototypes(s.ctx, model, whitebox.PrototypeRequest{Corpus: corpus, Progress: s.progress("finding prototypes")})
	if err != nil {
		return nil, err
	}
	return whitebox.WithPrototypes(model, prototypes)
}
