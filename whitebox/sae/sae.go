// Package sae trains sparse autoencoders (SAEs) on a model's activations, and
// holds the toy model of superposition that explains why they are needed.
//
// [Splice] makes an SAE one more memory of a layer, so every verb of package
// whitebox works on its latents as on any other slots.
package sae

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// An SAE rebuilds one site of a model from a few latents at a time.
type SAE struct {
	// Site is what a layer's attention or FFN adds to the stream, or the stream after either.
	Site yat.Site
	// Reads is set for a transcoder, which writes the FFN's output from its input or from the stream before it.
	Reads yat.SiteKind
	// Memory holds the encoder as its keys, and the decoder as its values. Its
	// kind is [nn.Sparse], [yat.ReLU] or [nn.JumpReLU].
	Memory yat.Memory
	// Origin keeps it from being spliced into another model.
	Origin Origin

	atEdge     bool // Its hook was one of [edges].
	beforeGain bool // It reads the FFN's input as it is before the norm's gain and bias.
	// alsoFits names the origin's chat model, for a dictionary that has no settings in which to lift the check.
	alsoFits string
}

// Splice returns the model with the SAE's latents as further slots of its layer,
// numbered from model.Slots(layer) on. The SAE's error is added back, so the
// model's outputs stay as they were until a latent is edited.
func Splice(model *yat.Model, s *SAE) (*yat.Model, error) { return s.into(model, s.Memory.Values) }

// Substitute is [Splice] without the error: the model goes on from the SAE's reconstruction.
func Substitute(model *yat.Model, s *SAE) (*yat.Model, error) { return s.into(model, nil) }

func (s *SAE) into(model *yat.Model, decoder *yat.Tensor) (*yat.Model, error) {
	if err := s.fits(model); err != nil {
		return nil, err
	}
	if own, models := s.Memory.Values.Shape()[1], model.Config().Width; own != models {
		return nil, fmt.Errorf("the SAE has width %d and the model %d; use it with the model it was trained on",
			own, models)
	}
	memory := s.Memory
	memory.Splice = nn.Replacing(s.Site.Kind)
	memory.Decoder = decoder
	memory.Reads = cmp.Or(s.Reads, s.Site.Kind)
	if s.beforeGain {
		return withoutGain(model, s.Site.Layer, memory)
	}
	return model.WithMemory(s.Site.Layer, memory)
}

// fits checks all that is known without the weights.
func (s *SAE) fits(model *yat.Model) error {
	alsoFits := s.alsoFits != "" && Origin{Name: s.alsoFits}.Check(model, "") == nil
	if err := s.Origin.Check(model, "SAE"); err != nil && !alsoFits {
		return err
	}
	if err := cmp.Or(checkSite(model, s.Site), s.checkEdge(model.Config())); err != nil {
		return fmt.Errorf("the SAE does not fit the model: %w", err)
	}
	return nil
}

func checkSite(model *yat.Model, site yat.Site) error {
	if !slices.Contains(nn.Spliceable(), site.Kind) {
		return fmt.Errorf("an SAE can't read the site %q; use one of %v", site.Kind, nn.Spliceable())
	}
	return model.CheckLayer(site.Layer)
}
