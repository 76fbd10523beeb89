package train_test

import (
	"errors"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"

	"github.com/yatbox/yatbox/whitebox/prototype"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/train"
)

func TestPulledKeysLieAmongInputs(t *testing.T) {
	o := tiny(t, train.Prototype().For(TinyConfig(yat.Yat)), 100)
	o.Recipe.Batch, o.Recipe.Pull = 8, 0.2 // So few steps need a harder pull.
	result := Must(train.Run(t.Context(), speech, o))
	pulled := Must(prototype.Of(Must(yat.Load(o.Out)))).Layers[1]

	o.Recipe.Pull, o.Out = 0, ""
	control := Must(train.Run(t.Context(), speech, o)).Model
	if _, err := prototype.Of(control); !errors.Is(err, prototype.ErrNone) {
		t.Errorf("a model with no pull has stored prototypes: %v", err)
	}
	free := Must(prototype.Find(t.Context(), control, prototype.Request{Corpus: speech})).Layers[1]
	if pulled.Nearest > 0.1 || pulled.Nearest > free.Nearest/3 || pulled.Typical < 1 || result.ValLoss > 2.3 {
		t.Errorf("loss %.2f\npulled %s\nfree %s", result.ValLoss, pulled, free)
	}
}

func TestSizesAndRatesFollowTheWidth(t *testing.T) {
	for _, recipe := range []train.Recipe{train.Fast(), train.Prototype()} {
		if recipe.For(yat.PostConfig()) != recipe {
			t.Errorf("the post's size changes %+v", recipe)
		}
	}
	if train.Fast().For(yat.PostConfig().WithFFN(yat.SwiGLU)) != train.Fast() {
		t.Error("a twin gets other rates")
	}
	for width := 2; width < 600; width++ {
		if err := train.WithWidth(yat.PostConfig(), width).Check(65); err != nil {
			t.Fatal(err)
		}
	}
	wide := train.WithWidth(yat.PostConfig(), 512)
	wide.Context = 256
	sized := train.Fast().For(wide)
	if wide.Heads != 16 || wide.Slots != 1024 || sized.Batch != 4 || sized.AdamRate >= train.Fast().AdamRate/2 {
		t.Errorf("%+v gets %+v", wide, sized)
	}
}
