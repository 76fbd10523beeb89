package subject

import (
	"context"
	"regexp"
	"strings"

	"github.com/yatbox/yatbox/data/names"
	"github.com/yatbox/yatbox/yat"
)

// examples show a model how a question and its answer become a sentence that ends in the answer.
const examples = `Who painted Guernica? Dali
Guernica was painted by Dali.

Where did Ann Lee die? Rome
Ann Lee died in Rome.

What is the currency of Chile? yen
The currency of Chile is the yen.

Which firm builds the Vespa? Fiat
The Vespa is built by Fiat.

What does Tom Ford teach? art
Tom Ford teaches art.

`

// findOpenings gives each question the start of a sentence that leads up to its answer. The model writes it, from the subject's
// name on. A value that had to bring out the bare answer would bring it out after any question.
func findOpenings(ctx context.Context, model *yat.Model, slots []*Slot) error {
	const mostTokens = 16
	var questions []*Fact
	var cues []Cue
	for _, slot := range slots {
		for i, f := range slot.Facts {
			if name := slot.Names[0]; f.Chat && f.opening == "" && !f.isSentence(name) {
				slot.Facts[i].opening = Fill(topicOf(f.Template), name)
				cue, _ := Plain(model, examples).Opener(model, Fill(f.Template, name)+" "+f.Answer+"\n"+slot.Facts[i].opening) // It is teachable.
				questions, cues = append(questions, &slot.Facts[i]), append(cues, cue)
			}
		}
	}
	replies, err := Replies(ctx, model, cues, mostTokens, func(int, int) {})
	for i, reply := range replies {
		questions[i].opening += upToAnswer(reply, questions[i].Answer)
	}
	return err
}

var topic, lastWords = regexp.MustCompile(`\bthe ((\pL+ ){0,4}\{\})`), regexp.MustCompile(`( [\p{Lu}\pN]\S*)+$| \S+$`)

// topicOf is the words of a question that its answer starts with, such as "The capital of {}".
func topicOf(template string) string {
	if found := topic.FindStringSubmatch(template); found != nil {
		return "The " + found[1]
	}
	return Blank
}

// upToAnswer cuts the rest of a sentence before its answer or, if the model gave one of its own, before that.
func upToAnswer(rest, answer string) string {
	rest, _, _ = strings.Cut(rest, "\n")
	if at := names.WholeWords(rest, answer); at != nil {
		return strings.TrimRight(rest[:at[0]], " ")
	}
	return lastWords.ReplaceAllString(rest, "")
}
