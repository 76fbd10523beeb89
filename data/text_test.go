package data_test

import (
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/records"
	. "github.com/yatbox/yatbox/internal/testenv"
)

func TestACorpusOfRecordsIsItsText(t *testing.T) {
	const want = "A café?\nYes.\nThe sky is blue"
	for _, c := range []struct {
		name, content string
		fields        records.Fields
	}{
		{"a.jsonl", `{"id": 1, "text": "A caf\u00e9?\r\nYes."}` + "\n" +
			`{"prompt": "The sky is", "completion": "blue"}`, nil},
		{"a.json", `[{"messages": [{"role": "user", "content": "A café?"}, {"content": null},
			{"content": [{"type": "text", "text": "Yes.\n"}]}]},
			{"prompt": "The sky is", "completion": " blue"}]`, nil},
		{"no extension", `{"conversations": [{"from": "human", "value": "A café?"}, {"value": "Yes."}]}` + "\n" +
			`{"text": "The sky is blue"}`, nil},
		{"a.CSV", "Id;Text\n1;\"A café?\nYes.\"\n2;The sky is blue\n", nil},
		{"a.tsv", "q\ta\ttext\nA café?\tYes.\tno\nThe sky is blue\n", records.Fields{"text": "q,a"}},
		{"a.txt", "body\nA café?\nYes.\nThe sky is blue\n", records.Fields{"text": "body"}},
		{"a.jsonl", `{"text": "no", "q": "A café?\nYes.\nThe sky", "a": "is blue"}`,
			records.Fields{"prompt": "q", "completion": "a"}},
	} {
		for path, stdin := range map[string]io.Reader{File(t, c.name, c.content): nil,
			"-": strings.NewReader(c.content)} {
			if path == "-" && c.fields == nil && c.content[0] != '{' {
				continue // Nothing says that these are records.
			}
			got, err := Must(data.OpenText(data.TextOptions{Fields: c.fields, Stdin: stdin}, path)).All()
			if got != want {
				t.Errorf("%s of %s gives %q, %v", path, c.content, got, err)
			}
		}
	}
	other := File(t, "a.jsonl", `{"id": 1, "body": "x"}`)
	Fails(t, Err(data.ReadFiles(other)), "a.jsonl, line 1", "body, id", "--field text=", "--plain")
	if got := Must(Must(data.OpenText(data.TextOptions{Plain: true}, other)).All()); got != `{"id": 1, "body": "x"}` {
		t.Errorf("as plain text it is %q", got)
	}
	if prose := "{Enter ROMEO}\n[Aside]"; Must(data.ReadFiles(File(t, "play", prose))) != prose {
		t.Error("prose with braces is not read as it stands")
	}
}

func TestLargeFilesOfRecordsStream(t *testing.T) {
	const count = 40_000
	body := strings.Repeat("a, b ", 160)
	for name, parts := range map[string][3]string{
		"a.jsonl": {"", `{"text": "` + body + "\"}\n", "{\"text\": \n"},
		"a.json":  {"[", `{"text": "` + body + "\"},\n", "{}]"},
		"a.csv":   {"text,id\n", `"` + body + "\",1\n", ",1\n"},
	} {
		text := Must(data.OpenText(data.TextOptions{},
			File(t, name, parts[0]+strings.Repeat(parts[1], count)+parts[2])))
		Must(io.CopyN(io.Discard, text, 1000))
		Must(text.Seek(0, io.SeekStart))
		size := Must(io.CopyN(io.Discard, text, 30e6))
		var memory runtime.MemStats
		runtime.GC()
		if runtime.ReadMemStats(&memory); memory.HeapAlloc > 20e6 {
			t.Errorf("%s: 30 MB into the text, %d bytes are held", name, memory.HeapAlloc)
		}
		size += Must(io.Copy(io.Discard, text))
		last := fmt.Sprint("line ", count+1+strings.Count(parts[0], "\n"), ":")
		summary := text.Summary(7)
		if size != int64(count*(len(body)+1)-1) ||
			!strings.HasPrefix(summary, "read 1 file, 40000 records, 7 tokens\n") || !strings.Contains(summary, last) {
			t.Errorf("%s: %d bytes; %s", name, size, summary)
		}
		text.Close()
	}
}
