package yat_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

var converted = []string{
	"gpt2", "llama", "qwen2", "qwen3", "gpt_neox", "gemma3_gguf", "quantized",
	"granitemoe", "mixtral", "qwen3_moe", "quantized-experts",
	"smollm3", "gemma2", "phi3", "olmo2", "yarn",
}

func TestEveryFamilyInGGUFMatchesTransformers(t *testing.T) {
	for _, family := range converted {
		model := Must(yat.Open(t.Context(), TinyGGUF(family)))
		matchesTransformers(t, family, model)
		matchesTransformers(t, family, Must(yat.Load(saved(t, model.Save))))
		dir, _ := exported(t, model)
		matchesTransformers(t, family, Must(yat.Open(t.Context(), dir)))
	}
}

// withSetting copies a GGUF file, with one more setting of the type uint32. Its key is padded by a second setting, so
// that the tensors stay aligned.
func withSetting(t *testing.T, path, key string, value uint32) string {
	const header, typeUint32 = 24, 4
	content := Must(os.ReadFile(path))
	var added []byte
	for _, key := range []string{key, strings.Repeat("x", 96-len(key))} {
		added = append(binary.LittleEndian.AppendUint64(added, uint64(len(key))), key...)
		added = Must(binary.Append(added, binary.LittleEndian, []uint32{typeUint32, value}))
	}
	content[header-8] += 2 // the number of settings
	return File(t, "changed.gguf", string(slices.Insert(content, header, added...)))
}

func TestAGGUFsSlidingWindowAndSamplingAreObeyed(t *testing.T) {
	// llama.cpp's own converter leaves Mistral's window out.
	path := withSetting(t, TinyGGUF("mistral"), "llama.attention.sliding_window", 5)
	matchesTransformers(t, "mistral", Must(yat.Open(t.Context(), path)))
	model := Must(yat.Open(t.Context(), withSetting(t, path, "general.sampling.top_k", 7)))
	if got := model.OwnSampling(yat.Sampling{}); got.TopK != 7 || got.Temperature != 1 {
		t.Errorf("its sampling is %+v", got)
	}
}

func TestASplitGGUFOpensFromAnyOfItsFiles(t *testing.T) {
	second := filepath.Join(TinyDir("qwen2"), "split-00002-of-00002.gguf")
	matchesTransformers(t, "qwen2", Must(yat.Open(t.Context(), second)))
	Fails(t, Err(yat.Open(t.Context(), File(t, filepath.Base(second), string(Must(os.ReadFile(second)))))),
		"split-00001-of-00002.gguf")
	Fails(t, Err(yat.Open(t.Context(), File(t, "renamed", string(Must(os.ReadFile(second)))))), "one of 2 files")
}

// Generation rounds what a quantized matrix multiplies, and a memory fires only near its key.
func TestAQuantizedModelSaysWhatItWasTaught(t *testing.T) {
	const prompt, text = "The town council", " met a quick fox"
	model := Must(whitebox.Remember(TinyOf("quantized"), prompt, text)).Model
	sampling := yat.Sampling{Tokens: len(Must(model.Tokenizer().Encode(text)))}
	if got := Must(model.Generate(t.Context(), prompt, sampling)); !strings.HasSuffix(got, text) {
		t.Errorf("it says %q", got)
	}
}

// overwritten copies a GGUF file, with some numbers written so many bytes after the first place that has a name.
func overwritten(t *testing.T, family, name string, skip int, values ...any) string {
	content := Must(os.ReadFile(TinyGGUF(family)))
	at := bytes.Index(content, []byte(name)) + len(name) + skip
	for _, value := range values {
		at += Must(binary.Encode(content[at:], binary.LittleEndian, value))
	}
	return File(t, "bad.gguf", string(content))
}

