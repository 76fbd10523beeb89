package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/explorer"
	"github.com/yatbox/yatbox/internal/verbs"
	"github.com/yatbox/yatbox/yat"
)

type serveCommand struct {
	modelFlags
	verbs.Corpus
	verbs.Base
	Port   uint16     `default:"8642" help:"0 picks a free one."`
	Listen netip.Addr `default:"127.0.0.1" placeholder:"IP" help:"Any but loopback lets other machines connect."`

	AllowHost []string `placeholder:"NAME" help:"A name or address, besides localhost, by which browsers reach it."`

	Token secret `placeholder:"SECRET" env:"YATBOX_TOKEN" help:"Keeps links working across restarts. Default: random."`

	Script bool `help:"Serve a script that started this server: index nothing, and stop when standard input closes."`

	chats bool // whether the model has a chat template
}

// A secret is taken as it is typed, with no escapes.
type secret string

type serving struct {
	URL   string `json:"url"`
	Token string `json:"token"`
}

func (s serving) String() string { return s.URL }

func (c *serveCommand) Run(s *session) error {
	if c.Script {
		s.ctx = untilClosed(s.ctx, s.front.Stdin)
	}
	listener, err := net.Listen("tcp", netip.AddrPortFrom(c.Listen, c.Port).String())
	if err != nil {
		return fmt.Errorf("%w; choose another --port, or 0 for any free one", err)
	}
	defer listener.Close()
	host := c.Listen.String()
	if c.Listen.IsUnspecified() {
		host = "127.0.0.1"
	}
	handler, err := c.explorer(s, host)
	if err != nil {
		return err
	}
	defer handler.Close()

	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	link := url.URL{Scheme: "http", Host: net.JoinHostPort(host, port), Path: "/"}
	link.RawQuery = "token=" + url.QueryEscape(handler.Token())
	if s.front.Person {
		if c.chats {
			s.note("For an OpenAI client, the base URL is http://" + link.Host + "/v1 " +
				"and the API key is the link's token.")
		}
		s.note("Open this link in a browser. Ctrl-C stops the server.")
	}
	if err := s.print(serving{link.String(), handler.Token()}, nil); err != nil {
		return err
	}
	return serve(yat.WithProgress(s.ctx, nil), listener, handler)
}

// untilClosed returns a context that ends with an input. A pipe closes even if its writer is killed.
func untilClosed(ctx context.Context, input io.Reader) context.Context {
	ctx, stop := context.WithCancel(ctx)
	go func() {
		_, _ = io.Copy(io.Discard, input)
		stop()
	}()
	return ctx
}

func (c *serveCommand) explorer(s *session, host string) (*explorer.Explorer, error) {
	cache, err := data.CacheDir()
	if err != nil {
		return nil, err
	}
	model, err := c.load(s, nil)
	if err != nil {
		return nil, err
	}
	o := explorer.Options{
		Name: s.front.Model, Flags: c.words(), CorpusName: c.Name(), CacheDir: filepath.Join(cache, "explorer"),
		Token: string(c.Token), Hosts: append(c.AllowHost, host), Log: s.stderr,
		Original: s.front.Original, Paused: c.Script,
	}
	o.Corpus, err = c.Or(s.ctx, model, "")
	if err == nil && o.Corpus != "" {
		model, err = verbs.WithPrototypes(s.ctx, model, strings.NewReader(o.Corpus))
	}
	if err == nil && c.Base.Base != "" {
		o.Base, err = c.Open(s.ctx, model)
	}
	if err != nil {
		return nil, err
	}
	c.chats = tokenizers.HasChat(model.Tokenizer())
	return explorer.New(model, o)
}

// serve answers until ctx ends, which also ends the requests in progress.
func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	const patience = 10 * time.Second
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: patience,
		IdleTimeout:       time.Minute,
		BaseContext:       func(net.Listener) context.Context { return ctx },
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		closing, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		return server.Shutdown(closing)
	}
}
