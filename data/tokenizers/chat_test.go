package tokenizers_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/chat"
	"github.com/yatbox/yatbox/data/tokenizers"
	. "github.com/yatbox/yatbox/internal/testenv"
)

// bench/test_chat.py compares published templates with transformers. These are small ones.

// turns is a template that writes each content as an expression of c.
func turns(expression string) string {
	return "{% for m in messages %}{% set c = m.content %}<{{ m.role }}>{{ " + expression + " }}</>{% endfor %}" +
		"{% if add_generation_prompt %}<assistant>{% endif %}"
}

func withTemplate(t *testing.T, template string) data.Tokenizer {
	return Must(load(t, object{"tokenizer.json": tinyFile(), "chat_template.jinja": template}))
}

// talk gives the contents to the user and the assistant in turn.
func talk(contents ...string) (messages []data.Message) {
	for i, content := range contents {
		messages = append(messages, data.Message{Role: []string{"user", "assistant"}[i%2], Content: content})
	}
	return messages
}

// bracketed is the text with brackets round each content that was found.
func bracketed(c chat.Conversation) string {
	text := c.Text
	for _, span := range slices.Backward(c.Contents) {
		if span != (chat.Span{}) {
			text = text[:span.Start] + "[" + text[span.Start:span.End] + "]" + text[span.End:]
		}
	}
	return text
}

func TestChatFindsEachContent(t *testing.T) {
	for _, c := range []struct {
		expression string
		contents   []string
		want       string
	}{
		{"c", []string{"Hé"}, "<user>[Hé]</><assistant>"},
		{"c", []string{"Hi", " It is "}, "<user>[Hi]</><assistant>[ It is ]"},
		{"c", []string{"Hi", ""}, "<user>[Hi]</><assistant>[]"},
		{"c", []string{"user", "", "</><assistant>"},
			"<user>[user]</><assistant>[]</><user>[</><assistant>]</><assistant>"},
		{"c", []string{"{{ 1 }}", "CONTINUE_FINAL_MESSAGE_TAG "},
			"<user>[{{ 1 }}]</><assistant>[CONTINUE_FINAL_MESSAGE_TAG ]"},
		{"' ' + c|trim", []string{" a\n", " ", "a", " It is "},
			"<user> [a]</><assistant> []</><user> [a]</><assistant>[ It is ]"},
		{"c|tojson", []string{`a"b`}, `<user>"[a\"b]"</><assistant>`},
		{"c or 'nothing'", []string{"a", "", "b"}, "<user>[a]</><assistant>nothing</><user>[b]</><assistant>"},
		{"c if not loop.first", []string{"a", "a", "a"}, "<user></><assistant>[a]</><user>[a]</><assistant>"},
		{"'!' if c == 'a' else c", []string{"b", "a", "!"}, "<user>[b]</><assistant>!</><user>[!]</><assistant>"},
		{"c.split('</thought>')[-1]", []string{"a", "Hm</thought>No, b", "c"},
			"<user>[a]</><assistant>[No, b]</><user>[c]</><assistant>"},
	} {
		got := Must(tokenizers.Chat(withTemplate(t, turns(c.expression)), talk(c.contents...)))
		if bracketed(got) != c.want || len(got.Contents) != len(c.contents) {
			t.Errorf("%s of %q gives %q; want %q", c.expression, c.contents, bracketed(got), c.want)
		}
	}
}

func TestAnUnfinishedReplyFollowsThePromptAsItStands(t *testing.T) {
	// Like Qwen 3's, this template gives a reply an empty thought. Like R1's, it drops the reply's own.
	const rewriting = "{% for m in messages %}<{{ m.role }}>" +
		"{% if m.role == 'assistant' %}<think></think>{% endif %}{{ m.content.split('</think>')[-1]|trim }}</>" +
		"{% endfor %}{% if add_generation_prompt %}<assistant><think>\n{% endif %}"
	for _, reply := range []string{"Well, the capital is", "I know.\n</think>\n\nIt is ", ""} {
		got := bracketed(Must(tokenizers.Chat(withTemplate(t, rewriting), talk("Japan?", reply))))
		if want := "<user>[Japan?]</><assistant><think>\n[" + reply + "]"; got != want {
			t.Errorf("got %q; want %q", got, want)
		}
	}
}

