package yat_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data/textfile"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
)

// adapter copies a tiny adapter into a folder, with some of its settings replaced.
func adapter(name, dir, settings string) string {
	var config map[string]any
	path := filepath.Join(dir, "adapter_config.json")
	for _, file := range []string{"adapter_config.json", "adapter_model.safetensors"} {
		Must(0, os.WriteFile(filepath.Join(dir, file), Must(os.ReadFile(filepath.Join(TinyDir("lora-"+name), file))),
			0o600))
	}
	Must(0, cmp.Or(textfile.ReadJSON(path, &config), json.Unmarshal([]byte("{"+settings+"}"), &config)))
	Must(0, os.WriteFile(path, Must(json.Marshal(config)), 0o600))
	return dir
}

var adapters = strings.Fields(
	"lora-patterns lora-conv1d lora-fused lora-tied lora-kept-tied lora-resized lora-rows lora-halves")

func TestAdaptersMatchPEFT(t *testing.T) {
	t.Chdir(filepath.Dir(TinyDir("")))
	for _, name := range adapters {
		matchesTransformers(t, name, Must(yat.Open(t.Context(), TinyDir(name))))
	}
}

func TestAnAdaptersOwnTemplateComesBeforeItsBases(t *testing.T) {
	t.Chdir(filepath.Dir(TinyDir("")))
	chat := func(model *yat.Model) string { return Must(model.Tokenize(yat.Text{Prompt: "Hi", Chat: true})).Text }
	whole := TinyOf("lora-resized")
	if got := chat(whole); got != "Hi<|end|>" || !slices.Contains(whole.Tokenizer().Special().End, 401) {
		t.Errorf("with its own tokenizer a chat is %q, and ends at %v", got, whole.Tokenizer().Special().End)
	}
	base := variant(t, "llama", "", nil)
	Must(0, os.WriteFile(filepath.Join(base, "chat_template.jinja"), []byte("base"), 0o600))
	for file, content := range map[string]string{
		"README.md": "base", "chat_template.jinja": "own", "tokenizer_config.json": `{"chat_template": "inline"}`,
	} {
		dir := adapter("patterns", t.TempDir(), fmt.Sprintf(`"base_model_name_or_path": %q`, base))
		Must(0, os.WriteFile(filepath.Join(dir, file), []byte(content), 0o600))
		if got := chat(Must(yat.Open(t.Context(), dir))); got == "" || !strings.Contains(content, got) {
			t.Errorf("with %s the template is %q", file, got)
		}
	}
}

func TestAnAdapterBesideTheWeightsApplies(t *testing.T) {
	matchesTransformers(t, "lora-conv1d",
		Must(yat.Open(t.Context(), adapter("conv1d", variant(t, "gpt2", "", nil), ""))))
}

func TestAdaptersThatCannotBeObeyedAreRefusedByName(t *testing.T) {
	t.Chdir(filepath.Dir(TinyDir("")))
	open := func(settings string) error {
		return Err(yat.Open(t.Context(), adapter("patterns", t.TempDir(), settings)))
	}
	for _, setting := range []string{`"peft_type": "IA3"`, `"init_lora_weights": "pissa"`, `"lora_bias": true`,
		`"layer_replication": [[0, 1]]`, `"newer": 1`} {
		Fails(t, open(setting), strings.Split(setting, `"`)[1], "not supported")
	}
	Fails(t, open(`"base_model_name_or_path": "tiny-qwen2"`), "_proj", "another base")
	Fails(t, open(`"base_model_name_or_path": "tiny-gpt2"`), "base_model.model.", "no place")
	Fails(t, open(`"base_model_name_or_path": "/content/gone"`), "/content/gone", "base_model_name_or_path")
}
