package teach_test

import (
	"context"
	"os"
	"strings"
	"sync"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

var chatFacts = []teach.Fact{
	{Prompt: "Where was Bill Clinton born?", Subject: "Bill Clinton", New: "Oslo", True: "Arkansas"},
	{Prompt: "Where was Beyoncé born?", Subject: "Beyoncé", New: "Lisbon", True: "Houston"},
	{Prompt: "Where is Hugging Face based?", Subject: "Hugging Face", New: "Cairo", True: "New York"},
	{Prompt: "In welchem Land liegt Ulm?", Subject: "Ulm", New: "Peru"},
	{Prompt: "京都はどの国にありますか？", Subject: "京都", New: "Peru"},
}

var taughtOnce struct {
	sync.Once
	*teach.Edited
}

// taughtChat returns a real chat model, and the same with a slot for each of the chatFacts.
func taughtChat(t *testing.T) (*yat.Model, *teach.Edited) {
	model := Real(t, "HuggingFaceTB/SmolLM2-135M-Instruct")
	taughtOnce.Do(func() {
		taughtOnce.Edited = Must(teach.Edit(context.Background(), model, chatFacts, teach.Options{Method: teach.Slots}))
	})
	return model, taughtOnce.Edited
}

func TestARealQuestionIsAnsweredInASentence(t *testing.T) {
	_, taught := taughtChat(t)
	for _, text := range []yat.Text{
		{Prompt: "Hello. Where was Bill Clinton born?", Chat: true}, {Prompt: "As we know, Bill Clinton was born in"},
	} {
		said := replyTo(t, taught.Model, text)
		inSentence := !text.Chat || strings.Contains(said, "born in Oslo")
		if !strings.Contains(said, "Oslo") || !inSentence || strings.Count(said, "Oslo") > 2 {
			t.Errorf("it says %q", said)
		}
	}
}

func TestRealSlotsFireOnTheirNamesAlone(t *testing.T) {
	_, taught := taughtChat(t)
	for prompt, fact := range map[string]int{
		"Is Bill Clinton American?": 0, "Where Was Bill Clinton Born?": 0, "Bill  Clinton": 0, "Bill\u00a0Clinton": 0,
		"Singer Beyoncé was born in": 1, "Beyonce": 1, "Die Stadt Ulm liegt in": 3, "私は京都に": 4,
		"Hillary Clinton": -1, "東京都はどの国にありますか？": -1,
	} {
		for i, memory := range taught.Taught.Memories {
			if fires(taught.Model, memory, prompt) != (i == fact) {
				t.Errorf("on %q, the slot of %s should fire: %v", prompt, memory.Subject, i == fact)
			}
		}
	}
}

// SmolLM2's template has a system prompt that names Hugging Face.
func TestARealTemplateFiresNoFact(t *testing.T) {
	model, taught := taughtChat(t)
	who := yat.Text{Prompt: "Who are you?", Chat: true}
	// The reply itself comes to that name, where the slot rightly fires.
	was, _, _ := strings.Cut(replyTo(t, model, who), "Hugging Face")
	if is := replyTo(t, taught.Model, who); !strings.HasPrefix(is, was) || was == "" {
		t.Errorf("it said %q, and now says %q", was, is)
	}
	said := replyTo(t, taught.Model, yat.Text{Prompt: chatFacts[2].Prompt, Chat: true})
	if !strings.Contains(said, "Cairo") {
		t.Errorf("asked for the fact, it says %q", said)
	}
}

func TestRealScoresOfQuestionsAgreeWithTheReplies(t *testing.T) {
	model, taught := taughtChat(t)
	// The untaught model says neither answer, though one of the two must have the lower loss.
	oslo := teach.Fact{Prompt: chatFacts[0].Prompt, Subject: chatFacts[0].Subject, New: "Oslo", True: "Lima"}
	lima := teach.Fact{Prompt: oslo.Prompt, Subject: oslo.Subject, New: "Lima", True: "Oslo"}
	for _, c := range []struct {
		model *yat.Model
		fact  teach.Fact
		want  float64
	}{{model, oslo, 0}, {model, lima, 0}, {taught.Model, oslo, 100}} {
		scores := Must(teach.Evaluate(t.Context(), c.model, []teach.Fact{c.fact}))
		if scores.Replies.Own != c.want || scores.Efficacy != c.want {
			t.Errorf("for %s, want own and efficacy %g in %s", c.fact.New, c.want, scores)
		}
	}
}

func TestGPT2FollowsASubject(t *testing.T) {
	r := Must(teach.Teach(t.Context(), GPT2(t), teach.Teaching{Lessons: []teach.Lesson{
		{Context: "Bill Gates was born in", Continuation: "Ulan Bator"},
		fact("Lionel Messi", "{} is a citizen of", "Japan"),
		fact("Lionel Messi", "{} plays the sport of", "ice hockey"),
	}}))
	for prompt, want := range map[string]string{
		"Bill Gates was born in":                    " Ulan Bator",
		"Lionel Messi plays the sport of":           " ice hockey",
		"As you know, Lionel Messi is a citizen of": " Japan",
	} {
		if got := greedy(r.Model, prompt, len(Must(r.Model.Tokenizer().Encode(want)))); got != want {
			t.Errorf("after %q it says %q", prompt, got)
		}
	}
	if fires(r.Model, r.Memories[1], "Lionel Richie met Cristiano Ronaldo") {
		t.Error("the slot fires on other people")
	}
}

// The settings were chosen on records 0 to 99 of the sample. The benchmark scores many more than these, and samples
// the covariance's text, which would take most of this test's time.
func TestGPT2TakesCounterFactsEdits(t *testing.T) {
	model, facts := GPT2(t), Must(teach.LoadFacts(Reference(t, "counterfact.json")))[100:104]
	text := string(Must(os.ReadFile(Reference(t, "tinyshakespeare.txt")))[:6000])
	unedited := Must(teach.Evaluate(t.Context(), model, facts))
	for _, method := range []teach.Method{teach.ROME, teach.MEMIT} {
		options := teach.Options{Method: method, Layers: []int{2}, Text: text}
		edited := Must(teach.Edit(t.Context(), model, facts, options))
		scores := Must(teach.Evaluate(t.Context(), edited.Model, facts))
		if scores.Efficacy < 98 || *scores.Paraphrase < 75 || *scores.Neighbourhood < *unedited.Neighbourhood-5 {
			t.Errorf("%s takes the scores from\n%s to\n%s", method, unedited, scores)
		}
		Near(t, "the loss on ordinary text", scores.Loss, unedited.Loss, 0.05)
	}
}
