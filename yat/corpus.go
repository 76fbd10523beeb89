package yat

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/yatbox/yatbox/data"
)

// CorpusAttachment names the [data.Source] in the file of a model that yatbox trained.
const CorpusAttachment = "corpus"

// TrainingAttachment names the state from which package train resumes.
const TrainingAttachment = "training"

// Unfinished says where a model's training stopped, if that was before its end.
func Unfinished(model *Model) string {
	var run struct {
		Step   int
		Recipe struct{ Steps int }
	}
	state, _ := model.Attachment(TrainingAttachment)
	if json.Unmarshal(state.JSON, &run) != nil || run.Step >= run.Recipe.Steps {
		return ""
	}
	return fmt.Sprintf("its training stopped at step %d of %d", run.Step, run.Recipe.Steps)
}

// TrainedOn returns what the model's file records of its corpus. Version 1 files and pretrained models record nothing.
func TrainedOn(model *Model) (source data.Source, ok bool) {
	attachment, ok := model.Attachment(CorpusAttachment)
	return source, ok && json.Unmarshal(attachment.JSON, &source) == nil
}

// DefaultText returns tinyshakespeare, the text to use when none is given. If yatbox trained the model
// on another text, it returns an error that asks for that text. The model may be nil.
func DefaultText(ctx context.Context, model *Model) (string, error) {
	if model != nil && !suitsShakespeare(model) {
		source, _ := TrainedOn(model)
		name := cmp.Or(source.Name, "a text of its own")
		return "", fmt.Errorf("the model was trained on %s, not on tinyshakespeare; give its text with --corpus", name)
	}
	text, err := data.Shakespeare(ctx)
	if err != nil {
		return "", fmt.Errorf("%w, or give a text file with --corpus", err)
	}
	return text, nil
}

// CorpusFor tokenizes a text for a model, and splits it [AsTrained].
func CorpusFor(model *Model, text string) (*data.Corpus, error) {
	corpus, err := data.NewCorpus(text, model.Tokenizer())
	if err != nil {
		return nil, err
	}
	return AsTrained(model, corpus)
}

// AsTrained returns the corpus with the split that the model had, if it was trained
// on this text, so that what is held out is text that it never saw.
func AsTrained(model *Model, corpus *data.Corpus) (*data.Corpus, error) {
	if source, recorded := TrainedOn(model); recorded {
		if source.SHA256 != corpus.Source.SHA256 {
			return corpus, nil
		}
		return corpus.WithSplit(source.Split)
	}
	alphabet, fingerprint := cluesTo(model)
	if fingerprint == "" && (alphabet == "" || alphabet == shakespeareAlphabet) {
		return corpus, nil
	}
	tail, err := corpus.WithSplit(data.Tail)
	if err != nil || fingerprint == tail.Fingerprint() || fingerprint == "" && usesEveryToken(tail) {
		return tail, err
	}
	return corpus, nil
}

// cluesTo returns what a version 1 file tells of its corpus: the characters of a
// character model, and a checkpoint's [data.Corpus.Fingerprint].
func cluesTo(model *Model) (alphabet, fingerprint string) {
	if chars, ok := model.Tokenizer().(interface{ Alphabet() string }); ok {
		alphabet = chars.Alphabet()
	}
	var checkpoint struct{ Corpus string }
	if state, ok := model.Attachment(TrainingAttachment); ok && json.Unmarshal(state.JSON, &checkpoint) == nil {
		fingerprint = checkpoint.Corpus
	}
	return alphabet, fingerprint
}

const (
	shakespeareAlphabet    = "\n !$&',-.3:;?ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	shakespeareFingerprint = "06f76e39c9e06c76dcbd747e5c74fda882600c526ff4c3a15d335c1dec4a626c"
)

func suitsShakespeare(model *Model) bool {
	if source, recorded := TrainedOn(model); recorded {
		return source.IsShakespeare()
	}
	alphabet, fingerprint := cluesTo(model)
	if alphabet == "" {
		return true
	}
	return alphabet == shakespeareAlphabet && (fingerprint == "" || fingerprint == shakespeareFingerprint)
}

// usesEveryToken reports whether every token occurs in the corpus, as it does in the text
// that a character model's vocabulary was made from.
func usesEveryToken(corpus *data.Corpus) bool {
	used := map[int32]bool{}
	for _, part := range [][]int32{corpus.Train, corpus.Validation} {
		for _, id := range part {
			used[id] = true
		}
	}
	return len(used) == corpus.Tokenizer.Size()
}
