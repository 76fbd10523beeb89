package sae

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/yatbox/yatbox/yat"
)

// An Origin says which model an SAE was trained on. What is unknown is empty.
type Origin struct {
	// Name is the model's on the Hub, or in TransformerLens.
	Name string
	// Embeddings is a checksum of its token embeddings, which training changes and edits don't.
	Embeddings string
}

// OriginOf identifies a model.
func OriginOf(model *yat.Model) Origin {
	return Origin{model.Name(), fmt.Sprintf("%016x", model.Weights().Tokens.Checksum())}
}

func (o Origin) String() string {
	name := fmt.Sprintf("%.80q", o.Name)
	if o.Name == "" {
		name = "a model with no name"
	}
	if o.Embeddings == "" {
		return name
	}
	return fmt.Sprintf("%s (embeddings %.16q)", name, o.Embeddings)
}

// affixes are what one model's names differ by, apart from owner and case: gpt2-small is gpt2.
var affixes = regexp.MustCompile(`^meta-|-(small|hf|v0\.1)$`)

func (o Origin) plainName() string {
	return affixes.ReplaceAllString(strings.ToLower(path.Base(o.Name)), "")
}

// Check refuses a model that is known not to be the origin. It compares checksums if it has one, and otherwise names.
func (o Origin) Check(model *yat.Model, what string) error {
	given := Origin{Name: model.Name()}
	same := o.Name == "" || given.Name == "" || o.plainName() == given.plainName()
	if o.Embeddings != "" {
		given = OriginOf(model)
		same = o.Embeddings == given.Embeddings
	}
	if same {
		return nil
	}
	return fmt.Errorf("the %s was trained on %s, and this is %s; "+
		"use it with that model, or to try it here delete the model from its settings", what, o, given)
}
