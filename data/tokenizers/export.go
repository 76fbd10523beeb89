package tokenizers

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"slices"
)

// PretrainedFiles returns, by name, the files from which transformers and [Load] read a
// tokenizer with its start and end tokens and its chat template.
func PretrainedFiles(t Tokenizer) (map[string][]byte, error) {
	b, ok := t.(*BPE)
	if !ok {
		return nil, errors.New("a tokenizer of characters has no place in Hugging Face's format; keep the model file, or train on words")
	}
	type object = map[string]any
	config := object{"tokenizer_class": "PreTrainedTokenizerFast", "model_input_names": []string{"input_ids", "attention_mask"}, "bos_token": nil}
	generation := object{}
	if start := b.special.Start; len(start) > 0 {
		config["bos_token"], generation["bos_token_id"] = b.tokens[start[0]], start[0]
	}
	if end := b.special.End; len(end) > 0 {
		config["eos_token"], generation["eos_token_id"] = b.tokens[end[0]], end
	}
	if b.chat != nil && b.chat.Fault != "" {
		return nil, errors.New(b.chat.Fault)
	} else if b.chat != nil {
		config["chat_template"] = b.chat.Source
		for role, token := range b.chat.Tokens {
			if role != "bos_token" || len(b.special.Start) > 0 {
				config[role] = token
			}
		}
	}
	pipeline := struct {
		bpeSpec
		PostProcessor any `json:"post_processor"`
	}{bpeSpec: b.spec}
	if b.addsStart {
		pipeline.PostProcessor = b.startTemplate()
	}
	files, failed := map[string][]byte{}, error(nil)
	for name, content := range map[string]any{"tokenizer.json": &pipeline, "tokenizer_config.json": config, "generation_config.json": generation} {
		encoded, err := json.Marshal(content, json.Deterministic(true), jsontext.WithIndent("  "))
		files[name], failed = encoded, cmp.Or(failed, err)
	}
	return files, failed
}

// startTemplate is the post-processor that puts the start tokens before a text.
func (b *BPE) startTemplate() any {
	type object = map[string]any
	var start []object
	special := object{}
	for _, id := range b.special.Start {
		name := b.tokens[id]
		start, special[name] = append(start, object{"SpecialToken": object{"id": name, "type_id": 0}}), object{"id": name, "ids": []int32{id}, "tokens": []string{name}}
	}
	text := func(id string) []object {
		return slices.Concat(start, []object{{"Sequence": object{"id": id, "type_id": 0}}})
	}
	return object{"type": "TemplateProcessing", "single": text("A"), "pair": append(text("A"), text("B")...), "special_tokens": special}
}
