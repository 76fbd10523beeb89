package chat

import (
	"bytes"
	"encoding/json"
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

// A job is a conversation to render. Only the second process runs one; see process.go.
type job struct {
	Template Template
	Messages []Message
	// OpenReply ends the text where a reply starts, and asks for the places of the messages' contents.
	OpenReply bool
	// Variables is the template's own, as JSON.
	Variables []byte
	// Now is fixed, so that the date is the same in every rendering of one job.
	Now time.Time

	parsed *jinja.Template
}

func (j *job) run() (c Conversation, err error) {
	source := strings.TrimSuffix(textfile.WithPlainLineEnds(j.Template.Source), "\n") // as Python's Jinja does
	j.parsed, err = jinja.Compile(source)
	if err != nil {
		return c, err
	}
	c.Text, err = j.render(j.Messages)
	if err == nil && j.OpenReply {
		c.Contents = make([]Span, len(j.Messages))
		j.locate(&c, 0, len(j.Messages))
	}
	return c, err
}

// render runs the template with the variables that transformers gives it.
func (j *job) render(messages []Message) (string, error) {
	list := make([]jinja.Value, len(messages))
	for i, m := range messages {
		list[i] = jinja.NewDict()
		list[i].AsDict().Set("role", jinja.NewString(m.Role))
		list[i].AsDict().Set("content", jinja.NewString(m.Content))
	}
	values := map[string]jinja.Value{
		"messages":              jinja.NewList(list),
		"add_generation_prompt": jinja.NewBool(j.OpenReply),
		"tools":                 jinja.None(),
		"documents":             jinja.None(),
		"strftime_now": ofText(func(format string) (string, error) {
			return strftime.Format(format, j.Now), nil
		}),
		"raise_exception": ofText(func(message string) (string, error) {
			return "", Refusal("the chat template refuses these messages: " + message)
		}),
	}
	maps.Copy(values, jinja.FromGoValue(j.Template.Tokens).AsDict().Data)
	var variables map[string]any
	decoder := json.NewDecoder(bytes.NewReader(j.Variables))
	decoder.UseNumber() // A whole number is then written without a point.
	if err := decoder.Decode(&variables); err != nil {
		return "", err
	}
	for name, value := range variables {
		values[name] = jinja.FromGoValue(value)
	}
	text, err := j.parsed.RenderValues(values)
	if len(text) > textLimit {
		return "", fmt.Errorf("it wrote more than the limit of %d MiB", textLimit>>20)
	}
	return text, err
}

// ofText makes a function of one string callable from a template.
func ofText(function func(string) (string, error)) jinja.Value {
	return jinja.NewCallable("function", func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
		if len(args) != 1 || !args[0].IsString() {
			return jinja.None(), errors.New("strftime_now and raise_exception take one text")
		}
		text, err := function(args[0].AsString())
		return jinja.NewString(text), err
	})
}

// locate finds where the contents of the messages from:to are in the text. It renders them again between marks, and
// believes the marks only if they changed nothing else. If the template trims contents, the marks must go inside the
// white space. If it looks into a content, no marks work, so that message is isolated by halving and left unknown.
func (j *job) locate(c *Conversation, from, to int) {
	if j.locateByMarks(c, from, to, strings.Clone) || j.locateByMarks(c, from, to, strings.TrimSpace) {
		return
	}
	if middle := (from + to) / 2; middle > from {
		j.locate(c, from, middle)
		j.locate(c, middle, to)
	}
}

// locateByMarks puts the numbers 2i and 2i+1 round what trim keeps of message i. It reports whether that worked.
func (j *job) locateByMarks(c *Conversation, from, to int, trim func(string) string) bool {
	mark := fmt.Sprint(rand.Uint64()) // No filter changes digits.
	numbered := func(number int) string { return mark + strconv.Itoa(number) + mark }
	messages := slices.Clone(j.Messages)
	for i := from; i < to; i++ {
		kept := trim(messages[i].Content)
		messages[i].Content = strings.Replace(messages[i].Content, kept, numbered(2*i)+kept+numbered(2*i+1), 1)
	}
	marked, err := j.render(messages)
	text, places := unmark(marked, mark)
	if err != nil || text != c.Text {
		return false
	}
	for i := from; i < to; i++ {
		start, opened := places[2*i]
		end, closed := places[2*i+1]
		if !opened { // The template cut off the start, as Qwen 3's does with a reply's reasoning.
			start = end - len(sharedEnd(text[:end], trim(j.Messages[i].Content)))
		}
		if closed && start <= end {
			c.Contents[i] = Span{start, end}
		}
	}
	return true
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
		startsWord := unicode.IsSpace(previous) || previous == '>' || previous == ']'
		if startsWord && strings.HasSuffix(text, content[at:]) {
			return strings.TrimLeftFunc(content[at:], unicode.IsSpace)
		}
		previous = r
	}
	return ""
}
