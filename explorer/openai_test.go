package explorer

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
)

// bench/test_openai.py has the rest, with OpenAI's own client.

// tinyChat has a context of 600 tokens.
func tinyChat(t *testing.T) *Explorer {
	dir := t.TempDir()
	Must(0, os.CopyFS(dir, os.DirFS(filepath.Join(TinyGPT2Dir(), "../tiny-llama"))))
	config := strings.Replace(string(Must(os.ReadFile(filepath.Join(dir, "config.json")))), `"max_position_embeddings": 64`, `"max_position_embeddings": 600`, 1)
	Must(0, os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o600))
	Must(0, os.WriteFile(filepath.Join(dir, "chat_template.jinja"), []byte("{% for m in messages %}{{ m.content }}\n{% endfor %}"), 0o600))
	return start(t, Must(yat.Open(t.Context(), dir)), Options{Corpus: "To be"})
}

func TestAnAbandonedChatStops(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	w, body := leaver{httptest.NewRecorder(), leave}, `{"messages": [{"role": "user", "content": "Hi"}], "temperature": 0, "stream": true}`
	tinyChat(t).ServeHTTP(w, httptest.NewRequestWithContext(ctx, "POST", "http://localhost/v1/chat/completions?token=secret", strings.NewReader(body)))
	events := strings.Split(strings.TrimSpace(w.Body.String()), "\n\n")
	if len(events) < 2 || len(events) > 4 || !strings.HasPrefix(events[len(events)-1], `data: {"error":{`) {
		t.Errorf("it sent %q", events)
	}
}

func TestAPromptMayFillTheContextUnlessItsCostIsSquare(t *testing.T) {
	e := tinyChat(t)
	for _, c := range []struct {
		verb           string
		tokens, status int
	}{{"lens", 599, 200}, {"attribute", 599, 200}, {"tokens", 601, 413}, {"graph", 257, 413}, {"trace", 257, 413}} {
		if w := post(e, c.verb, fmt.Sprintf(`{"token_ids": [7%s]}`, strings.Repeat(",7", c.tokens-1))); w.Code != c.status {
			t.Errorf("%v: %d %.200s", c, w.Code, w.Body)
		}
	}
}
