package explorer

import (
	"encoding/json"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
)

func TestOneFactReportsItsSteps(t *testing.T) {
	e := start(t, TinyGPT2(), Options{Corpus: "Anna is in the house."})
	const fact = `{"kind": "fact", "prompt": "Anna is", "subject": "Anna", "text": "the"}`
	streamed := post(e, "lessons", `{"stream": true, "changes": [`+fact+`]}`).Body.String()
	if !strings.Contains(streamed, `"stage":"fitting steps","done":2,`) {
		t.Errorf("no third step is reported in %s", streamed)
	}
}

func TestALessonStreamsItsProgressAndThenItsResult(t *testing.T) {
	const changes = `"changes": [{"kind": "line", "prompt": "To be", "text": "e"}]`
	streamed := post(tiny(t), "lessons", `{"stream": true, `+changes+`}`).Body.String()
	lines := strings.Split(strings.TrimSpace(streamed), "\n")
	last := len(lines) - 1
	if last == 0 {
		t.Fatalf("no progress came before %s", streamed)
	}
	for _, line := range lines[:last] {
		var part lessonsResult
		if err := json.Unmarshal([]byte(line), &part); err != nil {
			t.Fatal(err)
		}
		if part.Remembered != nil || part.Progress.Stage == "" || part.Progress.Done > part.Progress.Total {
			t.Errorf("%s is not progress alone", line)
		}
	}
	if whole := post(tiny(t), "lessons", `{`+changes+`}`).Body.String(); lines[last]+"\n" != whole {
		t.Errorf("the stream ends in %s, and the plain result is %s", lines[last], whole)
	}
}
