package download

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func init() { firstWait = time.Millisecond }

var content = strings.Repeat("0123456789", 200_000)

func whole(w http.ResponseWriter, r *http.Request) {
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
}

func noRanges(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, content) }

func cut(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Length", fmt.Sprint(len(content)))
	fmt.Fprint(w, content[:1000])
}

func stalled(w http.ResponseWriter, r *http.Request) {
	cut(w, r)
	w.(http.Flusher).Flush()
	<-r.Context().Done()
}

func silent(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func refuse(code int, retryAfter string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(code)
	}
}

func limited(quota string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("RateLimit", quota)
		w.WriteHeader(http.StatusTooManyRequests)
	}
}

// serve gives each request the next answer, and the last one from then on.
func serve(t *testing.T, answers ...http.HandlerFunc) (file File, path string, ranges func() []string) {
	var mutex sync.Mutex
	var seen []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mutex.Lock()
		answer := answers[min(len(seen), len(answers)-1)]
		seen = append(seen, r.Header.Get("Range"))
		mutex.Unlock()
		answer(w, r)
	}))
	t.Cleanup(server.Close)
	file = File{"file", server.URL, int64(len(content)), fmt.Sprintf("%x", sha256.Sum256([]byte(content))),
		filepath.Join(t.TempDir(), "lock")}
	return file, filepath.Join(t.TempDir(), "file"), func() []string {
		mutex.Lock()
		defer mutex.Unlock()
		return slices.Clone(seen)
	}
}

func TestAPoorNetworkIsSurvived(t *testing.T) {
	for name, c := range map[string]struct {
		answers   []http.HandlerFunc
		lastRange string
	}{
		"busy":      {[]http.HandlerFunc{refuse(503, ""), refuse(429, "0"), limited(`"api";r=10;t=3600`), whole}, ""},
		"cut":       {[]http.HandlerFunc{cut, whole}, "bytes=1000-"},
		"no ranges": {[]http.HandlerFunc{cut, noRanges}, "bytes=1000-"},
		"stalled":   {[]http.HandlerFunc{stalled, whole}, "bytes=1000-"},
		"silent":    {[]http.HandlerFunc{silent, whole}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file, path, ranges := serve(t, c.answers...)
			var log strings.Builder
			err := Client{Timeout: 2 * time.Second, Log: &log}.Save(t.Context(), file, path)
			got, _ := os.ReadFile(path)
			if err != nil || string(got) != content || ranges()[len(c.answers)-1] != c.lastRange {
				t.Errorf("%v, with %d bytes after the ranges %q", err, len(got), ranges())
			}
			if got := log.String(); !strings.Contains(got, "trying again") ||
				!strings.HasSuffix(got, "2.0 MB of 2.0 MB\n") || strings.Contains(got, "\r") {
				t.Errorf("the log is %q", got)
			}
		})
	}
}

func TestFailuresEndAndLeaveNoFile(t *testing.T) {
	for want, c := range map[string]struct {
		answer   http.HandlerFunc
		requests int
	}{
		"404":          {http.NotFound, 1},
		"6 times":      {refuse(500, ""), 6},
		"was cut":      {cut, 6},
		"wait of 1h0m": {refuse(429, "3600"), 1},
		"wait of 2h0m": {limited(`"resolvers";r=0;t=7200`), 1},
		"corrupt":      {func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "x", content[1:]) }, 1},
	} {
		file, path, ranges := serve(t, c.answer)
		err := Client{}.Save(t.Context(), file, path)
		_, absent := os.Stat(path)
		if err == nil || !strings.Contains(err.Error(), want) || absent == nil || len(ranges()) != c.requests {
			t.Errorf("%v after %d requests; want %q after %d", err, len(ranges()), want, c.requests)
		}
	}
}

func TestRetryAfterIsObeyedUntilInterrupted(t *testing.T) {
	file, path, ranges := serve(t, refuse(429, "200"), whole)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if err := (Client{}).Save(ctx, file, path); !errors.Is(err, context.DeadlineExceeded) || len(ranges()) > 1 {
		t.Errorf("%v after %d requests", err, len(ranges()))
	}
}

func TestConcurrentRunsGoOnFromOneDraft(t *testing.T) {
	for draft, want := range map[string][]string{content[:7]: {"bytes=7-"}, "damaged": {"bytes=7-", ""}, content: nil} {
		file, path, ranges := serve(t, whole)
		if err := os.WriteFile(path+".incomplete", []byte(draft), 0o600); err != nil {
			t.Fatal(err)
		}
		var runs sync.WaitGroup
		for range 3 {
			runs.Go(func() {
				if err := (Client{}).Save(t.Context(), file, path); err != nil {
					t.Error(err)
				}
			})
		}
		runs.Wait()
		if got, _ := os.ReadFile(path); string(got) != content || !slices.Equal(ranges(), want) {
			t.Errorf("%d bytes after the ranges %q; want %q", len(got), ranges(), want)
		}
	}
}
