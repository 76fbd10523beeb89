package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/explorer"
	"github.com/yatbox/yatbox/internal/memory"
)

type exploreCommands struct {
	Serve serveCommand `cmd:"" help:"Explore a model in a browser."`
}

type serveCommand struct {
	modelFlags
	Corpus []string `placeholder:"F" sep:"none" help:"Text for the slots' cards: files, folders or patterns. Default: text that the model writes."`
	textFlags
	Port      uint16     `default:"8642" help:"0 picks a free one."`
	Listen    netip.Addr `default:"127.0.0.1" placeholder:"IP" help:"The address to listen on. Any but loopback lets other machines connect."`
	AllowHost []string   `placeholder:"NAME" help:"A name or address, besides localhost, that browsers reach the server by."`
	Token     string     `placeholder:"SECRET" env:"YATBOX_TOKEN" help:"Keeps links working across restarts. Default: a random one."`
}

type serving struct {
	URL string `json:"url"`
}

func (s serving) String() string { return s.URL }

func (c *serveCommand) Run(s *session) error {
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
	link := url.URL{Scheme: "http", Host: net.JoinHostPort(host, port), Path: "/", RawQuery: "token=" + url.QueryEscape(handler.Token())}
	if !s.json {
		s.note("Open this link in a browser. Ctrl-C stops the server.")
	}
	if err := s.print(serving{link.String()}, nil); err != nil {
		return err
	}
	return serve(s.ctx, listener, handler)
}

func (c *serveCommand) explorer(s *session, host string) (*explorer.Explorer, error) {
	o := explorer.Options{Name: modelName(c.Model), Flags: c.words(), CorpusName: corpusName(c.Corpus...), Token: c.Token, Hosts: append(c.AllowHost, host), Log: s.stderr}
	var err error
	if len(c.Corpus) > 0 {
		if o.Corpus, err = c.whole(s, c.Corpus...); err != nil {
			return nil, err
		}
	}
	cache, err := data.CacheDir()
	if err != nil {
		return nil, err
	}
	o.CacheDir = filepath.Join(cache, "explorer")
	model, err := c.load(s)
	if err == nil && o.Corpus != "" {
		s.count(model, o.Corpus)
		model, err = withPrototypesFrom(s, model, strings.NewReader(o.Corpus))
	}
	if err != nil {
		return nil, err
	}
	memory.CollectSooner(model.Size())
	return explorer.New(model, o)
}

// serve answers until ctx ends, which also ends the requests in progress.
func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	const patience = 10 * time.Second
	server := &http.Server{Handler: handler, ReadHeaderTimeout: patience, IdleTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return ctx }}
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

// words spells the flags out again, for a command that opens the same model.
func (f modelFlags) words() (words []string) {
	add := func(flag string, values ...string) {
		for _, value := range values {
			if value != "" {
				words = append(words, flag, value)
			}
		}
	}
	add("--model", f.Model)
	add("--patch", f.Patch...)
	add("--sae", f.SAE...)
	if f.BOS != nil {
		words = append(words, fmt.Sprint("--bos=", *f.BOS))
	}
	return words
}

// modelName is what a page calls a model. Pages get shared, so it names no folders.
func modelName(source string) string {
	return filepath.Base(cmp.Or(source, "built-in Shakespeare model"))
}

func corpusName(paths ...string) string {
	var names []string
	for _, path := range paths {
		if path == "-" {
			path = "standard input"
		}
		names = append(names, filepath.Base(path))
	}
	return cmp.Or(strings.Join(names, ", "), "tinyshakespeare")
}
