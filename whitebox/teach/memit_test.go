package teach_test

import (
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

func TestInAChatModelMEMITMovesANameAlongItsSlotsValue(t *testing.T) {
	model, facts := chatty(t), []teach.Fact{{Prompt: "Who is {}?", Subject: "Ann", New: "town"}}
	edit := func(o teach.Options) *teach.Edited { return Must(teach.Edit(t.Context(), model, facts, o)) }
	value := edit(teach.Options{Method: teach.Slots}).Model.Written().Memories[0].Values.Row(0)
	edited := edit(teach.Options{Method: teach.MEMIT, Text: data.Soliloquy})
	if rank := edited.Patch.Updates[0].Left.Rows(); rank != 1 || len(edited.Model.Written().Memories) > 0 {
		t.Errorf("the edit has rank %d, and the memories %v", rank, edited.Model.Written())
	}
	site := yat.Residual.At(0)
	for _, text := range []string{"user:\nHave you met Ann", "We saw Ann"} {
		pass := yat.Pass{Rows: yat.Rows(Must(model.Encode(text))), Record: []yat.Site{site}}
		stream := func(m *yat.Model) []float32 { return Must(m.Run(t.Context(), pass)).Last(site).Row(0) }
		Near(t, text, vec.Cosine(vec.Minus(stream(edited.Model), stream(model)), value), 1, 0.15)
	}
}