func TestARoleMustBeUsualOrNamedByTheTemplate(t *testing.T) {
	tokenizer := withTemplate(t, turns("c if m.role != 'tool' else c|upper"))
	with := func(role string) []data.Message { return append(talk("a"), data.Message{Role: role, Content: "b"}) }
	Fails(t, Err(tokenizers.Chat(tokenizer, with("asistant"))), "message 2", `"asistant"`, "user or assistant")
	if got := Must(tokenizers.Chat(tokenizer, with("tool"))).Text; got != "<user>a</><tool>B</><assistant>" {
		t.Errorf("a role that the template names gives %q", got)
	}
}

func TestATemplateComesWithItsTokenizer(t *testing.T) {
	const tokens = "{{ bos_token }}|{{ eos_token }}|{{ pad_token }}|{{ unk_token is defined }}|{{ tools is none }}\r\n"
	named := func(name, template string) object { return object{"name": name, "template": template} }
	for want, files := range map[string]object{
		"config": {"tokenizer_config.json": object{"chat_template": "config"}},
		"listed": {"tokenizer_config.json": object{"chat_template": []object{named("tool_use", "no"),
			named("default", "listed")}}},
		"file": {"tokenizer_config.json": object{"chat_template": "no"}, "chat_template.jinja": "file\n"},

		"<|endoftext|>|<|endoftext|>||False|True": {"chat_template.jinja": tokens},
		"|<e>|<p>|False|True": {
			"tokenizer_config.json": object{
				"chat_template": tokens, "bos_token": nil, "eos_token": object{"content": "<e>"},
			},
			"special_tokens_map.json": object{"pad_token": "<p>"},
		},
	} {
		files["tokenizer.json"] = tinyFile()
		loaded := Must(load(t, files))
		for _, tokenizer := range []data.Tokenizer{loaded,
			Must(tokenizers.Unmarshal(Must(tokenizers.Marshal(loaded))))} {
			if got, err := tokenizers.Chat(tokenizer, talk("Hi")); got.Text != want || !tokenizers.HasChat(tokenizer) {
				t.Errorf("got %q, %v; want %q", got.Text, err, want)
			}
		}
	}
}

func TestABadTemplateCostsOnlyChat(t *testing.T) {
	for cause, config := range map[string]object{
		"unclosed if":             {"chat_template": "{% if x %}"},
		`unknown filter "nil"`:    {"chat_template": "{{ 1|nil }}"},
		"neither text nor a list": {"chat_template": 7},
		`named "default"`:         {"chat_template": []object{{"name": "rag", "template": "a"}}},
		"sanitize_control_tokens": {"chat_template": "a", "sanitize_control_tokens": true},
	} {
		loaded := Must(load(t, object{"tokenizer.json": tinyFile(), "tokenizer_config.json": config}))
		stored := Must(tokenizers.Unmarshal(Must(tokenizers.Marshal(loaded))))
		Fails(t, Err(tokenizers.Chat(stored, talk("Hi"))), cause, "; s")
	}
	Fails(t, Err(tokenizers.Chat(withTemplate(t, "\xff"), talk("Hi"))), "chat_template.jinja", "UTF-8")
}

func TestChatRefuses(t *testing.T) {
	for _, plain := range []data.Tokenizer{data.CharsOf("Hi"), Must(tokenizers.Load(TinyGPT2Dir()))} {
		if Fails(t, Err(tokenizers.Chat(plain, talk("Hi"))), "no chat template",
			"plain prompt"); tokenizers.HasChat(plain) {
			t.Errorf("%T has a template", plain)
		}
	}
	strict := withTemplate(t,
		`{{ raise_exception("No\n" + messages[0].role + ", please") if messages[0].role != "user" }}`)
	Fails(t, Err(tokenizers.Chat(strict, []data.Message{{Role: "system"}})), "No system, please")
	Fails(t, Err(tokenizers.Chat(strict, talk("a", "b")[1:])), "only a reply")
	Fails(t, Err(tokenizers.Chat(strict, nil)), "empty")
	Fails(t, Err(tokenizers.Chat(strict, talk("a", "\xff"))), "message 2", "UTF-8")
	Fails(t, Err(tokenizers.Chat(strict, []data.Message{{Content: "a"}})), "message 1", "no role")
}

