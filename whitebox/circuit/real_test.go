package circuit

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
)

const gpt2, smol = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"

func open(t *testing.T, name string) *yat.Model {
	if os.Getenv("YATBOX_SLOW") == "" {
		t.Skip("set YATBOX_SLOW=1 to find circuits in real models")
	}
	return Must(yat.Open(t.Context(), name))
}

func TestRealAgreement(t *testing.T) {
	for _, name := range []string{gpt2, smol} {
		model := open(t, name)
		train, test := Must(OpenTask(Reference(t, "agreement/train.jsonl"))), Must(OpenTask(Reference(t, "agreement/test.jsonl")))
		c := Must(Find(t.Context(), model, FindRequest{Task: train, Test: &test, Sizes: []int{200, 500}}))
		if t.Log(c); c.Faithfulness < 0.9 || c.Curve[1].Completeness > 0.25 || c.Curve[2].RandomFaithfulness >= 0.05 {
			t.Errorf("%s has the curve %v", name, c.Curve)
		}
	}
}

func TestRealIOI(t *testing.T) {
	// The name movers, the negative ones and the S-inhibition heads of Wang et al. (2022).
	published := strings.Fields("9.9 9.6 10.0 10.7 11.10 7.3 7.9 8.6 8.10")
	p := Must(Intervene(t.Context(), open(t, gpt2), InterveneRequest{Task: IOI(), Over: Heads}))
	found := slices.DeleteFunc(p.Top(10), func(e Effect) bool { return !slices.Contains(published, fmt.Sprintf("%d.%d", e.Layer, e.Index)) })
	if t.Log(p); len(found) < 8 {
		t.Errorf("only %d of the top ten are published heads", len(found))
	}
}

func TestRealGreaterThan(t *testing.T) {
	p := Must(Intervene(t.Context(), open(t, gpt2), InterveneRequest{Task: GreaterThan(), Over: FFNs}))
	last := slices.DeleteFunc(p.Top(len(p.Effects)), func(e Effect) bool { return e.Index != len(p.Tokens)-1 })
	if t.Log(p); slices.ContainsFunc(last[:4], func(e Effect) bool { return e.Layer < 8 || e.Effect < 0 }) {
		t.Errorf("at the last token the top FFNs are %v", last[:4])
	}
}

func TestRealGraphsHoldTheAnswer(t *testing.T) {
	model := open(t, smol)
	means := Must(OrdinaryMeans(t.Context(), model))
	var cuts, controls []float64
	for line := range strings.Lines(string(Must(os.ReadFile("testdata/answered.txt")))) {
		prompt, answer, _ := strings.Cut(strings.TrimSpace(line), "|")
		g := Must(Graph(t.Context(), model, GraphRequest{Prompt: prompt, Means: means}))
		t.Logf("%q %q: %+.3v, explained %.2f, error %.0e", prompt, g.Token.Token, g.Check, g.Explained, g.Error)
		if g.Token.Token != answer || g.Error > 1e-3 {
			t.Errorf("after %q comes %q, with error %g", prompt, g.Token.Token, g.Error)
		}
		cuts, controls = append(cuts, g.Check.Before/g.Check.After), append(controls, g.Check.Before/g.Check.Random)
	}
	slices.Sort(cuts)
	slices.Sort(controls)
	if t.Logf("the top nodes cut by %.3g, and others by %.3g", cuts, controls); len(cuts) != 20 || cuts[9] < 5 || controls[10] > 1.2 {
		t.Error("the median cut is too small, or that of the controls too large")
	}
}
