package yat

import (
	"encoding/json"

	"github.com/yatbox/yatbox/internal/hf"
)

// generationAttachment names the entries of a pretrained model's generation_config.json that say how to sample.
const generationAttachment = "generation"

// OwnSampling returns s with the model's own settings: the temperature, top-k, top-p, min-p and repetition penalty
// that transformers' generate would use. If the model's makers gave none, it returns s as it is.
func (m *Model) OwnSampling(s Sampling) Sampling {
	own, stated := m.generationSettings().Sampling()
	if stated {
		s.Temperature = own.Temperature
		s.TopK = own.TopK
		s.TopP = own.TopP
		s.MinP = own.MinP
		s.RepetitionPenalty = own.RepetitionPenalty
	}
	return s
}

// UnappliedSampling lists the model's own settings that [Model.OwnSampling] has no place for, such as num_beams.
func (m *Model) UnappliedSampling() []string { return m.generationSettings().Unapplied() }

func (m *Model) generationSettings() (g hf.Generation) {
	_ = json.Unmarshal(m.attachments[generationAttachment].JSON, &g) // With no attachment there are no settings.
	return g
}

func (m *Model) withGenerationSettings(g hf.Generation) *Model {
	if len(g) == 0 {
		return m
	}
	encoded, _ := json.Marshal(g) // It was read from JSON.
	return m.WithAttachment(generationAttachment, &Attachment{JSON: encoded})
}
