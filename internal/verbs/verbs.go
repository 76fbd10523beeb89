// Package verbs lists what can be asked of a model. The command line makes each verb a command, and
// the explorer makes it a route, with its OpenAPI schema and the page's types.
//
// A request's fields are both flags and JSON. Their tags are kong's and huma's: doc, default and
// minimum hold for both, and maximum and maxItems only over HTTP. A field with kong:"-" is no
// flag. One with json:"-" can't be sent, and every [Path] and [Output] is such a field.
//
// Neither the command line nor the server knows any verb by its name. A verb declares its limits by its [Trait]s,
// and its files by the types and tags of its request's fields.
package verbs

import (
	"context"
	"fmt"
	"io"
	"reflect"

	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/circuit"
	"github.com/yatbox/yatbox/yat"
)

// All lists the verbs by job.
var All = []Job{
	{"Start here", []Verb{
		New("tour", "Read, attribute, amplify and probe a model.", takeTour),
	}},
	{"Run", []Verb{
		New("generate", "Continue a prompt.", generate, LongPrompts, Batched, Details(generateDetails)),
		New("tokens", "Show how a prompt is cut into tokens.", tokens, LongPrompts, Instant, Unchanged),
		New("eval", "Measure the loss on a text.", evaluate, Details(evalDetails)),
		New("run", "Run your own experiment: any rows, edits and readouts.", runExperiment,
			Scripted, Details(runDetails)),
	}},
	{"Look inside", []Verb{
		New("read", "Show what slots, or whole experts, write.", read),
		New("contexts", "Show what fires each slot.", contexts),
		New("search", "Find the slots that a word or a phrase fires.", firedBy),
		New("activations", "Show how some slots fire on a prompt.", activations, LongPrompts),
		New("probe", "Score each token of a text with a direction's probe.", probe, LongPrompts),
		New("lens", "Show the prediction after each layer.", logitLens, LongPrompts),
		New("lenses", "Test the lenses against slots' real effects.", compareLenses),
		New("attention", "Show where attention heads look.", attention, LongPrompts),
		New("experts", "Show which experts each token takes.", whitebox.Experts, LongPrompts),
		New("prototypes", "Read keys as the real text nearest to them.", prototypes),
		New("peak", "Measure the peak weight of each token of a text.", peak),
		New("novelty", "Score how unfamiliar a text is.", judgeNovelty),
		New("record", "Save the activations on a text or on prompts, for Python.", record, Details(recordDetails)),
	}},
	{"Ask why", []Verb{
		New("attribute", "Split a logit over heads and slots.", attribute, LongPrompts),
		New("graph", "Trace one answer back through slots to the prompt.", graph, LongPrompts),
		New("explain", "Explain a prediction by the text that its slots stand for.", explain, LongPrompts),
		New("trace", "Find where a fact is kept, by causal tracing.", trace),
		New("diff", "Split what a fine-tune changed over slots and heads.", diffModels,
			LongPrompts, Details(diffDetails)),
		New("circuit", "Find the few slots that carry a task, and check them.", findCircuit),
		New("intervene", "Restore or ablate heads, FFNs and slots on a task.", intervene,
			Gives[circuit.Patching], Gives[circuit.Ablation]),
	}},
	{"Change", []Verb{
		New("remember", "Write new slots that continue a prompt as told.", remember, Details(rememberDetails)),
		New("edit", "Change facts with slots, ROME or MEMIT, and save a patch.", edit),
		New("layers", "Score an edit in each layer.", layers),
		New("direction", "Find a probe and a steering vector from examples.", findDirection, Details(directionDetails)),
		New("memories", "List the texts, facts and directions that a model was given.", memories),
		New("forget", "Remove memories.", forget),
		New("export", "Write an edited model as a Hugging Face folder, a GGUF file or an adapter.", export),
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

	// The traits of the same names set these.
	Details                                            string
	Gives                                              []reflect.Type
	LongPrompts, Scripted, Instant, Batched, Unchanged bool
}

// New declares a verb.
func New[Request, Result any](
	name, summary string, run func(context.Context, *yat.Model, Request) (Result, error), traits ...Trait,
) Verb {
	verb := Verb{Name: name, Summary: summary, Request: reflect.TypeFor[Request](), Result: reflect.TypeFor[Result]()}
	verb.Run = func(ctx context.Context, model *yat.Model, request any) (any, error) {
		return run(ctx, model, *request.(*Request))
	}
	for _, trait := range traits {
		trait(&verb)
	}
	return verb
}

// A Trait tells the command line and the server something about a verb that its types don't show.
type Trait func(*Verb)

// Details adds a paragraph to the verb's help.
func Details(text string) Trait { return func(v *Verb) { v.Details = text } }

// Gives names one of the types that a verb's result may have, if that is an interface.
func Gives[Result any](v *Verb) { v.Gives = append(v.Gives, reflect.TypeFor[Result]()) }

// LongPrompts lets a prompt fill the model's context over HTTP. It suits a verb whose cost grows only with the
// prompt's length, or whose request is [Limited].
func LongPrompts(v *Verb) { v.LongPrompts = true }

// Scripted says that only scripts ask for a verb, so that the server does not hold it to the page's limits.
func Scripted(v *Verb) { v.Scripted = true }

// Instant says that a verb runs no model, so that the server need not make it wait for its turn.
func Instant(v *Verb) { v.Instant = true }

// Batched says that a verb's concurrent requests share the model's batch, so that the server lets many run at once.
func Batched(v *Verb) { v.Batched = true }

// Unchanged says that the server gives a verb its own model, and not the one with the request's changes.
func Unchanged(v *Verb) { v.Unchanged = true }

// A Limited request has a size that depends on the model, and that a server must check before the work.
type Limited interface {
	// Size returns how many things the request asks for, the most that a server should give, and what they are.
	Size(model *yat.Model) (count, limit int, things string)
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
	// Original is that model before any patch, direction or other change.
	Original *yat.Model
	Stdin    io.Reader
	// Person says that the result will be read, and not parsed.
	Person bool
	// TakesArrays says that a result's arrays will be sent as safetensors, and not as JSON.
	TakesArrays bool
	// Note tells the user something that is not a result.
	Note func(text string)
	// Emit gives a part of the result at once. The parts then stand for the result.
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
