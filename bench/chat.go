package main

import (
	"context"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
)

// chat FOLDER renders and tokenizes a JSON list of conversations from standard input.
// The tokenizer is first serialised and read back, as it is in a model file's header.
func chat(_ context.Context, args []string) fields {
	tokenizer := must(tokenizers.Unmarshal(must(tokenizers.Marshal(must(tokenizers.Load(args[0]))))))
	var results []fields
	for _, messages := range given[[][]data.Message]() {
		if c, err := tokenizers.Chat(tokenizer, messages); err != nil {
			results = append(results, fields{"error": err.Error()})
		} else {
			ids := must(tokenizer.Encode(c.Text))
			results = append(results, fields{"text": c.Text, "contents": c.Contents, "ids": ids})
		}
	}
	return fields{"conversations": results}
}
