package sae

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/yat/nn"
)

// Gemma Scope's dictionaries have no settings, and Gemma Scope 2's may have none. Their paths say what they read.
var (
	firstScopePath = regexp.MustCompile(
		`gemma-scope-(\d+b)-(pt|it)-(res|mlp|att|transcoders)\b.*/(?:layer_(\d{1,4})|embedding)/`)
	secondScope = regexp.MustCompile(`gemma-scope-2-(\d+[mb]-(?:pt|it))\b`)
	// secondScopePath also matches the folders of the dictionaries that span layers, so that they are refused by name.
	secondScopePath = regexp.MustCompile(`/(?:(resid_post|mlp_out|attn_out|transcoder)(?:_all)?/layer_(\d{1,4})_|` +
		`(clt|crosscoder)/)[^/]*$`)
	scopeWidth = regexp.MustCompile(`width_(\d{1,4})([km])`)
)

// gemmaScope returns the settings of a folder of Gemma Scope or Gemma Scope 2, and reports whether it is one.
func (f folder) gemmaScope(ctx context.Context) (c config, found bool, err error) {
	name := f.fullName()
	if match := firstScopePath.FindStringSubmatch(name); match != nil {
		c, err = firstScopeConfig(match[1], match[2], match[3], match[4])
		found = true
	} else {
		c, found, err = f.secondScopeConfig(ctx)
	}
	if err = cmp.Or(err, checkScopeWidth(name)); err != nil {
		return c, found, fmt.Errorf("%s: %w", f, err)
	}
	return c, found, nil
}

func firstScopeConfig(size, tuning, site, layer string) (config, error) {
	c := config{published: true, file: "params.npz"}
	c.Origin.Name = "google/gemma-2-" + size
	if tuning == "it" {
		c.Origin.Name += "-it"
	} else {
		c.alsoFits = c.Origin.Name + "-it"
	}
	if layer == "" {
		site = "embedding"
	}
	return c, c.setScopeSite(site, layer, normalizedHook)
}

func (f folder) secondScopeConfig(ctx context.Context) (c config, found bool, err error) {
	var settings struct {
		Architecture string
		Model        string `json:"model_name"`
		Reads        string `json:"hf_hook_point_in"`
	}
	file, err := f.find(ctx, "config.json")
	if file != "" {
		err = textfile.ReadJSON(file, &settings)
	}
	if err != nil {
		return c, false, err
	}
	var site, layer string
	if match := secondScopePath.FindStringSubmatch(f.fullName()); match != nil {
		site, layer = cmp.Or(match[1], match[3]), match[2]
	} else if match := hookName.FindStringSubmatch(settings.Reads); match != nil { // The folder has been renamed.
		site, layer = cmp.Or(secondScopeModules[match[2]], match[2]), match[1]
	} else {
		return c, false, nil
	}
	if cmp.Or(settings.Architecture, "jump_relu") != "jump_relu" {
		return c, true, fmt.Errorf("the architecture %.40q is not jump_relu", settings.Architecture)
	}
	c = config{published: true, file: "params.safetensors"}
	if match := secondScope.FindStringSubmatch(f.fullName()); match != nil {
		c.Origin.Name = "gemma-3-" + match[1]
	}
	c.Origin.Name = gemma3Names.Replace(cmp.Or(settings.Model, c.Origin.Name))
	return c, true, c.setScopeSite(site, layer, "mlp.hook_in")
}

// secondScopeModules has the kind of dictionary that reads each of transformers' modules.
var secondScopeModules = map[string]string{
	"output":                            "resid_post",
	"post_feedforward_layernorm.output": "mlp_out",
	"pre_feedforward_layernorm.output":  "transcoder",
	"self_attn.o_proj.input":            "attn_out",
}

// gemma3Names turns Gemma Scope 2's names of models into the Hub's.
var gemma3Names = strings.NewReplacer("-v3-", "-3-", "270m-pt", "270m")

// setScopeSite takes a kind of dictionary as either release names it, and the hook that its transcoders read.
func (c *config) setScopeSite(site, layer, transcoderInput string) error {
	block := "blocks." + layer + "."
	switch site {
	case "res", "resid_post":
		return c.setHook(block + "hook_resid_post")
	case "mlp", "mlp_out":
		return c.setHook(block + "hook_mlp_out")
	case "transcoders", "transcoder":
		return c.setHooks(block+transcoderInput, "")
	}
	what := map[string]string{
		"att": "attention's heads", "attn_out": "attention's heads", "embedding": "the embedding",
		"clt": "several layers", "crosscoder": "several layers",
	}
	return fmt.Errorf("a dictionary of %.60s can't be spliced in; "+
		"use one of the residual stream or of an MLP's output, or a transcoder of one layer", cmp.Or(what[site], site))
}

// checkScopeWidth refuses the largest dictionaries by their names, since those take long to fetch.
func checkScopeWidth(name string) error {
	match := scopeWidth.FindStringSubmatch(name)
	if match == nil {
		return nil
	}
	if thousands, _ := strconv.Atoi(match[1]); match[2] == "m" || 1000*thousands > nn.MaxSlots {
		return errors.New("it has more latents than a memory can hold; use a width of 262k or less")
	}
	return nil
}
