package hf

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/yatbox/yatbox/internal/hf/hub"
	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/nn"
)

const adapterConfigFile, adapterFile = "adapter_config.json", "adapter_model.safetensors"

// A lora is an adapter as PEFT saves it: low-rank changes to some matrices, and perhaps whole tensors.
type lora struct {
	*tensorfile.Reader
	base       hub.Source
	alpha      float64
	alphas     []patterned // The first that matches a module's name wins.
	stabilised bool        // rsLoRA divides by the root of the rank
}

type patterned struct {
	pattern *regexp.Regexp
	alpha   float64
}

// harmless are the settings that only say how an adapter was trained, or what its tensors say too.
var harmless = strings.Fields(`task_type auto_mapping peft_version inference_mode r rank_pattern target_modules exclude_modules layers_to_transform
	layers_pattern lora_dropout fan_in_fan_out bias modules_to_save use_dora megatron_core qalora_group_size eva_config runtime_config
	peft_type base_model_name_or_path revision lora_alpha alpha_pattern use_rslora init_lora_weights`)

func openLoRA(dir string) (*lora, error) {
	s, err := readSettings(dir, adapterConfigFile)
	if err != nil {
		return nil, err
	}
	if setting(s, "peft_type", "") != "LORA" {
		s.refuse("peft_type", "use a LoRA adapter, or merge this one in PEFT")
	}
	if start := setting[any](s, "init_lora_weights", true); !slices.Contains([]string{"true", "false", "gaussian", "eva", "orthogonal"}, fmt.Sprint(start)) {
		s.refuse("init_lora_weights", "it changes the base too, so merge the adapter in PEFT")
	}
	s.unset(slices.DeleteFunc(slices.Sorted(maps.Keys(s.values)), func(key string) bool { return slices.Contains(harmless, key) })...)
	l := &lora{
		base:  hub.Source{Name: setting(s, "base_model_name_or_path", ""), Revision: setting(s, "revision", "")},
		alpha: setting(s, "lora_alpha", 8.0), stabilised: setting(s, "use_rslora", false),
	}
	alphas := setting(s, "alpha_pattern", map[string]float64(nil))
	placeInFile := func(key string) int { return bytes.Index(s.values["alpha_pattern"], []byte(strconv.Quote(key))) }
	for _, key := range slices.SortedFunc(maps.Keys(alphas), func(a, b string) int { return placeInFile(a) - placeInFile(b) }) {
		pattern, err := regexp.Compile(`^(.*\.)?(` + key + `)$`)
		if err != nil {
			s.refuse("alpha_pattern", "merge the adapter in PEFT")
		}
		l.alphas = append(l.alphas, patterned{pattern, alphas[key]})
	}
	if s.err == nil && !exists(dir, adapterFile) {
		return nil, fmt.Errorf("there is no %s, and an adapter in a pickle can't be read; load it in PEFT and call save_pretrained", adapterFile)
	} else if s.err != nil {
		return nil, s.err
	}
	l.Reader, err = tensorfile.Map(filepath.Join(dir, adapterFile))
	return l, err
}

const peftPrefix = "base_model.model."

// tensors are the adapter's, named as the checkpoint's are. A nil adapter has none.
func (l *lora) tensors(a architecture) checkpoint {
	c := checkpoint{}
	if l != nil {
		for _, name := range l.Names() {
			c[a.local(strings.TrimPrefix(name, peftPrefix))] = entry{l.Reader, name}
		}
	}
	return c
}

// loraNames are those of a weight's factors as a linear layer, then as a table, and of DoRA's lengths.
func loraNames(weight string) (names []string) {
	if module, ok := strings.CutSuffix(weight, "weight"); ok {
		for _, suffix := range []string{"lora_A.weight", "lora_B.weight", "lora_embedding_A", "lora_embedding_B", "lora_magnitude_vector"} {
			names = append(names, module+suffix)
		}
	}
	return names
}

