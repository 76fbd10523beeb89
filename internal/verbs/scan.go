package verbs

import (
	"context"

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
	request := whitebox.PeakRequest{Layer: r.in(model), Text: text, Tokens: p.Tokens.receiver(ctx)}
	p.MeanPeak, err = whitebox.StreamPeaks(ctx, model, request)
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
	j.Tokens = &spool[novelty.Token]{}
	j.Windows = &spool[novelty.Window]{}
	request := novelty.Request{Text: text, Tokens: j.Tokens.receiver(ctx), Windows: j.Windows.receiver(ctx)}
	j.Verdict, err = novelty.Judge(ctx, model, request)
	counted(j.TokenCount)
	return j, err
}