func TestARunawayTemplateIsStopped(t *testing.T) {
	const limits = "limits of 5s and 256 MiB"
	good := withTemplate(t, turns("c"))
	for template, limit := range map[string]string{
		"{% set n = range(9999) %}{% for a in n %}{% for b in n %}{% for c in n %}" +
			"{% endfor %}{% endfor %}{% endfor %}": limits,

		"{% for i in range(10**12) %}{% endfor %}":                          limits,
		"{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}":       limits,
		"{% for i in range(9999) %}{{ 'a' * 10**6 }}{% endfor %}":           limits,
		"{% set s = 'a' %}" + strings.Repeat("{% set s = s + s %}", 40):     limits,
		"{% set s = 'a' * 10**5 %}{{ s|replace('a', s)|length }}":           limits,
		"{% for i in range(17) %}{{ 'a' * 2**20 }}{% endfor %}":             "limit of 16 MiB",
		"{% include 'tokenizer.json' %}":                                    "unknown statement",
		"{{ raise_exception((PATH is defined, environ is defined)|join) }}": "FalseFalse",
	} {
		Fails(t, Err(tokenizers.Chat(withTemplate(t, template), talk("Hi"))), limit)
		if got, err := tokenizers.Chat(good, talk("Hi")); got.Text != "<user>Hi</><assistant>" {
			t.Errorf("after %s, the next chat is %q, %v", template, got.Text, err)
		}
	}
}

func TestATemplateKnowsTheDate(t *testing.T) {
	date := func() string { return "Day 1: " + time.Now().Format("2 Jan 06, 002") }
	before, got := date(), Must(tokenizers.Chat(withTemplate(t, `{{ strftime_now("Day 1: %-d %b %y, %j") }}`),
		talk("Hi"))).Text
	if got != before && got != date() {
		t.Errorf("got %q; want %q", got, before)
	}
}

func TestChatsAtOnce(t *testing.T) {
	tokenizer := withTemplate(t, turns("c"))
	var all sync.WaitGroup
	for i := range 50 {
		all.Go(func() {
			got, err := tokenizers.Chat(tokenizer, talk(fmt.Sprint(i)))
			if bracketed(got) != fmt.Sprintf("<user>[%d]</><assistant>", i) {
				t.Errorf("chat %d is %q, %v", i, got.Text, err)
			}
		})
	}
	all.Wait()
}

func TestACorpusOfChatsIsInTheTemplate(t *testing.T) {
	path := File(t, "a.jsonl", `{"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]}
{"messages": [{"role": "user", "content": "no"}]}
{"text": "c"}
{"messages": ["d"]}
{"conversations": [{"from": "human", "value": "e"}]}
{"prompt": [{"role": "user", "content": "f"}], "completion": [{"role": "assistant", "content": "g"}]}
{"prompt": "h", "completion": [{"role": "assistant", "content": "i"}]}`)
	open := func(tokenizer data.Tokenizer) *data.Text {
		return Must(data.OpenText(data.TextOptions{Tokenizer: tokenizer}, path))
	}
	text := open(withTemplate(t, turns("raise_exception('Be polite') if c == 'no' else c")))
	const want = "<user>a</><assistant>b</>\nc\n<user>e</>\n<user>f</><assistant>g</>\n<user>h</><assistant>i</>"
	if got, err := text.All(); got != want {
		t.Errorf("the corpus is %q, %v", got, err)
	}
	for _, want := range []string{"5 records", "line 2: the chat template refuses these messages: Be polite",
		"line 4: a message lacks its role"} {
		if !strings.Contains(text.Summary(0), want) {
			t.Errorf("the summary lacks %q: %s", want, text.Summary(0))
		}
	}
	if got, err := open(Must(tokenizers.Load(TinyGPT2Dir()))).All(); got != "a\nb\nno\nc\nd\ne\nf\ng\nh\ni" {
		t.Errorf("with no template it is %q, %v", got, err)
	}
	Fails(t, Err(open(withTemplate(t, "{% if x %}")).All()), "the chat template failed")
}
