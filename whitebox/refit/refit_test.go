package refit_test

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/linear"
	"github.com/yatbox/yatbox/internal/memory"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/prototype"
	"github.com/yatbox/yatbox/whitebox/refit"
	"github.com/yatbox/yatbox/yat"
)

const prompt = "To be, or not"

var small = refit.Options{Slots: 48, K: 6, Tokens: 2000}

func TestMain(m *testing.M) {
	dir := Must(os.MkdirTemp("", "cache"))
	defer os.RemoveAll(dir)
	Must(0, os.Setenv("YATBOX_CACHE", dir))
	m.Run()
}

// lines are the soliloquy's words, drawn at random.
func lines(seed uint64, count int) (all []string) {
	rng, words := rand.New(rand.NewPCG(seed, 0)), strings.Fields(data.Soliloquy)
	for range count {
		rng.Shuffle(len(words), func(i, j int) { words[i], words[j] = words[j], words[i] })
		all = append(all, strings.Join(words[:6], " "))
	}
	return all
}

func prose() iter.Seq2[data.Piece, error] {
	return data.PiecesOf("prose", strings.Join(lines(0, 200), "\n"))
}

func TestEveryFamilyIsFittedBetterThanLinearlyAndKeepsItsLogits(t *testing.T) {
	models := map[string]*yat.Model{"yat": Tiny(yat.Yat, 1), "no start token": TinyGPT2().WithStartToken(false)}
	for _, family := range Varied(Families) {
		models[family] = TinyOf(family)
	}
	for name, model := range models {
		t.Run(name, func(t *testing.T) {
			r, dir := Must(refit.Run(t.Context(), model, prose(), small)), t.TempDir()
			for _, l := range r.Layers {
				fits := l.Unexplained < l.Linear && l.Linear < 1 && l.Divergence > 0
				if !(fits && l.Active <= 6 && l.Active > 5 && len(r.Layers) == 2) {
					t.Error(r)
				}
			}
			Must(0, r.Save(dir))
			AllNear(t, "spliced", Next(Must(refit.SpliceFolder(model, dir)), prompt), Next(model, prompt), 1e-5)
			loaded := Must(Must(refit.Load(dir)).Substitute(model))
			AllNear(t, "loaded", Next(loaded, prompt), Next(Must(r.Substitute(model)), prompt), 0)
		})
	}
}

func TestTheSolveIsTheDenseRidgeRegressionOnTheModelsOwnSlots(t *testing.T) {
	model, sites := Tiny(yat.GELU, 1), yat.Sites([]int{1}, yat.FFNInput, yat.FFNOutput, yat.Slots)
	windows := slices.Collect(slices.Chunk(Must(model.Encode(strings.Join(lines(0, 200), "\n")))[:1504], 32))
	recorded := func(model *yat.Model, site int) (rows [][]float32) {
		for _, row := range Must(yat.RunText(t.Context(), model, windows, sites))[sites[site]] {
			rows = append(rows, row.AllRows()...)
		}
		return rows
	}
	x, y := recorded(model, 0), recorded(model, 1)
	file := func(rows [][]float32) *strings.Reader {
		return strings.NewReader(string(memory.Recast[byte](slices.Concat(rows...))))
	}
	recording := refit.Recording{Inputs: file(x), Outputs: file(y), Tokens: len(x), Width: 16}
	fitted := Must(refit.Fit(t.Context(), Must(model.Runtime()), recording, small))
	replaced := Must(model.WithMemory(1, fitted.Memory))

	design := recorded(replaced, 2)
	for i, slots := range design {
		design[i] = slices.Concat(slots[24:], vec.Minus(x[i], yat.Matrix(x...).MeanRow()), []float32{1})
	}
	a, gram, right := linear.Dense(yat.Matrix(design...)), &mat.SymDense{}, &mat.Dense{}
	gram.SymOuterK(1, a.T())
	right.Mul(a.T(), linear.Dense(yat.Matrix(y...)))
	var diagonal []float64
	for slot := range small.Slots {
		diagonal = append(diagonal, gram.At(slot, slot))
	}
	for slot, own := range diagonal {
		gram.SetSym(slot, slot, own+0.03*slices.Sorted(slices.Values(diagonal))[small.Slots/2])
	}
	for d := small.Slots; d < small.Slots+16; d++ { // A LayerNorm's outputs lie in a plane.
		gram.SetSym(d, d, 1.0002*gram.At(d, d))
	}
	var want mat.Dense
	want.Mul(a, linear.Dense(Must(linear.Solve(gram, linear.Tensor(right)))))
	AllNear(t, "the output", slices.Concat(recorded(replaced, 1)...), want.RawMatrix().Data, 0.02)

	for slot, nearest := range fitted.Nearest {
		for i, row := range design {
			if cosine := vec.Cosine(row[small.Slots:][:16], fitted.Memory.Keys.Column(slot)); i == nearest.Token {
				Near(t, "the nearest input's cosine", cosine, float64(nearest.Cosine), 1e-5)
			} else if row[slot] > 0 && cosine > float64(nearest.Cosine)+1e-5 {
				t.Fatalf("token %d is nearer to key %d than token %d", i, slot, nearest.Token)
			}
		}
	}
}

