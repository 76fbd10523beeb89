package subject

import (
	"context"
	"regexp"
	"strings"

	"github.com/yatbox/yatbox/data/names"
	"github.com/yatbox/yatbox/whitebox/teach/internal/prompts"
	"github.com/yatbox/yatbox/yat"
)

// workedExamples show a model how a question and its answer become a sentence that ends in the answer.
const workedExamples = `Who painted Guernica? Dali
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

// writeLeadIns gives each question the start of a sentence that leads up to its answer. The model writes it, from the
// subject's name on. A value that had to bring out the bare answer would bring it out after any question.
func writeLeadIns(ctx context.Context, model *yat.Model, slots []*Slot) error {
	const mostTokens = 16
	frame := prompts.Plain(model, workedExamples)
	var questions []*Fact
	var pairs []prompts.Pair
	var subjects []string
	for _, slot := range slots {
		name := slot.Names[0]
		for i := range slot.Facts {
			f := &slot.Facts[i]
			wholeReply := strings.Contains(f.Answer, name) || endsSentence(f.Answer)
			if !f.Chat || f.leadIn != "" || wholeReply {
				continue
			}
			prompt := prompts.Fill(f.Template, name) + " " + f.Answer + "\n" + prompts.Fill(topicOf(f.Template), name)
			pair, err := frame.Question(model, prompt)
			if err != nil {
				return err
			}
			questions = append(questions, f)
			pairs = append(pairs, pair)
			subjects = append(subjects, name)
		}
	}
	replies, err := prompts.Replies(ctx, model, pairs, mostTokens, prompts.Quiet)
	for i, reply := range replies {
		f := questions[i]
		f.leadIn = topicOf(f.Template) + strings.ReplaceAll(upToAnswer(reply, f.Answer), subjects[i], prompts.Blank)
	}
	return err
}

func endsSentence(text string) bool { return strings.TrimRight(text, ".!?。\n") != text }

var (
	topic     = regexp.MustCompile(`\bthe ((\pL+ ){0,4}\{\})`)
	lastWords = regexp.MustCompile(`( [\p{Lu}\pN]\S*)+$| \S+$`)
)

// topicOf returns the words of a question that its answer starts with, such as "The capital of {}".
func topicOf(template string) string {
	if found := topic.FindStringSubmatch(template); found != nil {
		return "The " + found[1]
	}
	return prompts.Blank
}

// upToAnswer cuts the rest of a sentence before its answer or, if the model gave an answer of its own, before that.
func upToAnswer(rest, answer string) string {
	rest, _, _ = strings.Cut(rest, "\n")
	if at := names.WholeWords(rest, answer); at != nil {
		return strings.TrimRight(rest[:at[0]], " ")
	}
	return lastWords.ReplaceAllString(rest, "")
}
