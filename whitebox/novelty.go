package whitebox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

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
	Token   string `json:"token"`
	TokenID int32  `json:"token_id"` // −1 for a character that the model lacks
	Judgement
}

// A Verdict says how unlike the calibration text a text is.
type Verdict struct {
	// Novel is true if half or more of the windows are.
	Novel        bool        `json:"novel"`
	WindowCount  int         `json:"window_count"`
	FlaggedCount int         `json:"flagged_count"`
	Highest      NovelWindow `json:"highest"`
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

func (v *Verdict) add(window NovelWindow) {
	if v.WindowCount++; v.WindowCount == 1 || window.Score > v.Highest.Score {
		v.Highest = window
	}
	if window.Novel {
		v.FlaggedCount++
	}
	v.Novel = v.Flagged() >= 0.5
}

// A NoveltyReport is a verdict with the judgement of every window and token.
type NoveltyReport struct {
	Verdict
	Windows []NovelWindow `json:"windows"`
	Tokens  []NovelToken  `json:"tokens"`
}

// Calibrate returns the model calibrated so that [Novelty] flags 5% of text like
// the corpus's validation split. Training does this by itself.
func Calibrate(ctx context.Context, model *yat.Model, corpus *data.Corpus) (*yat.Model, error) {
	return novelty.Calibrate(ctx, model, corpus)
}

// Novelty is [StreamNovelty] for a text that is small enough to keep every token of.
func Novelty(ctx context.Context, model *yat.Model, text string) (report *NoveltyReport, err error) {
	report = &NoveltyReport{}
	request := NoveltyRequest{Text: literally(text), Windows: appendTo(&report.Windows), Tokens: appendTo(&report.Tokens)}
	if report.Verdict, err = StreamNovelty(ctx, model, request); err != nil {
		return nil, err
	}
	return report, nil
}

// A NoveltyRequest is a text of any size, and where its results go.
type NoveltyRequest struct {
	Text io.Reader
	// Windows and Tokens, if set, are given all of those in order, a few at a time. An error ends the work.
	Windows func([]NovelWindow) error
	Tokens  func([]NovelToken) error
	// Progress, if set, is told how many tokens have been read. The total is 0 unless Text is an [io.Seeker].
	Progress func(done, total int)
}

// StreamNovelty scores each window and each token of a text, from the model's loss and
// from how unusual its slots' activity is; see docs/reading.md. Windows follow each
// other, and the last reaches back so as to be full. The model must be calibrated.
func StreamNovelty(ctx context.Context, model *yat.Model, r NoveltyRequest) (Verdict, error) {
	calibration, err := novelty.Of(model)
	if err != nil {
		return Verdict{}, err
	}
	j := &noveltyJudge{NoveltyRequest: r, model: model, calibration: calibration, lacking: map[int32]bool{}}
	total, err := countTokens(ctx, r.Text, j.encode)
	if err != nil {
		return Verdict{}, err
	}
	length := min(calibration.Longest(), model.Span())
	for chunks, err := range batches(r.Text, j.encode, length, windowsAtOnce(length, model.Config().Layers*model.Slots(0))) {
		if err != nil {
			return Verdict{}, err
		}
		drop := max(j.judged-length-1-j.offset, 0) // The last window may reach back this far.
		j.held, j.offset = slices.Concat(j.held[drop:], slices.Concat(chunks...)), j.offset+drop
		var starts []int
		for start := max(j.judged-1, 0); start+length < j.offset+len(j.held); start += length {
			starts = append(starts, start)
		}
		if err := j.judge(ctx, length, starts...); err != nil {
			return Verdict{}, err
		}
		tell(r.Progress, j.offset+len(j.held), total)
	}
	end := j.offset + len(j.held)
	if end < 2 {
		return Verdict{}, errors.New("the text is too short to judge; give at least two tokens")
	}
	if length = min(length, end-1); j.judged < end {
		err = j.judge(ctx, length, end-length-1)
	}
	return j.verdict, err
}

// A noveltyJudge is part of the way through a text.
type noveltyJudge struct {
	NoveltyRequest
	model       *yat.Model
	calibration novelty.Calibration
	verdict     Verdict
	lacking     map[int32]bool
	// held is the text's tokens from offset on. A character c that the model lacks is −1−c.
	held           []int32
	offset, judged int
}

func (j *noveltyJudge) encode(piece string, opens bool) ([]int32, error) {
	ids, err := encoderOf(j.model)(piece, opens)
	if _, lacks := errors.AsType[*data.UnknownCharError](err); !lacks {
		return ids, err
	}
	ids, chars, err := data.Lookup(j.model.Tokenizer(), piece)
	for i, id := range ids {
		if id < 0 {
			ids[i] = -1 - []rune(chars[i])[0]
		}
	}
	return ids, err
}

func isUnknown(id int32) bool { return id < 0 }

// judge scores windows that each make so many predictions. For a character that
// it lacks, the model is shown a space, or failing that its first token.
func (j *noveltyJudge) judge(ctx context.Context, length int, starts ...int) error {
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
	var windows []NovelWindow
	var tokens []NovelToken
	for scanned, err := range j.model.Scan(ctx, shown, novelty.Sites(j.model)) {
		if err != nil {
			return err
		}
		window := NovelWindow{Start: starts[len(windows)], End: starts[len(windows)] + length + 1}
		if j.judged == 0 {
			tokens = append(tokens, j.next(Judgement{}))
		}
		for sample, total := range novelty.Samples(j.model, scanned) {
			if window.Start+total.Length == j.judged {
				var own Judgement
				if j.Tokens != nil {
					own = judgement(j.calibration.Tokens(), sample)
				}
				tokens = append(tokens, j.next(own))
			}
			if total.Length == length {
				mean := total.Mean()
				window.Judgement, window.Loss = judgement(j.calibration.Windows(length), mean), mean.Loss
			}
		}
		if slices.ContainsFunc(j.held[window.Start-j.offset:window.End-j.offset], isUnknown) {
			window.Judgement = Judgement{max(window.Score, UnknownScore), true}
		}
		j.verdict.add(window)
		windows = append(windows, window)
	}
	if err := give(j.Tokens, tokens); err != nil {
		return err
	}
	return give(j.Windows, windows)
}

// next gives the next token its judgement.
func (j *noveltyJudge) next(judgement Judgement) NovelToken {
	id := j.held[j.judged-j.offset]
	if j.judged++; !isUnknown(id) {
		return NovelToken{spell(j.model, id), id, judgement}
	}
	char := string(-1 - id)
	if !j.lacking[id] {
		j.lacking[id], j.verdict.Unknown = true, j.verdict.Unknown+char
	}
	return NovelToken{char, -1, Judgement{UnknownScore, true}}
}

func judgement(scale *novelty.Scale, sample novelty.Sample) Judgement {
	score := scale.Score(sample)
	return Judgement{score, score > scale.Threshold}
}