func (c checkpoint) adapts(weight string) bool {
	return slices.ContainsFunc(loraNames(weight), c.has)
}

// merged returns one of our matrices with the changes to each of its source's tensors.
func (l *lora) merged(t *nn.Tensor, s source, c checkpoint) (*nn.Tensor, error) {
	// Changes map inputs to outputs, as do all our matrices but the unembedding.
	flipped := slices.ContainsFunc(s.names, func(name string) bool { return name == "lm_head.weight" || name == "embed_out.weight" })
	first := 0
	for _, name := range s.names {
		shape, _ := c.shape(name) // It has been read.
		if !c.adapts(name) {
			first += shape[0]
			continue
		}
		if flipped {
			t = t.Transposed()
		}
		outputs := t.Shape()[len(t.Shape())-1]
		if s.transposed {
			outputs = shape[0]
		}
		columns := vec.Range(outputs)
		for i := range columns {
			columns[i] = s.placeOf(first + i)
		}
		var err error
		if t, err = l.changed(t, columns, c, loraNames(name)); err != nil {
			return nil, fmt.Errorf("the adapter's change to %q: %w", name, err)
		}
		if first += outputs; flipped {
			t = t.Transposed()
		}
	}
	return t, nil
}

var errOtherBase = errors.New("its shape does not fit, so the adapter is for another base; set base_model_name_or_path to the right one")

// changed adds scale·Aᵀ·Bᵀ to some columns of a matrix. With DoRA, it then gives each its trained length.
func (l *lora) changed(t *nn.Tensor, columns []int, c checkpoint, names []string) (*nn.Tensor, error) {
	storedA, storedB := cmp.Or(c[names[0]], c[names[2]]), cmp.Or(c[names[1]], c[names[3]])
	a, errA := storedA.whole()
	b, errB := storedB.whole()
	if err := cmp.Or(errA, errB); err != nil {
		return nil, err
	}
	rank := a.Rows()
	if len(t.Shape()) != 2 || !slices.Equal(a.Shape(), []int{rank, t.Rows()}) || !slices.Equal(b.Shape(), []int{len(columns), rank}) {
		return nil, errOtherBase
	}
	module, _, _ := strings.Cut(strings.TrimPrefix(storedA.name, peftPrefix), ".lora_")
	right, scale := nn.Filled(0, rank, t.Shape()[1]), l.scale(module, rank)
	for i, column := range columns {
		for r, value := range b.Row(i) {
			right.Row(r)[column] = float32(scale) * value
		}
	}
	if t = t.Plus(a, right); !c.has(names[4]) {
		return t, nil
	}
	lengths, err := c[names[4]].whole()
	if err != nil || !slices.Equal(lengths.Shape(), []int{len(columns)}) {
		return nil, cmp.Or(err, errOtherBase)
	}
	factors := nn.Filled(1, t.Shape()[1]).Values()
	for i, column := range columns {
		factors[column] = lengths.Values()[i] / float32(vec.Norm(t.Column(column)))
	}
	return t.Edited(func(values []float32) {
		for row := range slices.Chunk(values, len(factors)) {
			copy(row, vec.Times(row, factors))
		}
	}), nil
}

func (l *lora) scale(module string, rank int) float64 {
	alpha := l.alpha
	if at := slices.IndexFunc(l.alphas, func(p patterned) bool { return p.pattern.MatchString(module) }); at >= 0 {
		alpha = l.alphas[at].alpha
	}
	if l.stabilised {
		return alpha / math.Sqrt(float64(rank))
	}
	return alpha / float64(rank)
}

func (s entry) whole() (*nn.Tensor, error) {
	if s.file == nil {
		return nil, errors.New("one of its two factors is missing")
	}
	shape, err := s.file.Shape(s.name)
	if err != nil || len(shape) == 0 {
		return nil, cmp.Or(err, errOtherBase)
	}
	return plain(s.name).read(checkpoint{s.name: s}, shape)
}
