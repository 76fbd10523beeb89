package circuit

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
)

func smol(t *testing.T) *yat.Model { return Real(t, "HuggingFaceTB/SmolLM2-135M") }

func TestRealAgreement(t *testing.T) {
	train := Must(OpenTask(Reference(t, "agreement/train.jsonl")))
	test := Must(OpenTask(Reference(t, "agreement/test.jsonl")))
	c := Must(Find(t.Context(), smol(t), FindRequest{Task: train, Test: &test, Sizes: []int{100}, Pairs: 12}))
	if point := c.Curve[0]; c.Faithfulness < 0.8 || point.Completeness > 0.4 || point.RandomFaithfulness >= 0.05 {
		t.Errorf("the curve is %+v", c.Curve)
	}
}

func TestARealTaskWithShuffledAnswersHasNoCircuit(t *testing.T) {
	shuffled, absurd := Agreement(), Agreement()
	rng := rand.New(rand.NewPCG(0, 0))
	for i := range shuffled.Pairs {
		if pair := &shuffled.Pairs[i]; rng.IntN(2) == 0 {
			pair.Answer, pair.Wrong = pair.Wrong, pair.Answer
		}
		absurd.Pairs[i].Answer = Tokens{" banana"}
		absurd.Pairs[i].Wrong = Tokens{" pencil"}
	}
	for name, task := range map[string]Task{"shuffled": shuffled, "absurd": absurd} {
		c, err := Find(t.Context(), smol(t), FindRequest{Task: task, Sizes: []int{100}, Pairs: 12})
		if !errors.Is(err, ErrUnsolved) {
			t.Errorf("with %s answers it gives %v, and the error %v", name, c, err)
		}
	}
}

func TestRealIOI(t *testing.T) {
	// The name movers, the negative ones and the S-inhibition heads of Wang et al. (2022).
	published := strings.Fields("9.9 9.6 10.0 10.7 11.10 7.3 7.9 8.6 8.10")
	p := Must(Intervene(t.Context(), GPT2(t), InterveneRequest{Task: IOI(), Over: Heads, Pairs: 6}))
	found := slices.DeleteFunc(p.Top(10), func(e Effect) bool {
		return !slices.Contains(published, fmt.Sprintf("%d.%d", e.Layer, e.Index))
	})
	if len(found) < 7 {
		t.Errorf("only %d of the top ten are published heads\n%s", len(found), p)
	}
}

func TestRealGreaterThan(t *testing.T) {
	p := Must(Intervene(t.Context(), GPT2(t), InterveneRequest{Task: GreaterThan(), Over: FFNs, Pairs: 6}))
	last := slices.DeleteFunc(p.Top(len(p.Effects)), func(e Effect) bool { return e.Index != len(p.Tokens)-1 })
	if slices.ContainsFunc(last[:4], func(e Effect) bool { return e.Layer < 8 || e.Effect < 0 }) {
		t.Errorf("at the last token the top FFNs are %v", last[:4])
	}
}

// A question is a prompt that SmolLM2 answers, with a token that has nothing to do with it. The topic is some
// model-labelled words, any of which would tell a reader what the prompt is about.
type question struct {
	prompt, answer, absurd string
	topic                  lens.Words
}

func questions() (all []question) {
	for line := range strings.Lines(string(Must(os.ReadFile("testdata/answered.txt")))) {
		fields := strings.Split(strings.TrimSpace(line), "|")
		all = append(all, question{fields[0], fields[1], fields[2], strings.Fields(fields[1] + " " + fields[3])})
	}
	return all
}

func TestRealGraphsHoldTheirAnswersAndNeverEchoTheTarget(t *testing.T) {
	GoBackendOnly(t)
	var cuts, controls, unclear, explained []float64
	onTopic := 0
	for _, q := range questions() {
		g := Must(Graph(t.Context(), smol(t), GraphRequest{Prompt: q.prompt}))
		if g.Token.Token != q.answer || g.Error > 1e-3 {
			t.Errorf("after %q comes %q, with error %g", q.prompt, g.Token.Token, g.Error)
		}
		cuts = append(cuts, g.Check.Before/g.Check.After)
		controls = append(controls, g.Check.Before/g.Check.Random)
		unclear = append(unclear, g.Unclear)
		explained = append(explained, g.Explained)
		if slices.ContainsFunc(g.Shown(), func(group Group) bool {
			return !group.Less && slices.ContainsFunc(group.Words, q.topic.Has)
		}) {
			onTopic++
		} else {
			t.Logf("no shown group of %q names its topic", q.prompt)
		}

		absurd := Must(Graph(t.Context(), smol(t), GraphRequest{Prompt: q.prompt, Token: q.absurd}))
		for _, group := range absurd.Groups {
			if strings.Contains(strings.ToLower(group.Text), strings.ToLower(q.absurd[1:])) {
				t.Errorf("asked why %q leads to %q, a group says %q", q.prompt, q.absurd, group.Text)
			}
			if same := g.Node(group.Nodes[0]); same != nil && same.Text != group.Text {
				t.Errorf("%s reads %q for the answer, and its group %q for %q",
					same.ID, same.Text, group.Text, q.absurd)
			}
		}
	}
	for _, figures := range [][]float64{cuts, controls, unclear, explained} {
		slices.Sort(figures)
	}
	t.Logf("%d of %d graphs name their topic", onTopic, len(cuts))
	t.Logf("the top nodes cut by %.3g\nothers by %.3g\nunclear %.2f\nexplained %.2f",
		cuts, controls, unclear, explained)
	if len(cuts) != 20 || cuts[9] < 5 || controls[10] > 1.2 || onTopic < 14 {
		t.Error("the median cut is too small, that of the controls too large, or too few graphs name their topic")
	}
}

