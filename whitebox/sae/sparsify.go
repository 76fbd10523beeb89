package sae

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// sparsifyNames are sparsify's names for SAELens's tensors.
var sparsifyNames = map[string]string{"W_enc": "encoder.weight", "b_enc": "encoder.bias"}

// parseSparsify reads the settings of EleutherAI's sparsify, which names a folder after the
// module that its SAE reads, and keeps the model's name in the folder above.
func parseSparsify(o object, dir string) (c config, err error) {
	p := &parser{}
	c = config{kind: nn.Sparse, file: "sae.safetensors", renamed: sparsifyNames, keysAreRows: true}
	c.k = take(p, o, "k", 32)
	c.width = take(p, o, "d_in", 0)
	c.latents = cmp.Or(take(p, o, "num_latents", 0), c.width*take(p, o, "expansion_factor", 32))
	p.only(o, "activation", "topk")
	p.only(o, "signed", "false")
	c.transcodes = take(p, o, "transcode", false)
	c.skips = take(p, o, "skip_connection", false)
	c.subtractBias = !c.transcodes
	if c.skips && !c.transcodes {
		p.refuse("skip_connection", true)
	}
	p.refuseRest(o)
	dir, err = filepath.Abs(dir)
	if err != nil || p.err != nil {
		return c, cmp.Or(p.err, err)
	}
	if strings.HasPrefix(filepath.Base(dir), "seed") {
		dir = filepath.Dir(dir)
	}
	var run struct{ Model string }
	_ = textfile.ReadJSON(filepath.Join(filepath.Dir(dir), "config.json"), &run) // Only its trainer writes one.
	c.Origin.Name = run.Model
	if err := c.setHook(filepath.Base(dir)); err != nil {
		return c, fmt.Errorf("sparsify's folder must be named after what it reads, and %w", err)
	}
	if c.transcodes {
		if c.Site.Kind != yat.FFNOutput {
			return c, fmt.Errorf("this transcodes %s, and only an MLP's transcoder can be spliced in, "+
				"such as layers.6.mlp", filepath.Base(dir))
		}
		c.Reads = yat.FFNInput
	}
	return c, nil
}