func TestGradientStepsFitBetterAndMoveTheKeys(t *testing.T) {
	layer := func(epochs int, topK bool) refit.Layer {
		o := small
		o.Layers, o.Epochs, o.TopK = []int{1}, epochs, topK
		r, dir := Must(refit.Run(t.Context(), Tiny(yat.GELU, 1), prose(), o)), t.TempDir()
		Must(0, r.Save(dir))
		return Must(refit.Load(dir)).Layers[0]
	}
	solved, stepped, transcoder := layer(0, false), layer(10, false), layer(60, true)
	if !(stepped.Unexplained < 0.95*solved.Unexplained && stepped.Cosine < solved.Cosine &&
		transcoder.Unexplained < solved.Linear) {
		t.Errorf("solved: %v\nstepped: %v\nTopK: %v\nlinear: %.3f; cosines %.2f and %.2f",
			solved, stepped, transcoder, solved.Linear, solved.Cosine, stepped.Cosine)
	}
}

func TestAnExamAgreesWithWholeRuns(t *testing.T) {
	model := Tiny(yat.GELU, 1) // It has no sink.
	windows := slices.Collect(slices.Chunk(Must(model.Encode(data.Soliloquy))[:64], 32))
	exam, replaced := Must(refit.NewExam(t.Context(), model, windows)), Must(model.WithMemory(1, RandomRefit(10, 4)))
	own, theirs, err := exam.Losses(t.Context(), replaced)
	Near(t, "the loss", Must(own, err), Must(model.Loss(t.Context(), windows)), 1e-5)
	Near(t, "the replaced loss", theirs, Must(replaced.Loss(t.Context(), windows)), 1e-5)
	divergence := 0.0
	for _, window := range windows {
		for end := range window {
			next := func(m *yat.Model) []float64 {
				return vec.Softmax(Next(m, m.Tokenizer().Decode(window[:end+1]...)), 1)
			}
			divergence += stat.KullbackLeibler(next(model), next(replaced)) / 64
		}
	}
	Near(t, "the divergence", Must(exam.Measure(t.Context(), replaced, 1)).Divergence, divergence, 1e-5)
	few, all := Must(exam.Strongest(t.Context(), 0, 3)), Must(exam.Strongest(t.Context(), 0, 24))
	if few.Active != 3 || few.Unexplained < 0.01 || all.Unexplained > 1e-9 {
		t.Errorf("with 3 neurons: %s; with all: %s", few, all)
	}
}

