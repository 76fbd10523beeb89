// Package explorer serves a model to a browser: a page on which to read, trace
// and change it, and the JSON API that the page calls. The requests and results
// are those of the command line; /openapi.json lists them. Under /v1 it answers OpenAI's clients.
//
// The server keeps no state for a client. A request carries the changes that it
// wants made to the model, so any number of people can experiment at once.
package explorer

import (
	"cmp"
	"context"
	"crypto/rand"
	"embed"
	"io"
	"net/http"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"golang.org/x/sync/semaphore"

	"github.com/yatbox/yatbox/yat"
)

//go:embed web
var assets embed.FS

// Options say what an [Explorer] shows, and to whom. The zero value works.
type Options struct {
	// Name is what the page calls the model.
	Name string
	// Flags are what another command needs to open the same model. The page shows them with a patch.
	Flags []string
	// Original is the model before any patch, for eval to compare with. By default it is the model itself.
	Original *yat.Model
	// Base, if set, takes its place, and the chat shows its replies too. It is given the model's tokenizer.
	Base *yat.Model
	// Corpus is the text that the slots' cards are drawn from, and CorpusName what the
	// page calls it. Without one, the model writes its own.
	Corpus, CorpusName string
	// CacheDir is the folder in which the corpus's index is kept between runs, if any.
	CacheDir string
	// Paused keeps the indexing from starting, until a request lifts the pause.
	Paused bool
	// Token is the secret that requests must carry. It is random unless set.
	Token string
	// Hosts are the names or addresses, besides loopback's, by which the server is reached.
	Hosts []string
	// Log, if set, is told of faults that no client would see.
	Log io.Writer
}

// An Explorer is an [http.Handler] for one model. It indexes the corpus in the
// background, whenever no request is running, until it is closed.
type Explorer struct {
	model    *yat.Model
	options  Options
	routes   *http.ServeMux
	verbs    map[string]route
	api      *huma.OpenAPI
	variants *variants
	index    *indexer

	traffic   traffic
	admitted  *semaphore.Weighted
	computing *semaphore.Weighted

	stop       context.CancelFunc
	background sync.WaitGroup
}

// New starts an explorer. Call [Explorer.Close] before closing the model's runtime.
func New(model *yat.Model, o Options) (*Explorer, error) {
	o.Name, o.Token, o.Log = cmp.Or(o.Name, "the model"), cmp.Or(o.Token, rand.Text()), cmp.Or(o.Log, io.Discard)
	var err error
	if o.Base != nil {
		if o.Base, err = yat.WithTokenizerOf(o.Base, model); err != nil {
			return nil, err
		}
	}
	e := &Explorer{
		model: model, options: o, routes: http.NewServeMux(), variants: newVariants(model),
		admitted: semaphore.NewWeighted(maxWaiting), computing: semaphore.NewWeighted(maxComputing),
	}
	if e.index, err = newIndexer(model, o, &e.traffic); err != nil {
		return nil, err
	}
	e.index.pause(o.Paused)
	e.declare()
	e.route()
	ctx, stop := context.WithCancel(context.Background())
	e.stop = stop
	e.background.Go(func() { e.index.run(ctx) })
	return e, nil
}

// Token is the secret that a request gives as ?token= or as a bearer token.
func (e *Explorer) Token() string { return e.options.Token }

// Close stops the indexing, and caches what is done so that the next run goes on from there.
func (e *Explorer) Close() {
	e.stop()
	e.background.Wait()
	e.index.cache.save() // for the effects that were measured on request
}

func (e *Explorer) route() {
	e.routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, assets, "web/index.html")
	})
	e.routes.Handle("GET "+assetPath, http.FileServerFS(assets))
	e.routes.HandleFunc("GET /openapi.json", func(w http.ResponseWriter, r *http.Request) {
		responderTo(w, r).finish(e.api, nil)
	})
	e.routes.Handle("/api/{name}", e.answering(e.answer))
	e.routes.Handle(openAIPath, e.answering(e.answerAsOpenAI))
}
