package sae

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"

	"github.com/yatbox/yatbox/yat"
)

var (
	// hooks are the names that TransformerLens has always had.
	hooks = map[string]yat.SiteKind{
		"hook_attn_out":   yat.AttentionOutput,
		"hook_resid_mid":  yat.Middle,
		"hook_mlp_out":    yat.FFNOutput,
		"hook_resid_post": yat.Residual,
	}
	// edges are TransformerLens 4's names for the inputs and outputs of modules.
	// They match these sites only in a block that is sequential and has no output norms.
	edges = map[string]yat.SiteKind{
		"attn.hook_out": yat.AttentionOutput,
		"ln2.hook_in":   yat.Middle,
		"mlp.hook_out":  yat.FFNOutput,
	}
	// synonyms has TransformerLens 4's other names, and transformers' module names, which stand for their outputs.
	synonyms = map[string]string{
		"hook_in": "hook_resid_pre", "hook_out": "hook_resid_post", "": "hook_resid_post",
		"attn": "attn.hook_out", "attention": "attn.hook_out", "self_attn": "attn.hook_out", "mlp": "mlp.hook_out",
	}
	hookName = regexp.MustCompile(`^(?:\w+\.)*(?:blocks|layers|h)\.(\d{1,4})(?:\.(.+))?$`)
)

// setHook puts the SAE at the site that TransformerLens or transformers calls name.
func (s *SAE) setHook(name string) error {
	if match := hookName.FindStringSubmatch(name); match != nil {
		layer, _ := strconv.Atoi(match[1])
		switch hook := cmp.Or(synonyms[match[2]], match[2]); {
		case hooks[hook] != "":
			s.Site = hooks[hook].At(layer)
		case edges[hook] != "":
			s.Site = edges[hook].At(layer)
			s.atEdge = true
		case hook == "hook_resid_pre" && layer > 0:
			s.Site = yat.Residual.At(layer - 1)
		}
	}
	if s.Site.Kind == "" {
		return fmt.Errorf("%.60q is not the stream after the embedding, or attention's or an MLP's output, "+
			"as blocks.6.hook_resid_mid and layers.6.mlp are", name)
	}
	return nil
}

func (s *SAE) hook() string {
	if s.atEdge {
		return nameOf(edges, s.Site.Kind)
	}
	return nameOf(hooks, s.Site.Kind)
}

// checkEdge refuses a model in which the end of the SAE's module is not its site.
func (s *SAE) checkEdge(c yat.Config) error {
	middle := s.Site.Kind == yat.Middle
	if s.atEdge && (middle && c.Parallel || !middle && c.OutputNorms) {
		return fmt.Errorf("it reads %s, which in this architecture is not the site %s; "+
			"use an SAE of the residual stream", s.hook(), s.Site.Kind)
	}
	return nil
}
