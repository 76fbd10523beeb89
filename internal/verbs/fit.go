package verbs

import (
	"context"
	"fmt"

	"github.com/yatbox/yatbox/whitebox/novelty"
	"github.com/yatbox/yatbox/whitebox/sae"
	"github.com/yatbox/yatbox/yat"
)

type saved struct {
	Out Output `json:"out"`
}

func (s saved) String() string { return "saved " + string(s.Out) }

type calibrateRequest struct {
	Corpus
	Out Output `json:"-" required:"true" replaces:"model" placeholder:"PATH" doc:"Where to save the model."`
}

func calibrate(ctx context.Context, model *yat.Model, r calibrateRequest) (saved, error) {
	corpus, err := r.tokenized(ctx, model)
	if err == nil {
		model, err = novelty.Calibrate(ctx, model, corpus)
	}
	if err != nil {
		return saved{}, err
	}
	return saved{r.Out}, r.Out.save(model.Save)
}

type saeRequest struct {
	Corpus
	Layer
	Site yat.SiteKind `json:"site,omitempty" default:"ffn_output" doc:"Or attention_output, middle or residual."`

	Latents int `json:"latents,omitempty" minimum:"1" maximum:"16384" placeholder:"N" doc:"Default: 8 times the width."`

	K      int     `json:"k,omitempty" minimum:"1" placeholder:"K" doc:"How many latents fire at once. Default: 16."`
	L1     float64 `json:"l1,omitempty" name:"l1" placeholder:"X" doc:"Use ReLU with this penalty, in place of TopK."`
	Tokens int     `json:"tokens,omitempty" minimum:"1" placeholder:"N" doc:"How many to train on. Default: a million."`
	Seed   uint64  `json:"seed,omitempty" placeholder:"S" doc:"Fixes the starting weights and the batches."`
	Out    Output  `json:"-" required:"true" placeholder:"DIR" doc:"Where to save the SAE."`
}

// FolderFiles makes the output a folder.
func (saeRequest) FolderFiles() []string { return []string{"cfg.json", "sae_weights.safetensors"} }

func trainSAE(ctx context.Context, model *yat.Model, r saeRequest) (*sae.Trained, error) {
	corpus, err := r.tokenized(ctx, model)
	if err != nil {
		return nil, err
	}
	trained, err := sae.Train(ctx, model, corpus, sae.Options{
		Site: new(r.Site.At(r.in(model))), Latents: r.Latents, K: r.K, L1: r.L1, Tokens: r.Tokens, Seed: r.Seed,
	})
	if err != nil && ctx.Err() != nil {
		return nil, fmt.Errorf("%w; no SAE was saved", err)
	}
	if err != nil {
		return nil, err
	}
	return trained, r.Out.save(trained.Save)
}
