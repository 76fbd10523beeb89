package verbs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

// Facts are some facts, and how to write them.
type Facts struct {
	List    []teach.Fact `json:"facts,omitempty" kong:"-"`
	Path    Path         `json:"-" name:"facts" placeholder:"F" doc:"JSON, JSON Lines or CSV with prompt, subject and target_new, or a published set such as CounterFact."`
	Prompt  string       `json:"prompt,omitempty" placeholder:"P" doc:"One fact's prompt or question, which spells its subject out or has {} for it."`
	Subject string       `json:"subject,omitempty" placeholder:"S" doc:"What that fact is about."`
	Answer  string       `json:"answer,omitempty" placeholder:"A" doc:"Its new answer."`
	Aliases []string     `json:"aliases,omitempty" name:"alias" placeholder:"N" sep:"none" doc:"Another name of that subject, with --method slots; repeat it for more."`
	data.Setting
	Fields
	teach.Options
	Covariance Path `json:"-" corpus:"true" placeholder:"F" doc:"Text for the keys' covariance. Default: samples."`
}

func (f *Facts) prepare() (err error) {
	switch one := f.Prompt+f.Subject+f.Answer != "" || f.Aliases != nil; {
	case f.Path != "" && !one:
		f.List, err = teach.LoadFacts(string(f.Path), f.Field)
	case f.List != nil && !one:
	case f.Prompt == "" || f.Subject == "" || f.Answer == "" || f.Path != "" || f.List != nil:
		err = errors.New("give either --facts, or one fact with --prompt, --subject and --answer")
	default:
		f.List = []teach.Fact{{Prompt: f.Prompt, Subject: f.Subject, New: f.Answer, Aliases: f.Aliases}}
	}
	if err == nil && f.Aliases != nil && f.Method != teach.Slots {
		err = errors.New("only a slot knows a subject's aliases; add --method slots")
	}
	for i := range f.List {
		f.List[i].Setting = f.List[i].Within(f.Setting)
	}
	if err == nil && f.Covariance != "" {
		f.Text, err = data.ReadFiles(string(f.Covariance))
	}
	return err
}

// begin names what a long list loses at once, since the result that does so may be hours away.
func (f Facts) begin(ctx context.Context, model *yat.Model) {
	const long = 100
	if len(f.List) <= long || len(f.List) > teach.MaxFacts {
		return
	}
	if usable, skipped, err := teach.Usable(model, f.List); err == nil { // The work reports an error.
		frontOf(ctx).Note(fmt.Sprintf("%d of %d facts can be used%s", len(usable), len(f.List), skipped.Note()))
	}
}

func layers(ctx context.Context, model *yat.Model, f Facts) (*teach.Sweep, error) {
	f.begin(ctx, model)
	return teach.SweepLayers(ctx, model, f.List, f.Options)
}

type editRequest struct {
	Facts
	Name string   `json:"name,omitempty" placeholder:"N" doc:"The name of one fact's memory, with --method slots. Default: made from its subject."`
	Try  []string `json:"try,omitempty" placeholder:"P" sep:"none" doc:"Also reply to this prompt, before and after."`
	Out  Output   `json:"-" required:"true" placeholder:"PATH" doc:"Where to save the patch, for --patch."`
}

func (r *editRequest) prepare() error {
	if r.Name != "" && (r.Prompt == "" || r.Method != teach.Slots) {
		return errors.New("--name names one fact of --method slots; in a file, give each record a name")
	}
	err := r.Facts.prepare()
	if err == nil && r.Prompt != "" {
		r.List[0].Name, r.Try = r.Name, slices.Insert(r.Try, 0, r.List[0].Text())
	}
	return err
}

type editReport struct {
	*teach.Comparison
	Taught      *teach.Remembered `json:"taught"`
	Generations []generations     `json:"generations,omitempty"`
}

type generations struct {
	Prompt string `json:"prompt"`
	Before string `json:"before"`
	After  string `json:"after"`
}

func (r *editReport) String() string {
	var text strings.Builder
	if r.Taught.Total+len(r.Taught.Replaced) > 0 {
		fmt.Fprintln(&text, r.Taught)
	}
	for _, g := range r.Generations {
		fmt.Fprintf(&text, "%q\n  before  %q\n  after   %q\n", g.Prompt, g.Before, g.After)
	}
	return text.String() + r.Comparison.String()
}

func edit(ctx context.Context, model *yat.Model, r editRequest) (report *editReport, err error) {
	before, err := teach.Reply(ctx, model, r.Setting, r.Try...)
	if err != nil {
		return nil, err
	}
	r.begin(ctx, model)
	edited, err := teach.Edit(ctx, model, r.List, r.Options)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("%w; run the same command again to go on from the last finished batch", err)
	case err != nil:
		return nil, err
	case edited.Held == 0:
		return nil, errors.New("the model gives no new answer after the edit, so nothing was saved; " +
			"try another --method, or find a better layer with yatbox layers")
	}
	err = r.Out.save(edited.Patch.Save) // Scoring takes long, and may be stopped.
	var after []string
	if report = new(editReport); err == nil {
		after, err = teach.Reply(ctx, edited.Model, r.Setting, r.Try...)
	}
	for i := range after {
		report.Generations = append(report.Generations, generations{r.Try[i], before[i], after[i]})
	}
	if report.Taught = edited.Taught; err == nil {
		report.Comparison, err = teach.Compare(ctx, model, edited.Model, r.List)
	}
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("the patch was saved, but not scored: %w", err)
	}
	return report, err
}
