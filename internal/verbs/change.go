package verbs

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

// A Taught is where a model goes whose memories have changed.
type Taught struct {
	Out Output `json:"-" required:"true" replaces:"model,patch" placeholder:"PATH" doc:"Save as a model, or X.patch."`
}

func (t Taught) save(before, after *yat.Model) error {
	if filepath.Ext(string(t.Out)) == ".patch" {
		return yat.NewPatch(before, nil, after.Written()).Save(string(t.Out))
	}
	return t.Out.save(after.Save)
}

const rememberDetails = `The file of --lessons is JSON, JSON Lines or CSV with context and continuation, or with ` +
	`facts. With it, --field names the lessons' fields, except that text= names the corpus's. ` +
	`An --out that ends in .patch gets just the memories, for --patch.`

type rememberRequest struct {
	Prompt string `json:"prompt,omitempty" placeholder:"P" doc:"The context."`
	Text   string `json:"text,omitempty" placeholder:"T" doc:"How the model should continue it."`
	Title  string `json:"name,omitempty" name:"name" placeholder:"N" doc:"The memory's name. Default: its first words."`

	Lessons     []teach.Lesson `json:"lessons,omitempty" kong:"-"`
	LessonsPath Path           `json:"-" name:"lessons" placeholder:"F" doc:"Many lessons, in place of one."`

	Verbatim bool `json:"verbatim,omitempty" doc:"Put no space between a word of the prompt and a word of the text."`
	data.Setting
	Corpus
	Taught
}

func (r *rememberRequest) prepare() (err error) {
	one := r.Prompt+r.Text+r.Title != ""
	switch {
	case r.LessonsPath != "" && !one:
		r.Lessons, err = teach.LoadLessons(string(r.LessonsPath), r.takeLessonFields())
	case r.Lessons != nil && !one:
	case r.Prompt == "" || r.Text == "" || r.LessonsPath != "" || r.Lessons != nil:
		err = errors.New("give either --prompt and --text, each of one character or more, or --lessons")
	default:
		r.Lessons = []teach.Lesson{{Context: r.Prompt, Continuation: r.Text, Name: r.Title}}
	}
	for i := range r.Lessons {
		r.Lessons[i].Verbatim = r.Lessons[i].Verbatim || r.Verbatim
		r.Lessons[i].Setting = r.Lessons[i].Within(r.Setting)
	}
	return err
}

// takeLessonFields returns the names of --field that are the lessons', and leaves those of the corpus.
func (r *rememberRequest) takeLessonFields() records.Fields {
	fields := r.Field
	r.Field = nil
	if fields["text"] != "" && r.Given() {
		r.Field = records.Fields{"text": fields["text"]}
		delete(fields, "text")
	}
	return fields
}

type remembered struct {
	*teach.Remembered
	// Cost is the rise in validation loss. It is null where there is no corpus to measure it on.
	Cost *float64 `json:"cost"`
}

func (r remembered) String() string {
	if r.Cost == nil {
		return r.Remembered.String()
	}
	return fmt.Sprintf("%s\nvalidation loss %+.5f", r.Remembered, *r.Cost)
}

func remember(ctx context.Context, model *yat.Model, r rememberRequest) (result remembered, err error) {
	corpus, err := r.tokenized(ctx, model)
	if err == nil {
		_, err = corpus.ValidationWindows(model.TextWindow())
	}
	if err != nil && r.Given() {
		return result, err
	}
	measurable := err == nil
	if !measurable {
		frontOf(ctx).Note("the cost in validation loss is not measured; give the model's text with --corpus")
	}
	result.Remembered, err = teach.Teach(ctx, model, teach.Teaching{Lessons: r.Lessons})
	if err != nil {
		return result, err
	}
	if result.HeldShare() == 0 {
		return result, errors.New(
			"no lesson holds, so nothing was saved; the model can't be made to put some of their tokens first")
	}
	if err := r.save(model, result.Model); err != nil || !measurable {
		return result, err
	}
	cost, err := teach.Cost(ctx, model, result.Model, corpus)
	if err != nil {
		return result, fmt.Errorf("the memories were written, but their cost was not measured: %w", err)
	}
	result.Cost = &cost
	return result, nil
}

func memories(_ context.Context, model *yat.Model, _ struct{}) (teach.MemoryList, error) {
	return teach.Memories(model)
}

type forgetRequest struct {
	teach.Forgetting
	Taught
}

func forget(ctx context.Context, model *yat.Model, r forgetRequest) (*teach.Forgotten, error) {
	forgotten, err := teach.Forget(ctx, model, r.Forgetting)
	if err != nil {
		return nil, err
	}
	return forgotten, r.save(model, forgotten.Model)
}
