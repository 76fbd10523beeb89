package stored_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gomlx/compute/dtypes/bfloat16"
	"github.com/gomlx/compute/dtypes/float16"

	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/stored"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

func TestEveryHalfDecodesAndIsFiniteOrNot(t *testing.T) {
	for kind, widen := range map[stored.Type]func(uint16) float32{
		stored.BF16: func(bits uint16) float32 { return bfloat16.BFloat16(bits).Float32() },
		stored.F16:  func(bits uint16) float32 { return float16.Float16(bits).Float32() },
	} {
		for bits := range 1 << 16 {
			halves, decoded, at := make([]uint16, 23), make([]float32, 23), bits%23
			halves[at] = uint16(bits)
			kind.Decode(decoded, memory.Recast[byte](halves))
			want := widen(uint16(bits))
			finite := want-want == 0
			if kind.Finite(memory.Recast[byte](halves)) != finite ||
				stored.F32.Finite(memory.Recast[byte](decoded)) != finite ||
				math.Float32bits(decoded[at]) != math.Float32bits(want) {
				t.Fatalf("%s %#x decodes as %g, and not %g, or is misjudged", kind, bits, decoded[at], want)
			}
		}
	}
}

func TestAStoredTensorReadsAsAWidenedOne(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for trial := range 40 {
		m, rows := &stored.Matrix{Width: 1 + rng.IntN(70), Transposed: trial%2 == 0}, [][]float32(nil)
		for range 1 + rng.IntN(3) {
			count, halves := 1+rng.IntN(90), []bfloat16.BFloat16(nil)
			for range count {
				row := vec.Normal(rng, m.Width, 1)
				for i, v := range row {
					halves = append(halves, bfloat16.FromFloat32(v))
					row[i] = halves[len(halves)-1].Float32()
				}
				rows = append(rows, row)
			}
			m.Parts = append(m.Parts, stored.Part{Type: stored.BF16, Rows: count, Bytes: memory.Recast[byte](halves)})
		}
		want := nn.Matrix(rows...)
		if m.Transposed {
			var columns [][]float32
			for j := range m.Width {
				columns = append(columns, want.Column(j))
			}
			want = nn.Matrix(columns...)
		}
		got, height, width := nn.FromStored(m, want.Shape()...), want.Rows(), want.Shape()[1]
		for i := range height { // So many that the last come from a widened copy.
			AllNear(t, "a row", got.Row(i), want.Row(i), 0)
		}
		x, from := vec.Normal(rng, width, 1), rng.IntN(height)
		AllNear(t, "a column", got.Column(width/2), want.Column(width/2), 0)
		AllNear(t, "a slice", got.Slice(from, height).Values(), want.Slice(from, height).Values(), 0)
		AllNear(t, "transposed twice", got.Transposed().Transposed().Values(), want.Values(), 0)
		AllNear(t, "times", got.Times(x), want.Times(x), 2e-5)
		AllNear(t, "the mean row", got.MeanRow(), want.MeanRow(), 1e-6)
		if !got.Equal(want) || got.Checksum() != want.Checksum() || got.Bytes() != want.Bytes()/2 {
			t.Error("it does not equal its widened form, at half the size")
		}
	}
}

func TestAFileCutShortGivesAnErrorAndNoCrash(t *testing.T) {
	const size = 1 << 20
	path := File(t, "weights", string(bytes.Repeat([]byte{0x3f}, size)))
	file := Must(stored.Open(path))
	m := &stored.Matrix{Parts: []stored.Part{Must(file.Part(stored.BF16, 0, 512, 1024))}, Width: 1024}
	whole := m.Widened()
	Fails(t, Err(file.Part(stored.BF16, 2, 512, 1024)), "weights", "cut short")
	Fails(t, Err(file.Part(stored.BF16, 0, math.MaxInt, math.MaxInt)), "weights", "cut short")
	if err := os.Truncate(path, size/3); err != nil {
		t.Fatal(err)
	}
	if same := slices.Equal(m.Widened(), whole); same == file.Mapped() {
		t.Errorf("mapped is %t, and yet unchanged is %t", file.Mapped(), same)
	} else if !same {
		Fails(t, file.Err(), path, "cut short")
	}
}

func TestAModelNoticesItsFileChange(t *testing.T) {
	for change, harmless := range map[string]bool{"cut": false, "overwritten": false, "replaced": true} {
		dir := t.TempDir()
		if err := os.CopyFS(dir, os.DirFS(TinyDir("qwen3"))); err != nil {
			t.Fatal(err)
		}
		path := filepath.Join(dir, "model.safetensors")
		model, zeros := Must(yat.Open(t.Context(), dir)), make([]byte, Must(os.Stat(path)).Size())
		row := yat.Row{Tokens: []int32{1, 2, 3}}
		before := Must(model.NextLogits(t.Context(), row))
		switch change {
		case "cut":
			zeros = nil
		case "replaced":
			Must(0, os.Remove(path))
		}
		Must(0, os.WriteFile(path, zeros, 0o600))
		after, err := model.NextLogits(t.Context(), row)
		if harmless || !mapped(model) {
			AllNear(t, change, Must(after, err).Values(), before.Values(), 0)
			continue
		}
		Fails(t, err, "model.safetensors", "open the model again")
		Fails(t, Err(model.Continue(t.Context(), []yat.Row{row}, yat.Sampling{Tokens: 3})), "model.safetensors")
		Fails(t, model.Save(filepath.Join(dir, "saved")), "model.safetensors")
	}
}

// mapped is false in a build that reads a model's file.
func mapped(model *yat.Model) bool {
	return model.Weights().Blocks[0].Mix.Weight.Stored().Parts[0].File.Mapped()
}
