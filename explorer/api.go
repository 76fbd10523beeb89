package explorer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/yatbox/yatbox/internal/fault"
	"github.com/yatbox/yatbox/internal/verbs"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

// A route is a verb, and what the server knows of its request.
type route struct {
	verbs.Verb
	schema   *huma.Schema
	defaults []byte // a request of only default values, as JSON
}

// ownVerbs are those that the explorer has and the command line lacks. They apply any changes themselves.
func (e *Explorer) ownVerbs() verbs.Job {
	return verbs.Job{Title: "The explorer's own", Verbs: []verbs.Verb{
		verbs.New("model", "Describe the model.", e.describe, verbs.Unchanged, verbs.Instant),
		verbs.New("index", "Say how far the corpus has been read, or pause that.", e.index.status,
			verbs.Unchanged, verbs.Instant),
		verbs.New("slots", "Search the slots' cards.", e.searchSlots, verbs.Unchanged),
		verbs.New("card", "Show one slot's card.", e.card, verbs.Unchanged),
		verbs.New("lessons", "Say where each of the changes' lines and facts is, and whether it holds.", e.lessons,
			verbs.Unchanged),
		verbs.New("patch", "Give the changes as a patch file.", e.patch, verbs.Unchanged),
	}}
}

// declare makes a route of each verb, and describes them all in OpenAPI.
func (e *Explorer) declare() {
	e.api = newOpenAPI()
	e.verbs = map[string]route{}
	for _, job := range append([]verbs.Job{e.ownVerbs()}, verbs.All...) {
		for _, verb := range job.Verbs {
			e.verbs[verb.Name] = describeVerb(e.api, job.Title, verb)
		}
	}
	correctSchemas(e.api, e.verbs)
}

// answering handles requests by a function, within any limit on time.
func (e *Explorer) answering(answer func(*responder, *http.Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		out := responderTo(w, r)
		defer func() {
			if cause := recover(); cause != nil {
				fmt.Fprintf(e.options.Log, "%q failed: %v\n%s", r.URL.Path, cause, debug.Stack())
				out.finish(nil, refuse(http.StatusInternalServerError, "the request met a fault in yatbox: %v", cause))
			}
		}()
		ctx, cancel := e.limitsOf(r).timed(r.Context())
		defer cancel()
		ctx, end := e.index.showingFit(ctx, func(step, bool) {})
		defer end()
		front := verbs.Front{
			Model: e.options.Name,
			Stdin: strings.NewReader(""),
			Note:  func(string) {},
			Emit:  func(part fmt.Stringer) error { return out.emit(part) },
			Page:  Page,

			Original:    cmp.Or(e.options.Base, e.options.Original, e.model),
			TakesArrays: sendsArrays(r),
		}
		defer front.Close()
		result, err := answer(out, r.WithContext(front.In(ctx)))
		if fault.IsInternal(err) && ctx.Err() == nil {
			fmt.Fprintf(e.options.Log, "%q failed: %q\n", r.URL.Path, err)
		}
		out.finish(result, err)
	}
}

type changesKey struct{}

// asked is a verb's request, together with the fields that every request may have.
type asked struct {
	everyRequest
	request any
}

// changed returns the model with a request's changes.
func (e *Explorer) changed(ctx context.Context) (*teach.Remembered, error) {
	a := ctx.Value(changesKey{}).(asked)
	variant, err := e.variants.with(ctx, a.Changes)
	if err != nil {
		return nil, err
	}
	if variant.Model, err = verbs.Remove(ctx, variant.Model, a.Remove); err != nil {
		return nil, err
	}
	variant.Model, err = verbs.Steer(ctx, variant.Model, a.request, a.Steer)
	return variant, err
}

// answer runs the verb that a request's path names.
func (e *Explorer) answer(w *responder, r *http.Request) (any, error) {
	name := r.PathValue("name")
	route, known := e.verbs[name]
	if !known {
		all := strings.Join(slices.Sorted(maps.Keys(e.verbs)), ", ")
		return nil, refuse(http.StatusNotFound, "there is no verb %q; the verbs are %s", name, all)
	}
	request, common, err := e.read(w, r, route)
	if err == nil {
		err = cmp.Or(w.wantFile(request, r.URL.Query().Get("file")), verbs.Prepare(request))
	}
	if err != nil {
		return nil, err
	}
	return e.run(r.Context(), route, request, common)
}

// run waits for a verb's turn, and gives it the model with the changes.
func (e *Explorer) run(ctx context.Context, route route, request any, common everyRequest) (any, error) {
	ctx = context.WithValue(ctx, changesKey{}, asked{common, request})
	endTurn := func() {}
	if !route.Instant {
		leave, err := e.admit()
		if err != nil {
			return nil, err
		}
		defer leave()
		if err := e.computing.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		endTurn = sync.OnceFunc(func() { e.computing.Release(1) })
		defer endTurn()
	}
	model, err := e.modelFor(ctx, route, common)
	if err != nil {
		return nil, err
	}
	if route.Batched { // Only its changes had to wait for a turn.
		endTurn()
	}
	return route.Run(ctx, model, request)
}

// modelFor returns the model that a request is about.
func (e *Explorer) modelFor(ctx context.Context, route route, common everyRequest) (*yat.Model, error) {
	switch changed := len(common.Changes)+len(common.Steer)+len(common.Remove) > 0; {
	case route.Unchanged:
		return e.index.lens.For(e.model), nil
	case common.Base && e.options.Base == nil:
		return nil, errors.New("the server has no base model; start it with --base")
	case common.Base && changed:
		return nil, errors.New("the base takes no changes; leave them out")
	case common.Base:
		return e.options.Base, nil
	}
	variant, err := e.changed(ctx)
	if err != nil {
		return nil, err
	}
	return e.index.lens.For(variant.Model), nil
}

// admit counts a request in, unless too many are in progress.
func (e *Explorer) admit() (leave func(), err error) {
	if !e.admitted.TryAcquire(1) {
		return nil, refuse(http.StatusTooManyRequests,
			"%d requests are in progress already; try again when some are done", maxWaiting)
	}
	e.traffic.begin()
	return func() {
		e.traffic.end()
		e.admitted.Release(1)
	}, nil
}
