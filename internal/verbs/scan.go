package verbs

import (
	"context"
	"errors"

	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/novelty"
	"github.com/yatbox/yatbox/yat"
)

type peakRequest struct {
	Layer
	File
}

type peaks struct {
	Tokens *spool[whitebox.TokenPeak] `json:"tokens"`
	whitebox.MeanPeak
}

func peak(ctx context.Context, model *yat.Model, r peakRequest) (p peaks, err error) {
	text, counted, err := r.corpus().stream(ctx, model)
	if err != nil {
		return p, err
	}
	p.Tokens = &spool[whitebox.TokenPeak]{}
	p.MeanPeak, err = whitebox.StreamPeaks(ctx, model, whitebox.PeakRequest{Layer: r.in(model), Text: text, Tokens: p.Tokens.receiver(ctx)})
	counted(p.Count)
	return p, err
}

type judged struct {
	Tokens  *spool[novelty.Token]  `json:"tokens"`
	Windows *spool[novelty.Window] `json:"windows"`
	novelty.Verdict
}

func judgeNovelty(ctx context.Context, model *yat.Model, f File) (j judged, err error) {
	text, counted, err := f.corpus().stream(ctx, model)
	if err != nil {
		return j, err
	}
	j.Tokens, j.Windows = &spool[novelty.Token]{}, &spool[novelty.Window]{}
	j.Verdict, err = novelty.Judge(ctx, model, novelty.Request{Text: text, Tokens: j.Tokens.receiver(ctx), Windows: j.Windows.receiver(ctx)})
	counted(j.TokenCount)
	return j, err
}

type recordRequest struct {
	File
	Site yat.SiteKind `json:"site" required:"true" placeholder:"KIND" doc:"Such as slots, residual or pattern; docs/transformerlens.md lists them."`
	Layer
	Window int    `json:"window,omitempty" minimum:"1" maximum:"256" placeholder:"N" doc:"How many tokens of text run at once. Default: 128, or the context if that is shorter, less the start token."`
	Out    Output `json:"-" required:"true" placeholder:"PATH" doc:"Where to save the activations."`
}

func record(ctx context.Context, model *yat.Model, r recordRequest) (*whitebox.Recorded, error) {
	text, counted, err := r.corpus().stream(ctx, model)
	if err == nil && r.Out == "" {
		err = errors.New("a recording is a file; ask for it with ?file=out")
	}
	if err != nil {
		return nil, err
	}
	recorded, err := whitebox.Record(ctx, model, whitebox.RecordRequest{Text: text, Site: r.Site.At(r.in(model)), Window: r.Window, Out: string(r.Out)})
	if err == nil {
		counted(recorded.Shape[0])
	}
	return recorded, err
}
