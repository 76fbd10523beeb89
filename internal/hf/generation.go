package hf

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strconv"
)

const generationFile = "generation_config.json"

// A Generation is the entries of generation_config.json that say how to choose tokens, as the file spells them.
type Generation map[string]json.RawMessage

// The keys of a [Generation]. yatbox obeys the first list. It only keeps the second, whose entries come with the
// values at which they do nothing.
var (
	samplingKeys  = []string{"do_sample", "temperature", "top_k", "top_p", "min_p", "repetition_penalty"}
	unappliedKeys = map[string]float64{
		"num_beams": 1, "typical_p": 1, "epsilon_cutoff": 0, "eta_cutoff": 0, "top_h": 0, "penalty_alpha": 0,
		"no_repeat_ngram_size": 0, "min_length": 0, "min_new_tokens": 0, "guidance_scale": 1,
		"bad_words_ids": 0, "suppress_tokens": 0, "begin_suppress_tokens": 0, "sequence_bias": 0, "stop_strings": 0,
	}
	// lengthKeys are kept for an export. yatbox has its own default for the number of tokens.
	lengthKeys = []string{"max_length", "max_new_tokens"}
)

// readGeneration reads the first of some folders' generation_config.json. Without one, it reads the last folder's
// config.json, where older models have these settings.
func readGeneration(dirs ...string) (Generation, error) {
	for _, dir := range dirs {
		if s, err := readSettings(dir, generationFile); !errors.Is(err, fs.ErrNotExist) {
			return generationIn(s, err)
		}
	}
	return generationIn(readSettings(dirs[len(dirs)-1], configFile))
}

func generationIn(s *settings, err error) (Generation, error) {
	if err != nil {
		return nil, err
	}
	g := Generation{}
	for _, key := range slices.Concat(samplingKeys, lengthKeys, slices.Collect(maps.Keys(unappliedKeys))) {
		if value := compact(s.values[key]); string(value) != "null" {
			g[key] = value
		}
	}
	samplingIn(s) // This refuses a value of the wrong type.
	return g, s.err
}

// ggufSamplingKeys has the name in generation_config.json for each of llama.cpp's.
var ggufSamplingKeys = map[string]string{
	"temp": "temperature", "top_k": "top_k", "top_p": "top_p", "min_p": "min_p", "penalty_repeat": "repetition_penalty",
}

// ggufGeneration reads the settings that llama.cpp's converter copies from generation_config.json.
func ggufGeneration(metadata map[string]any) Generation {
	var s settings
	for theirs, ours := range ggufSamplingKeys {
		if value, ok := metadata["general.sampling."+theirs]; ok {
			s.set(ours, value)
			s.set("do_sample", true) // llama.cpp always samples, so the format has no such key.
		}
	}
	return s.values
}

// A Sampling is the numbers of a [Generation]. A temperature of zero is greedy.
type Sampling struct {
	Temperature, TopP, MinP, RepetitionPenalty float64
	TopK                                       int
}

// Sampling returns what transformers' generate does by default. It reports false if the model's makers said nothing.
func (g Generation) Sampling() (_ Sampling, stated bool) {
	stated = slices.ContainsFunc(samplingKeys, func(key string) bool { return g[key] != nil })
	return samplingIn(&settings{values: g}), stated
}

func samplingIn(s *settings) Sampling {
	sampling := Sampling{
		Temperature:       setting(s, "temperature", 1.0),
		TopK:              max(int(setting(s, "top_k", 50.0)), 0), // Some files have −1 for all.
		TopP:              setting(s, "top_p", 1.0),
		MinP:              setting(s, "min_p", 0.0),
		RepetitionPenalty: setting(s, "repetition_penalty", 1.0),
	}
	if !setting(s, "do_sample", false) {
		sampling.Temperature = 0
	}
	return sampling
}

// Unapplied lists the settings that would change transformers' text, and that yatbox does not implement.
func (g Generation) Unapplied() (keys []string) {
	for _, key := range slices.Sorted(maps.Keys(unappliedKeys)) {
		value := string(g[key])
		number, err := strconv.ParseFloat(value, 64)
		idle := value == "" || value == "[]" || value == "{}" || err == nil && number == unappliedKeys[key]
		if !idle {
			keys = append(keys, key)
		}
	}
	return keys
}
