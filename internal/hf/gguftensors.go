package hf

import "github.com/yatbox/yatbox/yat/nn"

// ggufLayout is how llama.cpp names the layers of every family.
var ggufLayout = family{layer: "blk.%d."}

// ggufTensors serves every architecture, since llama.cpp gives them the same names and layout.
func ggufTensors(name string, config nn.Config, c checkpoint) sources {
	tensors := sources{
		"tokens":              plain("token_embd.weight"),
		"positions":           plain("position_embd.weight"),
		"qkv.weight":          transposed("attn_q.weight", "attn_k.weight", "attn_v.weight"),
		"qkv.bias":            plain("attn_q.bias", "attn_k.bias", "attn_v.bias"),
		"mix.weight":          transposed("attn_output.weight"),
		"mix.bias":            plain("attn_output.bias"),
		"memories.0.gates":    transposed("ffn_gate.weight"),
		"memories.0.keys":     transposed("ffn_up.weight"),
		"memories.0.key_bias": plain("ffn_up.bias"),
		"memories.0.values":   transposed("ffn_down.weight"),
		"memories.0.bias":     plain("ffn_down.bias"),
		"unembedding":         plain("output.weight"),
	}
	for ours, theirs := range map[string]string{
		"attention_norm":        "attn_norm",
		"query_norm":            "attn_q_norm",
		"key_norm":              "attn_k_norm",
		"attention_output_norm": "post_attention_norm",
		"ffn_norm":              "ffn_norm",
		"ffn_output_norm":       "post_ffw_norm",
		"final_norm":            "output_norm",
	} {
		tensors[ours+".gain"] = plain(theirs + ".weight")
		tensors[ours+".bias"] = plain(theirs + ".bias")
	}
	if c.has("blk.0.attn_qkv.weight") {
		tensors["qkv.weight"] = transposed("attn_qkv.weight")
		tensors["qkv.bias"] = plain("attn_qkv.bias")
	}
	if config.Routing.Routed() {
		const both = "ffn_gate_up_exps.weight"
		tensors["memories.0.router"] = transposed("ffn_gate_inp.weight")
		tensors["memories.0.gates"] = transposed("ffn_gate_exps.weight").or(halfOf(both, firstHalf))
		tensors["memories.0.keys"] = transposed("ffn_up_exps.weight").or(halfOf(both, secondHalf))
		tensors["memories.0.values"] = transposed("ffn_down_exps.weight")
	}
	if name == "phi3" {
		tensors["memories.0.gates"] = halfOf("ffn_up.weight", firstHalf)
		tensors["memories.0.keys"] = halfOf("ffn_up.weight", secondHalf)
	}
	if name == "llama" || name == "granitemoe" || name == "smollm3" {
		// Their queries and keys turn in pairs of neighbours, and ours in two halves.
		width := config.HeadWidth()
		turned := (config.Heads + config.KVHeads()) * width // The values' rows come after these.
		for _, field := range []string{"qkv.weight", "qkv.bias"} {
			s := tensors[field]
			s.order = func(row int) int {
				if row >= turned {
					return row
				}
				return row/width*width + row%2*width/2 + row%width/2
			}
			tensors[field] = s
		}
	}
	return tensors
}
