// Package verbs lists what can be asked of a model. The command line makes each verb a command, and
// the explorer makes it a route, with its OpenAPI schema and the page's types.
//
// A request's fields are both flags and JSON. Their tags are kong's and huma's: doc, default and
// minimum hold for both, and maximum and maxItems only over HTTP. A field with kong:"-" is no
// flag. One with json:"-" can't be sent, and every [Path] and [Output] is such a field.
package verbs

import (
	"context"
	"fmt"
	"io"
	"reflect"

	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

// All lists the verbs by job.
var All = []Job{
	{"Start here", []Verb{
		New("tour", "Read, attribute, amplify and probe a model.", takeTour),
	}},
	{"Run", []Verb{
		New("generate", "Continue a prompt.", generate),
		New("tokens", "Show how a prompt is cut into tokens.", tokens),
		New("eval", "Measure the validation loss.", evaluate),
	}},
	{"Look inside", []Verb{
		New("read", "Show what slots write.", read),
		New("contexts", "Show what fires each slot.", contexts),
		New("activations", "Show how some slots fire on a prompt.", activations),
		New("lens", "Show the prediction after each layer.", logitLens),
		New("lenses", "Test the lenses against slots' real effects.", compareLenses),
		New("attention", "Show where attention heads look.", attention),
		New("prototypes", "Read keys as the real text nearest to them.", prototypes),
		New("peak", "Measure the peak weight of each token of a text.", peak),
		New("novelty", "Score how unfamiliar a text is.", judgeNovelty),
		New("record", "Save the activations on a text or on prompts, for Python.", record),
	}},
	{"Ask why", []Verb{
		New("attribute", "Split a logit over heads and slots.", attribute),
		New("graph", "Trace one answer back through slots to the prompt.", graph),
		New("explain", "Explain a prediction by the text that its slots stand for.", explain),
		New("trace", "Find where a fact is kept, by causal tracing.", trace),
		New("circuit", "Find the few slots that carry a task, and check them.", findCircuit),
		New("intervene", "Restore or ablate heads, FFNs and slots on a task.", intervene),
	}},
	{"Change", []Verb{
		New("remember", "Write new slots that continue a prompt as told.", remember),
		New("edit", "Change facts with slots, ROME or MEMIT, and save a patch.", edit),
		New("layers", "Score an edit in each layer.", layers),
		New("direction", "Find a probe and a steering vector from examples.", findDirection),
		New("memories", "List the texts, facts and directions that a model was given.", memories),
		New("forget", "Remove memories.", forget),
		New("export", "Write an edited model as a Hugging Face folder.", export),
	}},
	{"Train", []Verb{
		New("sae", "Train a sparse autoencoder.", trainSAE),
		New("refit", "Refit FFNs as Yat memories, whose keys are pieces of text.", refitFFNs),
		New("calibrate", "Calibrate novelty on a corpus.", calibrate),
	}},
}

// A Job is verbs that belong together.
type Job struct {
	Title string
	Verbs []Verb
}

// A Verb is a function of a model, with the types that it takes and gives.
type Verb struct {
	Name, Summary   string
	Request, Result reflect.Type
	// Run takes a pointer to a request.
	Run func(ctx context.Context, model *yat.Model, request any) (any, error)
}

// New declares a verb.
func New[Request, Result any](name, summary string, run func(context.Context, *yat.Model, Request) (Result, error)) Verb {
	return Verb{name, summary, reflect.TypeFor[Request](), reflect.TypeFor[Result](), func(ctx context.Context, model *yat.Model, request any) (any, error) {
		return run(ctx, model, *request.(*Request))
	}}
}

// Prepare lets a request check itself and read its small files, which is best done before the model is opened.
func Prepare(request any) error {
	if r, ok := request.(interface{ prepare() error }); ok {
		return r.prepare()
	}
	return nil
}

// A Front is what a verb knows of the command or the route that runs it.
type Front struct {
	// Model is the model's name, for pages and files that get shared.
	Model string
	Stdin io.Reader
	// Person says that the result will be read, and not parsed.
	Person bool
	// Note says something that is no result. Emit gives a part of the result at once, and the parts then stand for it.
	Note func(text string)
	Emit func(part fmt.Stringer) error
	// Page returns a catalogue as one HTML file.
	Page func(catalogue *whitebox.Catalogue, modelName, corpusName string) ([]byte, error)

	closers []io.Closer
}

type frontKey struct{}

// In returns the context for a verb. Call Close once its result has been sent.
func (f *Front) In(ctx context.Context) context.Context { return context.WithValue(ctx, frontKey{}, f) }

// Close releases the verb's files.
func (f *Front) Close() {
	for _, closer := range f.closers {
		_ = closer.Close() // They were only read, or are scratch.
	}
}

// Emit gives a part of a result at once, for a verb that is declared outside this package.
func Emit(ctx context.Context, part fmt.Stringer) error { return frontOf(ctx).Emit(part) }

func frontOf(ctx context.Context) *Front { return ctx.Value(frontKey{}).(*Front) }
