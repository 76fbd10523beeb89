package refit_test

import (
	"os"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/refit"
)

// Slots are chosen for their effect on the token, but a passage must never be chosen for holding it.
func TestRealPassagesDoNotEchoAnAbsurdToken(t *testing.T) {
	GoBackendOnly(t)
	model := Real(t, "HuggingFaceTB/SmolLM2-135M")
	prose := string(Must(os.ReadFile("../teach/ordinary.txt")))
	options := refit.Options{Layers: []int{27}, Slots: 128, K: 16, Tokens: 700}
	spliced := Must(Must(refit.Run(t.Context(), model, data.PiecesOf("prose", prose), options)).Splice(model))
	for prompt, absurd := range map[string]string{
		"The capital of Japan is the city of": " flour",
		"The heart pumps":                     " mayor",
		"The opposite of hot is":              " bridge",
		"Bees collect nectar to make":         " coach",
	} {
		if !strings.Contains(prose, absurd) {
			t.Fatalf("the corpus lacks %q, so no passage could hold it", absurd)
		}
		e := Must(
			whitebox.ExplainByExample(t.Context(), spliced, whitebox.ExampleRequest{Prompt: prompt, Token: absurd}),
		)
		for _, slot := range e.Slots {
			text := slot.Prototype.Text
			if text != nil && (text.Token == absurd || strings.HasPrefix(text.After, absurd)) {
				t.Errorf("a passage echoes the question:\n%s", e)
			}
		}
		// The text must show how unlikely the token is.
		if len(e.Slots) != 5 || strings.Contains(e.String(), "probability 0.000,") {
			t.Error(e)
		}
	}
}