func TestARealSlotHasOneReading(t *testing.T) {
	g := Must(Graph(t.Context(), smol(t), GraphRequest{Prompt: "The capital of the state containing Dallas is"}))
	worded := 0
	for _, n := range g.Nodes {
		if n.Kind != SlotNode || n.Layer%8 != 0 {
			continue
		}
		read := Must(lens.Read(t.Context(), smol(t), lens.Request{Layer: &n.Layer, Slots: []int{n.Slot}})).Slots[0]
		if n.Activation < 0 {
			read = read.Signed(-1)
		}
		if !slices.Equal(n.Words, read.Words.First(3)) {
			t.Errorf("%s writes %v in the graph, and %v when it is read", n.ID, n.Words, read.Words)
		}
		worded += min(len(n.Words), 1)
	}
	texas := slices.IndexFunc(g.Groups, func(group Group) bool {
		return group.Fires.Has("Dallas") && group.Words.Has("Texas")
	})
	firstUnclear := slices.IndexFunc(g.Groups, func(group Group) bool { return !group.reads() })
	if worded < 3 || texas < 0 || texas > firstUnclear || slices.ContainsFunc(g.Groups[firstUnclear:], Group.reads) {
		t.Errorf("%d nodes have words; Texas is group %d, and the first with no words is %d",
			worded, texas, firstUnclear)
	}
}

func TestARealHoldShowsWhyTheAnswerGains(t *testing.T) {
	const quebec = "g23_298_8"
	request := GraphRequest{Prompt: "The capital of Canada is the city of", HoldGroup: quebec}
	g := Must(Graph(t.Context(), smol(t), request))
	group := g.Groups[slices.IndexFunc(g.Groups, func(group Group) bool { return group.ID == quebec })]
	held := group.Held
	montreal := slices.IndexFunc(held.Rivals, func(r Rival) bool { return r.Token.Token == " Montreal" })
	if held.After <= g.Probability || held.Loss <= 0 || montreal < 0 {
		t.Fatalf("the probability should rise while the logit falls: %+v", held)
	}
	rival := held.Rivals[montreal]
	if rival.After > rival.Before/2 || !strings.Contains(g.Story(), `" Montreal" 0.14 to`) {
		t.Errorf("the rival is %+v, and the story is\n%s", rival, g.Story())
	}
}

func TestWhatFiresARealSlotBelowZeroCountsForIt(t *testing.T) {
	slot := &Unit{Layer: 21, Slot: 73, Position: new(4)}
	request := GraphRequest{Prompt: "The opposite of hot is", Slot: slot, Hold: true, Groups: 3}
	g := Must(Graph(t.Context(), smol(t), request))
	strongest := g.Into(g.Nodes[0].ID)[0]
	if g.Nodes[0].Activation > -5 || strongest.Weight >= 0 || strongest.Effect <= 0 || g.Nodes[1].Score <= 0 {
		t.Errorf("the slot is %+v, its largest edge %+v, and the top node %+v", g.Nodes[0], strongest, g.Nodes[1])
	}
	if g.Check.After < g.Check.Before/2 || g.Groups[0].Score*g.Groups[0].Held.Loss <= 0 {
		t.Errorf("holding should agree with the scores:\n%s", g)
	}
}

func TestARealChatIsTracedFromItsLastTurn(t *testing.T) {
	model := Real(t, "HuggingFaceTB/SmolLM2-135M-Instruct")
	r := GraphRequest{Nodes: 40, Lens: lens.Exact, Means: madeUpMeans(model)}
	r.Messages = []data.Message{
		{Role: "user", Content: "Tell me about the weather."},
		{Role: "assistant", Content: strings.Repeat("It may rain today, or else the sun may shine. ", 25)},
		{Role: "user", Content: "What is the capital of Japan?"},
		{Role: "assistant", Content: "The capital of Japan is"},
	}
	g := Must(Graph(t.Context(), model, r))
	if g.Token.Token != " Tokyo" || g.Tokens[g.Past].Token != "What" || g.Error > 1e-3 {
		t.Errorf("the graph starts at %q, and says\n%s", g.Tokens[g.Past].Token, g)
	}
}
