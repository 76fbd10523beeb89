package tokenizers

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"slices"
)

type object = map[string]any

// PretrainedFiles returns, by name, the files from which transformers and [Load] read a tokenizer with its start and
// end tokens and its chat template. With addsStart, the tokenizer puts the start token before a text.
// The entries of sampling go into generation_config.json, beside the tokens' ids.
func PretrainedFiles(t Tokenizer, addsStart bool, sampling map[string]jsontext.Value) (map[string][]byte, error) {
	b, err := exportable(t)
	if err != nil {
		return nil, err
	}
	pipeline := struct {
		bpeSpec
		PostProcessor any `json:"post_processor"`
	}{bpeSpec: b.spec}
	if addsStart {
		pipeline.PostProcessor = b.startTemplate()
	}
	files := map[string][]byte{}
	for name, content := range map[string]any{
		"tokenizer.json":         &pipeline,
		"tokenizer_config.json":  b.exportedConfig(),
		"generation_config.json": b.generationConfig(sampling),
	} {
		encoded, err := json.Marshal(content, json.Deterministic(true), jsontext.WithIndent("  "))
		if err != nil {
			return nil, err
		}
		files[name] = encoded
	}
	return files, nil
}

func exportable(t Tokenizer) (*BPE, error) {
	b, ok := t.(*BPE)
	if !ok {
		return nil, errors.New("a tokenizer of characters has no place in Hugging Face's format, or in GGUF; " +
			"keep the model file, or train on words")
	}
	if b.chat != nil && b.chat.Fault != "" {
		return nil, errors.New(b.chat.Fault)
	}
	return b, nil
}

func (b *BPE) exportedConfig() object {
	config := object{
		"tokenizer_class":   "PreTrainedTokenizerFast",
		"model_input_names": []string{"input_ids", "attention_mask"},
	}
	if len(b.special.Start) > 0 {
		config["bos_token"] = b.tokens[b.special.Start[0]]
	}
	if len(b.special.End) > 0 {
		config["eos_token"] = b.tokens[b.special.End[0]]
	}
	if b.chat != nil {
		config["chat_template"] = b.chat.Source
		for name, token := range b.chat.Tokens {
			config[name] = token
		}
	}
	if len(b.special.Start) == 0 {
		config["bos_token"] = nil // Were it left out, a reader would take the default one.
	}
	return config
}

func (b *BPE) generationConfig(sampling map[string]jsontext.Value) object {
	config := object{}
	for key, value := range sampling {
		config[key] = value
	}
	if len(b.special.Start) > 0 {
		config["bos_token_id"] = b.special.Start[0]
	}
	if len(b.special.End) > 0 {
		config["eos_token_id"] = b.special.End
	}
	return config
}

// startTemplate is the post-processor that puts the start tokens before a text.
func (b *BPE) startTemplate() any {
	var start []object
	special := object{}
	for _, id := range b.special.Start {
		name := b.tokens[id]
		start = append(start, object{"SpecialToken": object{"id": name, "type_id": 0}})
		special[name] = object{"id": name, "ids": []int32{id}, "tokens": []string{name}}
	}
	text := func(id string) []object {
		return slices.Concat(start, []object{{"Sequence": object{"id": id, "type_id": 0}}})
	}
	return object{
		"type":           "TemplateProcessing",
		"single":         text("A"),
		"pair":           append(text("A"), text("B")...),
		"special_tokens": special,
	}
}