func TestAPassageIsOnItsLineOfItsFile(t *testing.T) {
	texts, records := map[string][]string{}, ""
	for i, name := range []string{"a.txt", "b.jsonl", "c.txt"} {
		own := lines(uint64(i), 40)
		content := strings.Join(own, "\n")
		if name == "b.jsonl" {
			for j, line := range own {
				own[j] = strings.Replace(line, " ", "\n", 1)
				records += fmt.Sprintf("{\"text\": %q}\n", own[j])
			}
			content = records
		}
		texts[File(t, name, content)] = own
	}
	text, model := Must(data.OpenText(data.TextOptions{}, slices.Collect(maps.Keys(texts))...)), Tiny(yat.GELU, 1)
	defer text.Close()
	o, cited := small, map[string]bool{}
	o.Slots = 200
	for _, p := range prototype.Passages(Must(Must(refit.Run(t.Context(), model, text.Pieces(), o)).Splice(model)), 1) {
		if p.Text == nil || p.Text.Token == "\n" {
			continue
		}
		after, _, _ := strings.Cut(p.Text.After, "\n")
		quoted := p.Text.Before[strings.LastIndex(p.Text.Before, "\n")+1:] + p.Text.Token + after
		if cited[p.Text.File] = true; !strings.Contains(texts[p.Text.File][p.Text.Line-1], quoted) {
			t.Errorf("%s, which is %q", p, texts[p.Text.File][p.Text.Line-1])
		}
	}
	Near(t, "files cited", float64(len(cited)), 3, 0)
}

func TestExplainCitesPassagesAndReallyRemovesThem(t *testing.T) {
	model := TinyOf("llama")
	options := refit.Options{Slots: 48, K: 12, Tokens: 600, Layers: []int{1}}
	spliced := Must(Must(refit.Run(t.Context(), model, nil, options)).Splice(model))
	e := Must(whitebox.ExplainByExample(t.Context(), spliced, whitebox.ExampleRequest{Prompt: prompt, Top: 3}))
	without := spliced
	for _, slot := range e.Slots { // In the last layer, only the last position counts.
		alone := Must(whitebox.Amplify(spliced, 1, slot.Index, 0))
		Near(t, "without "+slot.Name, *slot.Without, vec.Softmax(Next(alone, prompt), 1)[e.TokenID], 1e-5)
		without = Must(whitebox.Amplify(without, 1, slot.Index, 0))
		read := Must(whitebox.Read(spliced, 1, whitebox.ReadOptions{Slots: []int{slot.Index}, Lens: whitebox.Exact}))
		if !strings.Contains(read.String(), slot.Prototype.Text.String()) {
			t.Errorf("%s\nis read as %s", slot, read)
		}
	}
	Near(t, "without all", e.Refit.Without, vec.Softmax(Next(without, prompt), 1)[e.TokenID], 1e-5)
	a, rest := Must(whitebox.Attribute(spliced, prompt)), 0.0
	for _, part := range a.Parts {
		if part.Name == "sae1.bias" {
			rest = part.Value
		}
	}
	own := Must(whitebox.Attribute(model, prompt)).Sublayers()
	ffn := own[slices.IndexFunc(own, func(p whitebox.Part) bool { return p.Name == "ffn1" })]
	Near(t, "the FFN's part", e.Refit.Slots+e.Refit.Skip+e.Refit.Error+rest, ffn.Value, 1e-4)
	if !(e.Refit.Without < e.Refit.Others && e.Refit.Skip != 0 && e.Refit.Error != 0) {
		t.Error(e)
	}
}

