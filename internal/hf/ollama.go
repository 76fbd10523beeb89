package hf

import (
	"maps"
	"slices"
	"strings"
)

// mendOllama changes a file that Ollama's own converter wrote into what llama.cpp's would have. Ollama's program knows
// what its files leave unsaid. Other files are left alone.
func mendOllama(metadata map[string]any, c checkpoint) {
	switch metadata["general.architecture"] {
	case "gemma3":
		mendOllamaGemma(metadata, c)
	case "llama":
		tokens, _ := metadata["tokenizer.ggml.tokens"].([]string)
		pre, _ := metadata["tokenizer.ggml.pre"].(string)
		if (pre == "" || pre == "default") && slices.Contains(tokens, "<|eot_id|>") { // Only Llama 3 has that token.
			metadata["tokenizer.ggml.pre"] = "llama-bpe"
		}
	}
}

func mendOllamaGemma(metadata map[string]any, c checkpoint) {
	const epsilon = "gemma3.attention.layer_norm_rms_epsilon"
	tensors := len(c)
	maps.DeleteFunc(c, func(name string, _ entry) bool { return hasAnyPrefix(name, "v.", "mm.") })
	sees := len(c) < tensors
	global, local := metadata["gemma3.rope.global.freq_base"], metadata["gemma3.rope.local.freq_base"]
	if !sees && global == nil && local == nil && metadata[epsilon] != nil {
		return
	}
	// Some files have Gemma 2's soft cap, which Gemma 3 does not use.
	maps.DeleteFunc(metadata, func(key string, _ any) bool {
		return hasAnyPrefix(key, "gemma3.vision.", "gemma3.mm.", "gemma3.rope.global.", "gemma3.rope.local.",
			"gemma3.final_logit_softcapping", "gemma3.attn_logit_softcapping")
	})
	missing := map[string]any{
		"gemma3.rope.freq_base":           global,
		"gemma3.rope.freq_base_swa":       local,
		"tokenizer.chat_template":         gemmaTemplate,
		"tokenizer.ggml.add_space_prefix": false,
	}
	const longContext = 131072 // The models of 4B and more have it, by stretching their positions.
	if context, _ := metadata["gemma3.context_length"].(uint32); sees || context >= longContext {
		missing["gemma3.rope.scaling.factor"] = 8
	}
	for key, value := range missing {
		if metadata[key] == nil && value != nil {
			metadata[key] = value
		}
	}
}

func hasAnyPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// gemmaTemplate writes Gemma 3's turns. The model has no system turn, so such a message opens the first user's.
const gemmaTemplate = `{{ bos_token }}
{%- set has_system = messages[0].role == 'system' -%}
{%- for message in (messages[1:] if has_system else messages) -%}
{{ '<start_of_turn>' + ('model' if message.role == 'assistant' else message.role) + '\n' }}
{%- if loop.first and has_system -%}{{ messages[0].content + '\n\n' }}{%- endif -%}
{{ message.content | trim }}{{ '<end_of_turn>\n' }}
{%- endfor -%}
{%- if add_generation_prompt -%}{{ '<start_of_turn>model\n' }}{%- endif -%}`
