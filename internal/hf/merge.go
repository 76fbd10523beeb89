package hf

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/stored"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/nn"
)

// These follow a module's name, in the tensors that change its weight.
const (
	linearA    = "lora_A.weight"
	linearB    = "lora_B.weight"
	embeddingA = "lora_embedding_A"
	embeddingB = "lora_embedding_B"
	doraLength = "lora_magnitude_vector"
	tokenRows  = "token_adapter.trainable_tokens_delta" // Despite the name, these rows replace the table's.
)

// changeNames lists the tensors by which an adapter may change a weight.
func changeNames(weight string) (names []string) {
	if module, ok := strings.CutSuffix(weight, "weight"); ok {
		for _, suffix := range []string{linearA, linearB, embeddingA, embeddingB, doraLength, tokenRows} {
			names = append(names, module+suffix)
		}
	}
	return names
}

// adapts reports whether the checkpoint has an adapter's change to a weight.
func (c checkpoint) adapts(weight string) bool {
	return slices.ContainsFunc(changeNames(weight), c.has)
}

// change returns the tensor of a weight's module that has a suffix. It is zero if there is none.
func (c checkpoint) change(weight, suffix string) entry {
	return c[strings.TrimSuffix(weight, "weight")+suffix]
}

// PEFT wraps a module that it changes. The frozen module is then under one of the first names, and a copy that was
// trained whole is under the second.
var (
	frozenWrappers = strings.NewReplacer(
		".token_adapter.base_layer.", ".", ".base_layer.", ".", ".original_module.", ".")
	copyWrapper = strings.NewReplacer(".modules_to_save.", ".")
)

// addTo puts the adapter's tensors into a checkpoint, whose token tables have the names in and out. If shared, those
// are one tensor, which the checkpoint has under both names.
func (l *lora) addTo(c checkpoint, f family, in, out string, shared bool) {
	trained := checkpoint{}
	for _, full := range l.Names() {
		name := f.local(strings.TrimPrefix(full, peftPrefix))
		if besideText.MatchString(name) {
			continue
		}
		frozen := frozenWrappers.Replace(name)
		if frozen == name {
			trained[copyWrapper.Replace(name)] = entry{l.Reader, full}
			continue
		}
		// A frozen tensor is saved if it is no longer the base's, as when a table was resized for new tokens.
		c[frozen] = entry{l.Reader, full}
		if shared && (frozen == in || frozen == out) {
			c[in] = c[frozen]
			c[out] = c[frozen]
		}
	}
	if shared && l.keepsTied && trained.has(in) && !trained.has(out) {
		trained[out] = trained[in]
	}
	// Trained rows always reach a tied unembedding, unless it has rows of its own.
	if rows := trained.change(in, tokenRows); shared && rows.file != nil && trained.change(out, tokenRows).file == nil {
		trained[strings.TrimSuffix(out, "weight")+tokenRows] = rows
	}
	maps.Copy(c, trained)
}

// resize returns the size of the vocabulary with the tokens that the adapter adds, and gives both token tables that
// many rows. The adapter need not hold a table's new rows. They are then the mean row, as transformers starts them.
func (l *lora) resize(c checkpoint, vocabulary int, in, out string) (int, error) {
	base := vocabulary
	for _, ids := range l.trainedTokens {
		for _, id := range ids {
			vocabulary = max(vocabulary, id+1)
		}
	}
	rowsOf := func(name string) int {
		shape, _ := c.shape(name) // Reading the table reports what is wrong with it.
		if len(shape) != 2 {
			return 0
		}
		return shape[0]
	}
	for _, name := range []string{in, out} {
		if c[name].file == tensorFile(l.Reader) {
			vocabulary = max(vocabulary, rowsOf(name))
		}
	}
	if err := bounds.Check("the size of the adapter's vocabulary", vocabulary, 1, nn.MaxVocabulary); err != nil {
		return 0, err
	}
	for _, name := range []string{in, out} {
		if vocabulary == base || rowsOf(name) != base {
			continue
		}
		table, err := c[name].whole()
		if err != nil {
			return 0, err
		}
		rows := slices.Concat(table.Values(), slices.Repeat(table.MeanRow(), vocabulary-base))
		c[name] = entry{heldTensor{nn.NewTensor(rows, vocabulary, table.Size()/base)}, name}
	}
	return vocabulary, nil
}

// A heldTensor stands in for a file of one tensor.
type heldTensor struct{ tensor *nn.Tensor }

func (h heldTensor) Shape(string) ([]int, error)      { return h.tensor.Shape(), nil }
func (h heldTensor) Part(string) (stored.Part, error) { return h.tensor.Stored().Parts[0], nil }

