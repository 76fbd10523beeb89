package explorer

import (
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
)

func TestThePagesRequestsAreAnsweredOnTheNewerFamilies(t *testing.T) {
	const (
		prompt  = `"prompt": "The town met on"`
		changes = `"changes": [{"kind": "slot", "layer": 0, "index": 7, "gain": 5}]`
	)
	families := []string{"granitemoe", "mixtral", "qwen3_moe", "gemma2", "olmo2", "phi3", "smollm3", "qwen3_5"}
	for _, family := range families {
		e := start(t, TinyOf(family), Options{Corpus: data.Soliloquy})
		result[map[string]any](t, e, "model", "{}")
		result[map[string]any](t, e, "card", `{"layer": 1, "slot": 7}`)
		result[map[string]any](t, e, "generate", `{"tokens": 3, `+prompt+", "+changes+"}")
		for _, verb := range []string{"attribute", "lens", "attention", "graph"} {
			result[map[string]any](t, e, verb, "{"+prompt+", "+changes+"}")
		}
	}
}