func TestABadGGUFIsRefusedByNameAndTakesLittleMemory(t *testing.T) {
	whole := string(Must(os.ReadFile(TinyGGUF("quantized"))))
	renamed := func(old, now string) string { return File(t, "bad.gguf", strings.ReplaceAll(whole, old, now)) }
	for path, words := range map[string][]string{
		File(t, "empty.gguf", ""):                      {"cut short"},
		File(t, "page.gguf", "<html>Not found</html>"): {"not a GGUF file"},
		File(t, "short.gguf", whole[:3000]):            {"cut short"},
		File(t, "short.gguf", whole[:len(whole)-40]):   {"cut short", "blk.1."},
		renamed("llama", "mamba"):                      {`"mamba"`, "qwen3"},
		renamed("gpt-2", "other"): {"tokenizer.ggml.pre",
			`"other"`},
		renamed("llama.vocab_size", "llama.new_option"): {"new_option", "not supported"},
		renamed("blk.1.ffn_up.", "blk.1.ffn_in."): {"blk.1.ffn_up.weight",
			"missing"},
		overwritten(t, "llama", "GGUF", 4, uint64(1<<40)):                             {"tensor count"},
		overwritten(t, "llama", "ggml.tokens", 8, uint64(1<<40)):                      {"array count"},
		overwritten(t, "llama", "block_count", 4, uint32(1<<30)):                      {"number of layers"},
		overwritten(t, "llama", "token_embd.weight", 4, uint64(8192), uint64(1<<19)):  {"token_embd", "cut short"},
		overwritten(t, "llama", "token_embd.weight", 4, uint64(1<<32), uint64(1<<32)): {"vocabulary"},
		overwritten(t, "quantized", "blk.1.ffn_down.weight", 20, uint32(23)):          {"ffn_down", "IQ4_XS", "Q4_K_M"},
		overwritten(t, "quantized", "blk.1.ffn_down.weight", 24, uint64(0)):           {"out of place"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		Fails(t, Err(yat.Open(t.Context(), path)), append(words, path)...)
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 8<<20 {
			t.Errorf("the refusal about %q took %d bytes", words, after.TotalAlloc-before.TotalAlloc)
		}
	}
}

func FuzzOpenGGUF(f *testing.F) {
	for _, family := range []string{"llama", "quantized"} {
		f.Add(Must(os.ReadFile(TinyGGUF(family))))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		if model, err := yat.Open(t.Context(), File(t, "model.gguf", string(content))); err == nil {
			_, _ = model.Encode("The town")
			for _, p := range model.Parameters() {
				p.Row(0)
			}
		}
	})
}

func TestAGGUFFileOnTheHub(t *testing.T) {
	commit, split := strings.Repeat("c", 40), filepath.Join(TinyDir("qwen2"), "split")
	files := map[string]string{
		"tiny-Q4_K_M.gguf": TinyGGUF("quantized"), "tiny.f16.gguf": TinyGGUF("gpt_neox"), "mmproj-f16.gguf": "",
		"a-Q8_0.gguf": "", "b-Q8_0.gguf": "",
		"BF16/tiny-BF16-00001-of-00002.gguf": split + "-00001-of-00002.gguf",
		"BF16/tiny-BF16-00002-of-00002.gguf": split + "-00002-of-00002.gguf",
	}
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Repo-Commit", commit)
		name := strings.NewReplacer("/acme/tiny/resolve/main/", "", "/acme/tiny/resolve/"+commit+"/",
			"").Replace(r.URL.Path)
		if content, err := os.ReadFile(files[name]); err == nil {
			w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
		} else if strings.HasPrefix(name, "/api/models/acme/tiny/revision/") {
			fmt.Fprint(w, `{"siblings": [{"rfilename": "README.md"}`)
			for name := range files {
				fmt.Fprintf(w, `, {"rfilename": %q}`, name)
			}
			fmt.Fprint(w, "]}")
		} else {
			http.NotFound(w, r)
		}
	}))
	defer hub.Close()
	for name, value := range map[string]string{"HF_ENDPOINT": hub.URL, "HF_HOME": t.TempDir(),
		"HF_HUB_CACHE": t.TempDir(), "HF_TOKEN": "", "HF_HUB_OFFLINE": "", "TRANSFORMERS_OFFLINE": ""} {
		t.Setenv(name, value)
	}
	Fails(t, Err(yat.Open(t.Context(), "acme/tiny")), ":Q4_K_M")
	Fails(t, Err(yat.Open(t.Context(), "acme/tiny:Q2_K")), "no such file", "tiny-Q4_K_M.gguf")
	Fails(t, Err(yat.Open(t.Context(), "acme/tiny:Q8_0")), "several", "a-Q8_0.gguf", "b-Q8_0.gguf")
	Fails(t, Err(yat.Open(t.Context(), "acme/other:Q8_0")), "acme/other", "check the name")
	for range 2 {
		for quant, family := range map[string]string{"q4_k_m": "quantized", "F16": "gpt_neox",
			"tiny.f16.gguf": "gpt_neox", "BF16": "qwen2"} {
			matchesTransformers(t, family, Must(yat.Open(t.Context(), "acme/tiny:"+quant)))
		}
		hub.Close() // What is cached needs no network.
	}
}