// merged returns one of our matrices, with the adapter's changes to each of the tensors that make it up.
func (l *lora) merged(t *nn.Tensor, s source, role nn.Role, c checkpoint) (_ *nn.Tensor, err error) {
	first := 0 // the first of our outputs that the next tensor holds
	for _, name := range s.names {
		shape, _ := c.shape(name) // It has been read already.
		switch {
		case !c.adapts(name):
		case s.experts > 0:
			err = errors.New("changes to experts are not supported; merge the adapter in PEFT")
		case c.change(name, tokenRows).file != nil:
			t, err = l.withRows(t, c.change(name, tokenRows))
		case role == nn.UnembeddingTable: // All our other matrices map inputs to outputs, as the changes do.
			t, err = l.withLowRank(t.Transposed(), vec.Range(t.Rows()), c, name)
			if err == nil {
				t = t.Transposed()
			}
		default:
			t, err = l.withLowRank(t, s.outputsOf(first, shape), c, name)
		}
		if err != nil {
			return nil, fmt.Errorf("the adapter's change to %q: %w", name, err)
		}
		first += shape[0]
	}
	return t, nil
}

// outputsOf returns the columns of our matrix that one of its tensors holds, given that tensor's first row and shape.
// An output that belongs to the tensor's other half has the column −1.
func (s source) outputsOf(first int, shape []int) []int {
	count := shape[len(shape)-1]
	if s.transposed {
		count = shape[0]
	}
	columns := make([]int, count)
	for i := range columns {
		switch {
		case s.half == 0:
			columns[i] = s.placeOf(first + i)
		case (i < count/2) == (s.half == firstHalf):
			columns[i] = i % (count / 2)
		default:
			columns[i] = -1
		}
	}
	return columns
}

var errOtherBase = errors.New("its shape does not fit, so the adapter is for another base; " +
	"set base_model_name_or_path to the right one")

// withRows replaces the trained rows of a token table.
func (l *lora) withRows(table *nn.Tensor, trained entry) (*nn.Tensor, error) {
	rows, err := trained.whole()
	if err != nil {
		return nil, err
	}
	ids := l.tokensOf(strings.TrimSuffix(trained.name, "."+tokenRows))
	width := table.Shape()[len(table.Shape())-1]
	if !slices.Equal(rows.Shape(), []int{len(ids), width}) || slices.Min(ids) < 0 || slices.Max(ids) >= table.Rows() {
		return nil, errOtherBase
	}
	return table.Edited(func(values []float32) {
		for i, id := range ids {
			copy(values[id*width:], rows.Row(i))
		}
	}), nil
}

// withLowRank adds scale·Aᵀ·Bᵀ to some columns of a matrix. With DoRA, it then gives each its trained length.
func (l *lora) withLowRank(t *nn.Tensor, columns []int, c checkpoint, weight string) (*nn.Tensor, error) {
	storedA := cmp.Or(c.change(weight, linearA), c.change(weight, embeddingA))
	storedB := cmp.Or(c.change(weight, linearB), c.change(weight, embeddingB))
	if storedA.file == nil || storedB.file == nil {
		return nil, errors.New("one of its two factors is missing")
	}
	a, errA := storedA.whole()
	b, errB := storedB.whole()
	if err := cmp.Or(errA, errB); err != nil {
		return nil, err
	}
	rank := a.Rows()
	fits := slices.Equal(a.Shape(), []int{rank, t.Rows()}) && slices.Equal(b.Shape(), []int{len(columns), rank})
	if !fits || len(t.Shape()) != 2 {
		return nil, errOtherBase
	}
	module, _, _ := strings.Cut(strings.TrimPrefix(storedA.name, peftPrefix), ".lora_")
	scale := float32(l.scale(module, rank))
	right := nn.Filled(0, rank, t.Shape()[1])
	for i, column := range columns {
		for r, value := range b.Row(i) {
			if column >= 0 {
				right.Row(r)[column] = scale * value
			}
		}
	}
	t = t.Plus(a, right)
	if lengths := c.change(weight, doraLength); lengths.file != nil {
		return withLengths(t, columns, lengths)
	}
	return t, nil
}

// withLengths scales some columns of a matrix to their trained lengths.
func withLengths(t *nn.Tensor, columns []int, trained entry) (*nn.Tensor, error) {
	lengths, err := trained.whole()
	if err != nil {
		return nil, err
	}
	if !slices.Equal(lengths.Shape(), []int{len(columns)}) {
		return nil, errOtherBase
	}
	factors := nn.Filled(1, t.Shape()[1]).Values()
	for i, column := range columns {
		if column >= 0 {
			factors[column] = lengths.Values()[i] / float32(vec.Norm(t.Column(column)))
		}
	}
	return t.Edited(func(values []float32) {
		for row := range slices.Chunk(values, len(factors)) {
			copy(row, vec.Times(row, factors))
		}
	}), nil
}
