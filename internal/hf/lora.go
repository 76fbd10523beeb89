package hf

import (
	"bytes"
	"encoding/json"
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
)

const (
	adapterConfigFile = "adapter_config.json"
	adapterFile       = "adapter_model.safetensors"
	// peftPrefix starts the name of every tensor in an adapter's file.
	peftPrefix = "base_model.model."
)

// A lora is an adapter as PEFT saves it: low-rank changes to some matrices, and perhaps whole tensors or some rows
// of the token tables. merge.go applies it.
type lora struct {
	*tensorfile.Reader
	dir  string
	base hub.Source

	alpha      float64
	alphas     []patternedAlpha // The first that matches a module's name wins.
	stabilised bool             // rsLoRA divides by the root of the rank.
	keepsTied  bool             // A tied model's two tables were trained as one.
	// trainedTokens has the ids of the rows that were trained, by the end of a table's name.
	// The key "" is the input embedding.
	trainedTokens map[string][]int
}

type patternedAlpha struct {
	pattern *regexp.Regexp
	alpha   float64
}

// knownSettings are those that are read here, that only say how an adapter was trained, or that its tensors show too.
var knownSettings = strings.Fields(`peft_type base_model_name_or_path revision lora_alpha alpha_pattern use_rslora
	init_lora_weights ensure_weight_tying trainable_token_indices
	task_type auto_mapping peft_version inference_mode lora_dropout megatron_core qalora_group_size eva_config
	runtime_config r rank_pattern target_modules exclude_modules layers_to_transform layers_pattern fan_in_fan_out
	bias modules_to_save use_dora modules_to_tie target_modules_to_tie`)

// openLoRA reads an adapter's settings, and refuses those that it can't obey.
func openLoRA(dir string) (*lora, error) {
	s, err := readSettings(dir, adapterConfigFile)
	if err != nil {
		return nil, err
	}
	refuseOtherAdapters(s)
	baseName := setting(s, "base_model_name_or_path", "")
	l := &lora{
		dir:           dir,
		base:          hub.Source{Name: baseName, Revision: setting(s, "revision", "")},
		alpha:         setting(s, "lora_alpha", 8.0),
		alphas:        alphaPatterns(s),
		stabilised:    setting(s, "use_rslora", false),
		keepsTied:     setting(s, "ensure_weight_tying", false),
		trainedTokens: trainedTokens(s),
	}
	if s.err != nil {
		return nil, s.err
	}
	if !exists(dir, adapterFile) {
		return nil, fmt.Errorf("there is no %s, and an adapter in a pickle can't be read; "+
			"load it in PEFT and call save_pretrained", adapterFile)
	}
	l.Reader, err = tensorfile.Map(filepath.Join(dir, adapterFile))
	return l, err
}

func refuseOtherAdapters(s *settings) {
	if setting(s, "peft_type", "") != "LORA" {
		s.refuse("peft_type", "use a LoRA adapter, or merge this one in PEFT")
	}
	start := fmt.Sprint(setting[any](s, "init_lora_weights", true))
	if !slices.Contains([]string{"true", "false", "gaussian", "eva", "orthogonal"}, start) {
		s.refuse("init_lora_weights", "it changes the base too, so merge the adapter in PEFT")
	}
	for _, key := range slices.Sorted(maps.Keys(s.values)) {
		if !slices.Contains(knownSettings, key) {
			s.unset(key)
		}
	}
}

// alphaPatterns reads alpha_pattern in the order of the file, as PEFT does.
func alphaPatterns(s *settings) (patterns []patternedAlpha) {
	const key = "alpha_pattern"
	alphas := setting(s, key, map[string]float64(nil))
	place := func(module string) int { return bytes.Index(s.values[key], []byte(strconv.Quote(module))) }
	for _, module := range slices.SortedFunc(maps.Keys(alphas), func(a, b string) int { return place(a) - place(b) }) {
		pattern, err := regexp.Compile(`^(.*\.)?(` + module + `)$`)
		if err != nil {
			s.refuse(key, "merge the adapter in PEFT")
		}
		patterns = append(patterns, patternedAlpha{pattern, alphas[module]})
	}
	return patterns
}

// trainedTokens reads trainable_token_indices, which is a list for the input embedding, or a list for each table.
func trainedTokens(s *settings) map[string][]int {
	const key = "trainable_token_indices"
	var ids []int
	if json.Unmarshal(s.values[key], &ids) == nil {
		return map[string][]int{"": ids}
	}
	return setting(s, key, map[string][]int(nil))
}

// scale is the factor of a module's low-rank change.
func (l *lora) scale(module string, rank int) float64 {
	alpha := l.alpha
	if at := slices.IndexFunc(l.alphas, func(p patternedAlpha) bool { return p.pattern.MatchString(module) }); at >= 0 {
		alpha = l.alphas[at].alpha
	}
	if l.stabilised {
		return alpha / math.Sqrt(float64(rank))
	}
	return alpha / float64(rank)
}

// tokensOf returns the ids of a table's trained rows. A table that the settings don't name is tied to one that they do.
func (l *lora) tokensOf(module string) (ids []int) {
	for _, name := range slices.Sorted(maps.Keys(l.trainedTokens)) {
		if ids == nil || name != "" && strings.HasSuffix(module, name) {
			ids = l.trainedTokens[name]
		}
	}
	return ids
}
