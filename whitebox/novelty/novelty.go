package novelty

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/yatbox/yatbox/internal/stream"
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

// A Window is the judgement of the tokens from Start up to End.
type Window struct {
	Start int `json:"start"`
	End   int `json:"end"`
	Judgement
	Loss float64 `json:"loss"`
}

// A Token is the judgement of one token. A text's first has score 0.
type Token struct {
	Token   string `json:"token"`
	TokenID int32  `json:"token_id"` // −1 for a character that the model lacks
	Judgement
}

// A Verdict says how unlike the calibration text a text is.
type Verdict struct {
	// Novel is true if half or more of the windows are.
	Novel        bool   `json:"novel"`
	TokenCount   int    `json:"token_count"`
	WindowCount  int    `json:"window_count"`
	FlaggedCount int    `json:"flagged_count"`
	Highest      Window `json:"highest"`
	// Unknown lists the characters that the model lacks.
	Unknown string `json:"unknown,omitempty"`
}

// Flagged is the share of the windows that are novel.
func (v Verdict) Flagged() float64 { return float64(v.FlaggedCount) / float64(v.WindowCount) }

func (v Verdict) String() string {
	word := "familiar"
	if v.Novel {
		word = "novel"
	}
	text := fmt.Sprintf("%s: %.0f%% of %d windows are flagged; the highest score is %.2f, at tokens %d to %d",
		word, 100*v.Flagged(), v.WindowCount, v.Highest.Score, v.Highest.Start, v.Highest.End)
	if v.Unknown != "" {
		text += fmt.Sprintf("\ncharacters that the model lacks: %.40q", v.Unknown)
	}
	return text
}

func (v *Verdict) add(window Window) {
	v.WindowCount++
	if v.WindowCount == 1 || window.Score > v.Highest.Score {
		v.Highest = window
	}
	if window.Novel {
		v.FlaggedCount++
	}
	v.Novel = v.Flagged() >= 0.5
}

// A Report is a verdict with the judgement of every window and token.
type Report struct {
	Verdict
	Windows []Window `json:"windows"`
	Tokens  []Token  `json:"tokens"`
}

// A Request is a text of any size, and where its results go.
type Request struct {
	Text io.Reader
	// Windows and Tokens, if set, receive every judgement in order, a few at a time. An error ends the work.
	Windows func([]Window) error
	Tokens  func([]Token) error
}

// Judge scores each window and each token of a text, from the model's loss and
// from how unusual its slots' activity is; see docs/reading.md. Windows follow each
// other, and the last reaches back so as to be full. The model must be calibrated.
func Judge(ctx context.Context, model *yat.Model, r Request) (Verdict, error) {
	calibration, err := Of(model)
	if err != nil {
		return Verdict{}, err
	}
	j := &judge{Request: r, model: model, calibration: calibration, lacking: map[int32]bool{}}
	length := min(calibration.Longest(), model.Span())
	cutter := stream.Cutter{Model: model, Length: length, Width: model.Config().Layers * model.Slots(0), Unknown: true}
	for chunks, err := range cutter.Windows(ctx, r.Text) {
		if err != nil {
			return Verdict{}, err
		}
		drop := max(j.judged-length-1-j.offset, 0) // The last window may reach back this far.
		j.held = slices.Concat(j.held[drop:], slices.Concat(chunks...))
		j.offset += drop
		var starts []int
		for start := max(j.judged-1, 0); start+length < j.offset+len(j.held); start += length {
			starts = append(starts, start)
		}
		if err := j.judge(ctx, length, starts...); err != nil {
			return Verdict{}, err
		}
	}
	end := j.offset + len(j.held)
	if end < 2 {
		return Verdict{}, errors.New("the text is too short to judge; give at least two tokens")
	}
	length = min(length, end-1)
	if j.judged < end {
		err = j.judge(ctx, length, end-length-1)
	}
	j.verdict.TokenCount = end
	return j.verdict, err
}

// A judge holds the state of [Judge] as it streams through a text.
type judge struct {
	Request
	model       *yat.Model
	calibration Calibration
	verdict     Verdict
	lacking     map[int32]bool
	// held is the text's tokens from offset on. A character c that the model lacks is −1−c.
	held           []int32
	offset, judged int
}

func isUnknown(id int32) bool { return id < 0 }

// judge scores the windows that begin at starts, each of which makes length predictions. In place of a character
// that the model lacks, it is shown a space, or token 0 if it has no space.
func (j *judge) judge(ctx context.Context, length int, starts ...int) error {
	space, _ := j.model.Token(" ")
	shown := make([][]int32, len(starts))
	for i, start := range starts {
		shown[i] = slices.Clone(j.held[start-j.offset:][:length+1])
		for position, id := range shown[i] {
			if isUnknown(id) {
				shown[i][position] = space
			}
		}
	}
	var windows []Window
	var tokens []Token
	for scanned, err := range j.model.Scan(ctx, shown, Sites(j.model)) {
		if err != nil {
			return err
		}
		window := Window{Start: starts[len(windows)], End: starts[len(windows)] + length + 1}
		if j.judged == 0 {
			tokens = append(tokens, j.next(Judgement{}))
		}
		for sample, total := range Samples(j.model, scanned) {
			if window.Start+total.Length == j.judged {
				var own Judgement
				if j.Tokens != nil {
					own = judgement(j.calibration.Tokens(), sample)
				}
				tokens = append(tokens, j.next(own))
			}
			if total.Length == length {
				mean := total.Mean()
				window.Judgement = judgement(j.calibration.Windows(length), mean)
				window.Loss = mean.Loss
			}
		}
		if slices.ContainsFunc(j.held[window.Start-j.offset:window.End-j.offset], isUnknown) {
			window.Judgement = Judgement{max(window.Score, UnknownScore), true}
		}
		j.verdict.add(window)
		windows = append(windows, window)
	}
	if err := stream.Give(j.Tokens, tokens); err != nil {
		return err
	}
	return stream.Give(j.Windows, windows)
}

// next gives the next token its judgement.
func (j *judge) next(judgement Judgement) Token {
	id := j.held[j.judged-j.offset]
	j.judged++
	if !isUnknown(id) {
		return Token{j.model.Tokenizer().Decode(id), id, judgement}
	}
	char := string(-1 - id)
	if !j.lacking[id] {
		j.lacking[id] = true
		j.verdict.Unknown += char
	}
	return Token{char, -1, Judgement{UnknownScore, true}}
}

func judgement(scale *Scale, sample Sample) Judgement {
	score := scale.Score(sample)
	return Judgement{score, score > scale.Threshold}
}