func TestAnEarlyLayersCitedSlotsAreThoseWhoseRemovalCostsMost(t *testing.T) {
	options := refit.Options{Slots: 48, K: 12, Tokens: 600, Layers: []int{0}}
	spliced := Must(Must(refit.Run(t.Context(), TinyOf("llama"), nil, options)).Splice(TinyOf("llama")))
	nudge := yat.Edit{Site: yat.Residual.At(0), Position: 1, Shift: vec.Normal(rand.New(rand.NewPCG(0, 0)), 16, 0.1)}
	for _, text := range []string{prompt, "To be", "that is the question"} {
		request := whitebox.ExampleRequest{Prompt: text, Top: 12, Edits: []yat.Edit{nudge}}
		e := Must(whitebox.ExplainByExample(t.Context(), spliced, request))
		var left []float64
		for _, slot := range e.Slots {
			row := yat.Row{Tokens: Must(spliced.Encode(text)), Edits: []yat.Edit{nudge}}
			row.Edits = append(row.Edits, yat.Edit{
				Site: yat.Slots.At(0), Position: len(row.Tokens) - 1, Only: []int{slot.Index}, Scale: []float32{0},
			})
			left = append(left, vec.Softmax(Must(spliced.NextLogits(t.Context(), row)).Values(), 1)[e.TokenID])
			Near(t, "without "+slot.Name, *slot.Without, left[len(left)-1], 1e-5)
		}
		if slices.Min(left[:3]) != slices.Min(left) || slices.Max(left[:3]) >= e.Probability {
			t.Error(e)
		}
	}
}

func TestAStoppedRunGoesOnToTheSameResultAndLeavesNothing(t *testing.T) {
	model := Tiny(yat.GELU, 2)
	want := Must(refit.Run(t.Context(), model, prose(), small))
	stops := []string{"layer 0: recording windows", "layer 0: summing tokens", "layer 1: recording windows"}
	for _, stopAt := range stops {
		ctx, stop := context.WithCancel(t.Context())
		seen := map[string]int{}
		listening := func(ctx context.Context) context.Context {
			return yat.WithProgress(ctx, func(stage string, _, _ int) {
				if seen[stage]++; stage == stopAt {
					stop()
				}
			})
		}
		Fails(t, Err(refit.Run(listening(ctx), model, prose(), small)), "goes on")
		got := Must(refit.Run(listening(t.Context()), model, prose(), small))
		AllNear(t, "the values", got.Layers[1].Memory.Values.Values(), want.Layers[1].Memory.Values.Values(), 1e-3)
		if seen["layer 0: recording windows"] != 4 || seen["layer 1: recording windows"] != 4 {
			t.Errorf("stopped at %q, some of the 4 groups of windows were recorded twice: %v", stopAt, seen)
		}
		stop()
	}
	if left, _ := filepath.Glob(filepath.Join(os.Getenv("YATBOX_CACHE"), "unfinished", "*")); left != nil {
		t.Errorf("%v is left", left)
	}
	later := small
	later.Layers = []int{1}
	alone := Must(refit.Run(t.Context(), model, prose(), later)).Layers[0]
	AllNear(t, "the layer alone", alone.Memory.Values.Values(), want.Layers[1].Memory.Values.Values(), 1e-3)
}

// counting returns a context that counts the reports of each stage.
func counting(ctx context.Context, seen map[string]int) context.Context {
	return yat.WithProgress(ctx, func(stage string, _, _ int) { seen[stage]++ })
}

func TestAFitThatCannotBeSavedIsKept(t *testing.T) {
	t.Setenv("YATBOX_CACHE", t.TempDir())
	model := Tiny(yat.GELU, 2)
	want := Must(refit.Run(t.Context(), model, prose(), small))
	unwritable := filepath.Join(File(t, "file", ""), "folder")
	Fails(t, Err(refit.RunAndSave(t.Context(), model, prose(), small, unwritable)), "is kept", "--out")

	seen := map[string]int{}
	folder := t.TempDir()
	Must(refit.RunAndSave(counting(t.Context(), seen), model, prose(), small, folder))
	if got := Must(refit.Load(folder)); got.String() != want.String() || len(seen) != 1 {
		t.Errorf("the second run went through %v, and saved\n%s\nwant\n%s", seen, got, want)
	}
	if left := Must(filepath.Glob(filepath.Join(os.Getenv("YATBOX_CACHE"), "unfinished", "*"))); left != nil {
		t.Errorf("%v is left", left)
	}
}

