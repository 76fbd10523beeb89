package whitebox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/novelty"
	"github.com/yatbox/yatbox/yat"
)

// UnknownScore is the novelty of a character outside the model's vocabulary,
// and the least for a window that holds one.
const UnknownScore = 1000

// A Judgement is a novelty score, and whether it is above the calibrated threshold.
// A score of n means that familiar text is this odd about once in 10ⁿ times.
type Judgement struct {
	Score float64 `json:"score"`
	Novel bool    `json:"novel"`
}

// A NovelWindow is the judgement of the tokens from Start up to End.
type NovelWindow struct {
	Start int `json:"start"`
	End   int `json:"end"`
	Judgement
	Loss float64 `json:"loss"`
}

// A NovelToken is the judgement of one token. A text's first has score 0.
type NovelToken struct {
	Token string `json:"token"`
	Judgement
}

// A NoveltyReport says how unlike the calibration text a text is.
type NoveltyReport struct {
	// Novel is true if half or more of the windows are.
	Novel   bool          `json:"novel"`
	Windows []NovelWindow `json:"windows"`
	Tokens  []NovelToken  `json:"tokens"`
	// Unknown lists the characters that the model lacks.
	Unknown string `json:"unknown,omitempty"`
}

// Flagged is the share of the windows that are novel.
func (r *NoveltyReport) Flagged() float64 {
	familiar := slices.DeleteFunc(slices.Clone(r.Windows), func(w NovelWindow) bool { return w.Novel })
	return float64(len(r.Windows)-len(familiar)) / float64(len(r.Windows))
}

func (r *NoveltyReport) String() string {
	verdict := "familiar"
	if r.Novel {
		verdict = "novel"
	}
	top := slices.MaxFunc(r.Windows, func(a, b NovelWindow) int { return cmp.Compare(a.Score, b.Score) })
	text := fmt.Sprintf("%s: %.0f%% of %d windows are flagged; the highest score is %.2f, at tokens %d to %d",
		verdict, 100*r.Flagged(), len(r.Windows), top.Score, top.Start, top.End)
	if r.Unknown != "" {
		text += fmt.Sprintf("\ncharacters that the model lacks: %.40q", r.Unknown)
	}
	return text
}

// Calibrate returns the model calibrated so that [Novelty] flags 5% of text like
// the corpus's validation split. Training does this by itself.
func Calibrate(ctx context.Context, model *yat.Model, corpus *data.Corpus) (*yat.Model, error) {
	return novelty.Calibrate(ctx, model, corpus)
}

// Novelty scores each window and each token of a text, from the model's loss and
// from how unusual its slots' activity is; see docs/method.md. Windows follow each
// other, and the last reaches back so as to be full. The model must be calibrated.
func Novelty(ctx context.Context, model *yat.Model, text string) (*NoveltyReport, error) {
	calibration, err := novelty.Of(model)
	if err != nil {
		return nil, err
	}
	report := &NoveltyReport{}
	tokens, err := report.encode(model, text)
	if err != nil {
		return nil, err
	}
	length := min(model.Span(), len(tokens)-1)
	var windows [][]int32
	for end := length; end-length < len(tokens)-1; end += length {
		start := min(end, len(tokens)-1) - length
		windows = append(windows, tokens[start:start+length+1])
		report.Windows = append(report.Windows, NovelWindow{Start: start, End: start + length + 1})
	}
	judge := func(scale *novelty.Scale, sample novelty.Sample) Judgement {
		score := scale.Score(sample)
		return Judgement{score, score > scale.Threshold}
	}
	unknown := func(t NovelToken) bool { return t.Score == UnknownScore }
	next, judged := 0, 0
	for scanned, err := range model.Scan(ctx, windows, novelty.Sites(model)) {
		if err != nil {
			return nil, err
		}
		window := &report.Windows[next]
		for sample, total := range novelty.Samples(model, scanned) {
			if at := window.Start + total.Length; at > judged && !unknown(report.Tokens[at]) {
				report.Tokens[at].Judgement, judged = judge(calibration.Tokens(), sample), at
			}
			if total.Length == length {
				mean := total.Mean()
				window.Judgement, window.Loss = judge(calibration.Windows(length), mean), mean.Loss
			}
		}
		if slices.ContainsFunc(report.Tokens[window.Start:window.End], unknown) {
			window.Judgement = Judgement{max(window.Score, UnknownScore), true}
		}
		next++
	}
	report.Novel = report.Flagged() >= 0.5
	return report, nil
}

// encode fills in the report's tokens. A character that the model lacks is marked
// novel, and the model is shown a space, or failing that its first token, instead.
func (r *NoveltyReport) encode(model *yat.Model, text string) (tokens []int32, err error) {
	tokens, pieces, err := data.Lookup(model.Tokenizer(), text)
	if err != nil {
		return nil, err
	}
	if len(tokens) < 2 {
		return nil, errors.New("the text is too short to judge; give at least two tokens")
	}
	space, _ := model.Token(" ")
	r.Tokens = make([]NovelToken, len(tokens))
	for i, piece := range pieces {
		r.Tokens[i].Token = piece
		if tokens[i] < 0 {
			tokens[i], r.Tokens[i].Judgement = space, Judgement{UnknownScore, true}
			if !strings.Contains(r.Unknown, piece) {
				r.Unknown += piece
			}
		}
	}
	return tokens, nil
}
