// Package download fetches files over HTTP as a poor network requires: it times
// out, tries again, resumes, and keeps only a file whose checksum is right.
package download

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"time"
)

// A Client holds what a series of requests shares. The zero value works.
type Client struct {
	// Token is sent as a bearer token, and never past a redirect to another host.
	Token string
	// Timeout is the longest wait for an answer, or for more of one. Default: 10 s.
	Timeout time.Duration
	// Log, if set, is shown progress and told of each new try.
	Log io.Writer
}

func (c Client) log() io.Writer { return cmp.Or(c.Log, io.Discard) }

const (
	mostRetries   = 5
	mostRedirects = 10
	longestWait   = 5 * time.Minute
)

// firstWait doubles with each failure in a row.
var firstWait = 500 * time.Millisecond

// ErrUnreachable marks a server to which no connection could be made.
var ErrUnreachable = errors.New("no connection")

// A StatusError is a server's refusal.
type StatusError struct {
	Code   int
	Header http.Header
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("the server answered %d %s", e.Code, http.StatusText(e.Code))
	if message := e.Header.Get("X-Error-Message"); message != "" {
		text += ": " + message
	}
	return text
}

// spentQuota finds, in a RateLimit header, the seconds until a quota that is used up is renewed.
var spentQuota = regexp.MustCompile(`;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)`)

// retryAfter is how long the server asks to be left alone, or 0.
func (e *StatusError) retryAfter() time.Duration {
	value := e.Header.Get("Retry-After")
	if quota := spentQuota.FindStringSubmatch(e.Header.Get("RateLimit")); quota != nil {
		value = quota[1]
	}
	if date, err := http.ParseTime(value); err == nil {
		return time.Until(date)
	}
	seconds, _ := strconv.ParseInt(value, 10, 32)
	return time.Duration(seconds) * time.Second
}

// A transient failure may not happen again.
type transient struct{ error }

func (t transient) Unwrap() error { return t.error }

// Head returns the answer to a HEAD request. That may be a redirect, if it describes the
// file as Hugging Face's do: what it leads to has only the content.
func (c Client) Head(ctx context.Context, address string) (answer *http.Response, err error) {
	err = c.retry(ctx, func() (bool, error) {
		return false, c.send(ctx, http.MethodHead, address, 0, func(response *http.Response, _ io.Reader) error {
			answer = response
			return nil
		})
	})
	return answer, err
}

// GetJSON reads a short answer into value.
func (c Client) GetJSON(ctx context.Context, address string, value any) error {
	return c.Read(ctx, address, func(body io.Reader, _ int64) error {
		return json.NewDecoder(io.LimitReader(body, 64<<20)).Decode(value)
	})
}

// Read asks for a file, and gives use its content and its size, which is −1 if the server does not say.
// What use leaves unread is not fetched.
func (c Client) Read(ctx context.Context, address string, use func(body io.Reader, size int64) error) error {
	return c.retry(ctx, func() (bool, error) {
		return false, c.send(ctx, http.MethodGet, address, 0, func(answer *http.Response, body io.Reader) error {
			return use(body, answer.ContentLength)
		})
	})
}

// retry calls try until it succeeds or fails for good. A try that advanced starts the count again.
func (c Client) retry(ctx context.Context, try func() (advanced bool, err error)) error {
	connected := false
	for failures := 0; ; failures++ {
		advanced, err := try()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		if advanced {
			failures = 0
		}
		// A machine that is offline hears so at once, but a network that drops midway may come back.
		connected = connected || !errors.Is(err, ErrUnreachable)
		if _, ok := errors.AsType[transient](err); !ok || !connected {
			return err
		}
		if failures == mostRetries {
			return fmt.Errorf("%w, %d times over", err, failures+1)
		}
		wait := firstWait << failures
		if status, ok := errors.AsType[*StatusError](err); ok {
			wait = max(wait, status.retryAfter())
		}
		if wait > longestWait {
			return fmt.Errorf("%w, and asks for a wait of %s", err, wait.Round(time.Second))
		}
		fmt.Fprintf(c.log(), "%+q; trying again in %s\n", err, wait.Round(firstWait))
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// A receiver uses a good answer. Its body gives up on a server that falls silent.
type receiver func(answer *http.Response, body io.Reader) error

// send asks once for the bytes from an offset on.
func (c Client) send(ctx context.Context, method, address string, offset int64, use receiver) error {
	timeout := cmp.Or(c.Timeout, 10*time.Second)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(timeout, func() { cancel(fmt.Errorf("the server was silent for %s", timeout)) })
	defer watchdog.Stop()

	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return err
	}
	request.Header.Set("User-Agent", "yatbox")
	request.Header.Set("Accept-Encoding", "identity") // Sizes and ranges count the file's own bytes.
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	response, err := (&http.Client{CheckRedirect: redirect}).Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return classify(ctx, failure.Err) // The wrapper only repeats the address.
	}
	defer response.Body.Close()
	if code := response.StatusCode; code >= http.StatusBadRequest {
		err = &StatusError{code, response.Header}
		busy := code == http.StatusRequestTimeout || code == http.StatusTooManyRequests
		if busy || code >= http.StatusInternalServerError {
			return transient{err}
		}
		return err
	}
	return use(response, readerFunc(func(into []byte) (int, error) {
		watchdog.Reset(timeout)
		read, err := response.Body.Read(into)
		watchdog.Stop() // A slow disk is not a silent server.
		if err != nil && !errors.Is(err, io.EOF) {
			err = transient{cmp.Or(context.Cause(ctx), fmt.Errorf("the connection was cut (%w)", err))}
		}
		return read, err
	}))
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(into []byte) (int, error) { return f(into) }

// classify tells a failure of the network from one, such as a bad certificate, that would only repeat.
func classify(ctx context.Context, err error) error {
	operation, network := errors.AsType[*net.OpError](err)
	switch {
	case ctx.Err() != nil:
		return transient{context.Cause(ctx)}
	case network && (operation.Op == "dial" || operation.Op == "proxyconnect"):
		return transient{fmt.Errorf("%w: %w", ErrUnreachable, err)}
	case network, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return transient{fmt.Errorf("the connection was cut (%w)", err)}
	}
	return err
}

func redirect(next *http.Request, earlier []*http.Request) error {
	if len(earlier) > mostRedirects {
		return errors.New("the server redirects without end")
	}
	// Go's own rule would send the token on to a subdomain, or another port.
	if first := earlier[0].URL; next.URL.Host != first.Host || first.Scheme == "https" && next.URL.Scheme != "https" {
		next.Header.Del("Authorization")
	}
	// Hugging Face describes a file in the redirect itself. What that leads to has only the content.
	header := next.Response.Header
	leavesHost := next.URL.Host != next.Response.Request.URL.Host
	describesFile := header.Get("X-Linked-Etag") != "" || leavesHost && header.Get("X-Repo-Commit") != ""
	if next.Method == http.MethodHead && describesFile {
		return http.ErrUseLastResponse
	}
	return nil
}
