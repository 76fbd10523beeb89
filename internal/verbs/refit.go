package verbs

import (
	"context"
	"fmt"
	"iter"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/whitebox/refit"
	"github.com/yatbox/yatbox/yat"
)

type refitRequest struct {
	Corpus
	refit.Options
	Out Output `json:"-" required:"true" placeholder:"DIR" doc:"Where to save the refit, for --sae."`
}

// FolderFiles makes the output a folder.
func (refitRequest) FolderFiles() []string { return []string{"refit.json", "refit.safetensors"} }

func refitFFNs(ctx context.Context, model *yat.Model, r refitRequest) (*refit.Refit, error) {
	var pieces iter.Seq2[data.Piece, error]
	counted := func(int) {
		frontOf(ctx).Note("the passages are the model's own samples; for those of a real text, give --corpus")
	}
	if r.Given() {
		text, count, err := r.open(ctx, model)
		if err != nil {
			return nil, err
		}
		pieces, counted = text.(*data.Text).Pieces(), count
	}
	fitted, err := refit.RunAndSave(ctx, model, pieces, r.Options, string(r.Out))
	if err != nil {
		return nil, err
	}
	counted(fitted.CorpusTokens)
	if fitted.Tokens < r.Tokens {
		frontOf(ctx).Note(fmt.Sprintf("the corpus is too short for %d tokens; more text would fit better", r.Tokens))
	}
	return fitted, nil
}