func TestAStoppedRunsDamagedFilesAreMadeAgain(t *testing.T) {
	t.Setenv("YATBOX_CACHE", t.TempDir())
	model := Tiny(yat.GELU, 2)
	want := Must(refit.Run(t.Context(), model, prose(), small))
	// The run stops with layer 0 finished, and with the stream that leaves it and a part of layer 1 recorded.
	for _, damaged := range []string{"0*", "residual.0*", "ffn_output.1*"} {
		ctx, stop := context.WithCancel(t.Context())
		ctx = yat.WithProgress(ctx, func(stage string, _, _ int) {
			if stage == "layer 1: recording windows" {
				stop()
			}
		})
		Fails(t, Err(refit.Run(ctx, model, prose(), small)), "goes on")
		stop()
		path := Must(filepath.Glob(filepath.Join(os.Getenv("YATBOX_CACHE"), "unfinished", "*", damaged)))[0]
		content := Must(os.ReadFile(path))
		clear(content[len(content)-2000 : len(content)-100])
		Must(0, os.WriteFile(path, content, 0o600))

		for i, got := range Must(refit.Run(t.Context(), model, prose(), small)).Layers {
			wanted := want.Layers[i].Memory.Values.Values()
			AllNear(t, "with damage to "+damaged, got.Memory.Values.Values(), wanted, 1e-3)
		}
	}
}

func TestBadInputIsRefusedBeforeTheWork(t *testing.T) {
	model := Tiny(yat.GELU, 1)
	ctx := yat.WithProgress(t.Context(), func(stage string, _, _ int) {
		if stage != "reading tokens" {
			t.Errorf("it got to %s", stage)
		}
	})
	refused := func(text string, o refit.Options, words ...string) {
		t.Helper()
		Fails(t, Err(refit.Run(ctx, model, data.PiecesOf("text", text), o)), words...)
	}
	refused(data.Soliloquy, refit.Options{Slots: 64, Tokens: 63}, "fewer than the 64 slots", "--tokens")
	refused(data.Soliloquy, refit.Options{}, "fewer than the 4096 slots", "more text")
	refused("To", small, "gives 0 tokens")
	refused(strings.Repeat("To be, or not to be\n", 500), refit.Options{Slots: 8}, "repeats itself")
	refused(data.Soliloquy, refit.Options{Slots: 8, K: 8}, "k", "from 1 to 7")
	refused(data.Soliloquy, refit.Options{Layers: []int{0, 2}}, "layer", "from 0 to 1")
	refused("To bé", small, "text:", "é")
	if memory.Check("", 500<<30) != nil {
		refused(data.Soliloquy, refit.Options{Slots: 1 << 18, Tokens: 1 << 20}, "GiB", "fewer --slots")
	}
}

func TestAFolderIsForItsOwnModelAndItsOwnRun(t *testing.T) {
	model, dirs := Tiny(yat.GELU, 1), []string{t.TempDir(), t.TempDir()}
	for seed, dir := range dirs {
		options := refit.Options{Slots: 8, Tokens: 100, Seed: uint64(seed)}
		Must(0, Must(refit.Run(t.Context(), model, prose(), options)).Save(dir))
	}
	Fails(t, Err(refit.SpliceFolder(Tiny(yat.GELU, 2), dirs[0])), "the refit was trained on")
	Must(0, os.Rename(filepath.Join(dirs[1], refit.WeightsFile), filepath.Join(dirs[0], refit.WeightsFile)))
	Fails(t, Err(refit.Load(dirs[0])), "another run")
	Fails(t, Err(refit.Load(filepath.Dir(File(t, refit.IndexFile, `{"version": 2, "layers": 3}`)))), "upgrade")
}
