package chat

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/ardanlabs/jinja"
	"github.com/ncruces/go-strftime"
	"github.com/yatbox/yatbox/data/textfile"
)

// A chatJob is a conversation to render. Only the process of chatprocess.go runs one.
type chatJob struct {
	Template Template
	Messages []Message
	Ending   ending

	parsed *jinja.Template
	now    time.Time
}

func (j *chatJob) run() (c Conversation, err error) {
	j.now = time.Now()
	source := strings.TrimSuffix(textfile.LineEnds.Replace(j.Template.Source), "\n") // as Python's Jinja does
	if j.parsed, err = jinja.Compile(source); err != nil {
		return c, err
	}
	if c.Text, err = j.render(j.Messages); err == nil && j.Ending != afterLastMessage { // A corpus needs no places.
		c.Contents = make([]Span, len(j.Messages))
		j.locate(&c, 0, len(j.Messages))
	}
	return c, err
}

func (j *chatJob) render(messages []Message) (string, error) {
	const lastWord = "CONTINUE_FINAL_MESSAGE_TAG" // transformers' own, which it follows with a space
	list := make([]jinja.Value, len(messages))
	for i, m := range messages {
		if j.Ending == inLastMessage && i == len(messages)-1 {
			m.Content += lastWord + " "
		}
		list[i] = jinja.NewDict()
		list[i].AsDict().Set("role", jinja.NewString(m.Role))
		list[i].AsDict().Set("content", jinja.NewString(m.Content))
	}
	values := map[string]jinja.Value{
		"messages": jinja.NewList(list), "add_generation_prompt": jinja.NewBool(j.Ending == beforeReply),
		"tools": jinja.None(), "documents": jinja.None(),
		"strftime_now": ofText(func(format string) (string, error) { return strftime.Format(format, j.now), nil }),
		"raise_exception": ofText(func(message string) (string, error) {
			return "", Refusal("the chat template refuses these messages: " + message)
		}),
	}
	maps.Copy(values, jinja.FromGoValue(j.Template.Tokens).AsDict().Data)
	text, err := j.parsed.RenderValues(values)
	if len(text) > chatTextLimit {
		return "", fmt.Errorf("it wrote more than the limit of %d MiB", chatTextLimit>>20)
	} else if err != nil || j.Ending != inLastMessage {
		return text, err
	}
	text, after, found := strings.CutLast(text, lastWord)
	if !found {
		return "", Refusal("the chat template leaves out the assistant's last message; end with the user's")
	} else if !strings.HasPrefix(after, " ") { // The template trims.
		text = strings.TrimRightFunc(text, unicode.IsSpace)
	}
	return text, nil
}

func ofText(function func(string) (string, error)) jinja.Value {
	return jinja.NewCallable("function", func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
		if len(args) != 1 || !args[0].IsString() {
			return jinja.None(), errors.New("strftime_now and raise_exception take one text")
		}
		text, err := function(args[0].AsString())
		return jinja.NewString(text), err
	})
}

// locate finds some messages' contents by rendering them between marks. That is believed only if the
// marks change nothing else. They do if the template trims, so they are then put inside the white space;
// and if it looks into a content, so that one is sought by halves and left unknown.
func (j *chatJob) locate(c *Conversation, from, to int) {
	for _, trim := range []func(string) string{strings.Clone, strings.TrimSpace} {
		messages, mark := slices.Clone(j.Messages), fmt.Sprint(rand.Uint64()) // No filter changes digits.
		for i := from; i < to; i++ {
			kept := trim(messages[i].Content)
			messages[i].Content = strings.Replace(messages[i].Content, kept, fmt.Sprint(mark, 2*i, mark, kept, mark, 2*i+1, mark), 1)
		}
		marked, err := j.render(messages)
		text, places := unmark(marked, mark)
		if err != nil || text != c.Text {
			continue
		}
		for i := from; i < to; i++ {
			start, opened := places[2*i]
			end, closed := places[2*i+1]
			if !opened { // The template cut off the start, as Qwen 3's does a reply's reasoning.
				start = end - len(sharedEnd(text[:end], trim(j.Messages[i].Content)))
			}
			if closed && start <= end {
				c.Contents[i] = Span{start, end}
			}
		}
		return
	}
	if middle := (from + to) / 2; middle > from {
		j.locate(c, from, middle)
		j.locate(c, middle, to)
	}
}

// unmark takes out each number that is between two marks, and says where it last stood.
func unmark(marked, mark string) (string, map[int]int) {
	var text strings.Builder
	places := map[int]int{}
	for i, piece := range strings.Split(marked, mark) {
		if i%2 == 0 {
			text.WriteString(piece)
		} else if number, err := strconv.Atoi(piece); err == nil {
			places[number] = text.Len()
		}
	}
	return text.String(), places
}

// sharedEnd is the longest end of content with which text ends. It starts after a space or a tag,
// since the template's own words may end with the same few characters as what was cut.
func sharedEnd(text, content string) string {
	previous := ' '
	for at, r := range content {
		if (unicode.IsSpace(previous) || previous == '>' || previous == ']') && strings.HasSuffix(text, content[at:]) {
			return strings.TrimLeftFunc(content[at:], unicode.IsSpace)
		}
		previous = r
	}
	return ""
}
