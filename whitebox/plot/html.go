package plot

import (
	"cmp"
	"embed"
	"fmt"
	"html/template"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/index"
	"github.com/yatbox/yatbox/whitebox/novelty"
)

// HTML is markup in which all of a user's text is escaped.
type HTML = template.HTML

//go:embed *.html
var sources embed.FS

var templates = sync.OnceValue(func() *template.Template { return template.Must(template.ParseFS(sources, "*.html")) })

func render(name string, value any) HTML {
	var out strings.Builder
	if err := templates().ExecuteTemplate(&out, name, value); err != nil {
		panic(err) // The templates are fixed, and a Builder can't fail.
	}
	return HTML(out.String())
}

// A tint is a token with a background.
type tint struct {
	Text     string
	Value    string
	Negative bool
	Opacity  string
}

func tints(tokens []string, values []float64, full float64, newline string) []tint {
	all := make([]tint, min(len(tokens), len(values)))
	for i := range all {
		all[i] = tint{
			Text:     strings.ReplaceAll(show.Printable(tokens[i]), "\n", newline),
			Value:    fmt.Sprintf("%.3g", values[i]),
			Negative: values[i] < 0,
			Opacity:  fmt.Sprintf("%.2f", 0.85*min(math.Abs(values[i])/cmp.Or(full, 1), 1)),
		}
	}
	return all
}

// Tinted shows tokens, each on a background that is deepest when its value reaches full.
func Tinted(caption string, tokens []string, values []float64, full float64) HTML {
	return render("tinted", map[string]any{"Caption": caption, "Tints": tints(tokens, values, full, "↵\n")})
}

// Peaks shows a text tinted by peak weight.
func Peaks(caption string, peaks *whitebox.Peaks, full float64) HTML {
	var tokens []string
	for _, token := range peaks.Tokens {
		tokens = append(tokens, token.Token)
	}
	return Tinted(fmt.Sprintf("%s: mean peak weight %.2f", caption, peaks.Mean), tokens, peaks.Weights(), full)
}

// Novelty shows a text tinted by each token's novelty.
func Novelty(caption string, report *novelty.Report) HTML {
	const full = 4
	var tokens []string
	var values []float64
	for _, token := range report.Tokens {
		tokens = append(tokens, token.Token)
		values = append(values, max(token.Score, 0))
	}
	return Tinted(fmt.Sprintf("%s: %s", caption, report), tokens, values, full)
}

// Table shows rows under a header. Numbers get three decimals.
func Table(header []string, rows ...[]any) HTML {
	texts := make([][]string, len(rows))
	for i, row := range rows {
		for _, cell := range row {
			format := "%v"
			if _, number := cell.(float64); number {
				format = "%.3f"
			}
			texts[i] = append(texts[i], show.Printable(fmt.Sprintf(format, cell)))
		}
	}
	return render("table", map[string]any{"Header": header, "Rows": texts})
}

type cardView struct {
	whitebox.Card
	Bars  []int // heights in pixels, by the log of the count
	Sides []sideView
}

// A sideView shows one sign of a slot: where it fires with that sign, and what it then writes.
type sideView struct {
	Sign   string // empty if the slot has only one
	Writes string
	Lines  []contextView
}

type contextView struct {
	Peak  float32
	Tints []tint
}

func viewOf(card whitebox.Card) cardView {
	const tallest = 22
	view := cardView{Card: card}
	for _, count := range card.Histogram {
		height := tallest * math.Log1p(float64(count)) / math.Log1p(float64(slices.Max(card.Histogram)))
		view.Bars = append(view.Bars, int(height))
	}
	linesOf := func(contexts []index.Context) (lines []contextView) {
		for _, context := range contexts {
			full := math.Abs(float64(slices.Concat(card.Contexts, contexts)[0].Peak()))
			activations := vec.Convert[float64](context.Activations)
			lines = append(lines, contextView{context.Peak(), tints(context.Tokens, activations, full, "↵")})
		}
		return lines
	}
	view.Sides = []sideView{{"", card.Written(), linesOf(card.Contexts)}}
	if card.Opposite != nil {
		view.Sides[0].Sign = show.Sign(card.Sign)
		view.Sides = append(view.Sides, sideView{
			Sign:   show.Sign(-card.Sign),
			Writes: card.Signed(-card.Sign).Written(),
			Lines:  linesOf(card.OppositeContexts),
		})
	}
	return view
}

// Cards shows slot cards.
func Cards(cards ...whitebox.Card) (html HTML) {
	for _, card := range cards {
		html += render("card", viewOf(card))
	}
	return html
}
