package tokenizers

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/chat"
	"github.com/yatbox/yatbox/data/textfile"
)

// Files are the names that [Load] may read. It needs tokenizer.json, or
// where there is none vocab.json and merges.txt. The rest are read if they are there.
var Files = []string{
	"tokenizer.json", "vocab.json", "merges.txt", "added_tokens.json",
	"tokenizer_config.json", "special_tokens_map.json", "config.json", "generation_config.json", chat.TemplateFile,
}

// Load reads the BPE in a folder that transformers saved, with the model's start and end
// tokens and its chat template. A setting that would change the ids is obeyed, or refused by name.
func Load(dir string) (Tokenizer, error) { return LoadOver(dir, dir) }

// LoadOver is [Load] for an adapter's folder, which may have a whole tokenizer, a chat template alone, or neither.
// What it lacks comes from the folder of its base model.
func LoadOver(dir, base string) (Tokenizer, error) {
	bpe, err := folder{dir, base}.load()
	if err != nil {
		return nil, fmt.Errorf("the tokenizer in %s: %w", dir, err)
	}
	return bpe, nil
}

// A folder is where a tokenizer's files are. Its two paths are the same, except for an adapter.
type folder struct{ own, base string }

func (f folder) owns(name string) bool {
	_, err := os.Stat(filepath.Join(f.own, name))
	return err == nil
}

// inherits reports whether the base's copy of a file counts. A whole tokenizer takes only the model's configs from it.
func (f folder) inherits(name string) bool {
	isWhole := f.owns("tokenizer.json") || f.owns("vocab.json")
	return f.own != f.base && (!isWhole || name == "config.json" || name == "generation_config.json")
}

func (f folder) path(name string) string {
	if f.inherits(name) && !f.owns(name) {
		return filepath.Join(f.base, name)
	}
	return filepath.Join(f.own, name)
}

// readOptional reads a file of settings that need not be there. An adapter's entries override its base's.
func (f folder) readOptional(name string, value any) error {
	dirs := []string{f.own}
	if f.inherits(name) {
		dirs = []string{f.base, f.own}
	}
	for _, dir := range dirs {
		if err := readJSON(filepath.Join(dir, name), value); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (f folder) load() (*BPE, error) {
	var s tokenizerSettings
	if err := s.read(f); err != nil {
		return nil, err
	}
	var file struct {
		bpeSpec
		PostProcessor *postProcessor `json:"post_processor"`
	}
	err := readJSON(f.path("tokenizer.json"), &file)
	if errors.Is(err, fs.ErrNotExist) {
		file.bpeSpec, err = s.readVocabAndMerges(f)
	}
	if err != nil {
		return nil, err
	}
	spec := file.bpeSpec
	if err := cmp.Or(spec.checkSupported(), s.apply(&spec)); err != nil {
		return nil, err
	}
	special := s.special(&spec)
	if f.own != f.base && f.owns("tokenizer_config.json") { // An adapter may be tuned to end with another token.
		special.addEnds(spec.addedID(s.config.End.Content)...)
	}
	prefix, err := file.PostProcessor.prefix()
	if err != nil {
		return nil, err
	}
	if prefix != nil {
		special.Start = prefix
	}
	bpe, err := newBPE(spec, special)
	if err != nil {
		return nil, err
	}
	bpe.chat = s.config.chatTemplate(f, bpe)
	return bpe, nil
}

func readJSON(path string, value any) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	// The search for repeated names would take a third of the time.
	if json.Unmarshal(content, value, jsontext.AllowDuplicateNames(true)) == nil {
		return nil
	}
	return textfile.ReadJSON(path, value) // This one is slower, but takes other encodings and names a bad line.
}

// tokenizerSettings is what the files beside the vocabulary say.
type tokenizerSettings struct {
	config            tokenizerConfig
	added             map[string]int32
	model, generation struct {
		Type  string   `json:"model_type"`
		Start tokenIDs `json:"bos_token_id"`
		End   tokenIDs `json:"eos_token_id"`
		// Text is the text model's own config, in a model that also reads images.
		Text struct {
			End tokenIDs `json:"eos_token_id"`
		} `json:"text_config"`
	}
}

type tokenizerConfig struct {
	Class              string               `json:"tokenizer_class"`
	AddPrefixSpace     *bool                `json:"add_prefix_space"`
	AddEnd             bool                 `json:"add_eos_token"`
	SplitSpecialTokens bool                 `json:"split_special_tokens"`
	Added              map[int32]addedToken `json:"added_tokens_decoder"`

	Chat                  any  `json:"chat_template"`
	SanitizeControlTokens bool `json:"sanitize_control_tokens"`

	Start      namedToken  `json:"bos_token"`
	End        namedToken  `json:"eos_token"`
	Unknown    namedToken  `json:"unk_token"`
	Separator  namedToken  `json:"sep_token"`
	Padding    namedToken  `json:"pad_token"`
	Classifier namedToken  `json:"cls_token"`
	Mask       namedToken  `json:"mask_token"`
	Additional namedTokens `json:"additional_special_tokens"`
	Extra      namedTokens `json:"extra_special_tokens"`
}

// A namedToken is saved as its text, or with its flags. Null says that the model has no such token.
type namedToken struct {
	addedToken
	stated bool
}

func (t *namedToken) UnmarshalJSON(encoded []byte) error {
	*t = namedToken{stated: true}
	if encoded[0] == '{' {
		return json.Unmarshal(encoded, &t.addedToken)
	}
	return json.Unmarshal(encoded, &t.Content)
}

// namedTokens are saved as a list, or as an object that gives each a role.
type namedTokens []namedToken

func (t *namedTokens) UnmarshalJSON(encoded []byte) error {
	if encoded[0] != '{' {
		return json.Unmarshal(encoded, (*[]namedToken)(t))
	}
	var byRole map[string]namedToken
	err := json.Unmarshal(encoded, &byRole)
	for _, role := range slices.Sorted(maps.Keys(byRole)) {
		*t = append(*t, byRole[role])
	}
	return err
}

// tokenIDs are saved as one id, a list or null. They are nil only where the file is silent.
type tokenIDs []int32

func (t *tokenIDs) UnmarshalJSON(encoded []byte) error {
	switch encoded[0] {
	case 'n':
		*t = tokenIDs{}
		return nil
	case '[':
		return json.Unmarshal(encoded, (*[]int32)(t))
	}
	*t = tokenIDs{0}
	return json.Unmarshal(encoded, &(*t)[0])
}

func (s *tokenizerSettings) read(f folder) error {
	err := cmp.Or(
		f.readOptional("tokenizer_config.json", &s.config),
		f.readOptional("config.json", &s.model),
		f.readOptional("generation_config.json", &s.generation),
	)
	if err != nil || s.config.Added != nil { // added_tokens_decoder took the place of the two files below.
		return err
	}
	return cmp.Or(f.readOptional("special_tokens_map.json", &s.config), f.readOptional("added_tokens.json", &s.added))
}

// readVocabAndMerges reads the older layout, in which the tokenizer's class implies the pipeline.
func (s *tokenizerSettings) readVocabAndMerges(f folder) (bpeSpec, error) {
	spec := gpt2Spec(nil, nil)
	err := readJSON(f.path("vocab.json"), &spec.Model.Vocab)
	if errors.Is(err, fs.ErrNotExist) {
		return spec, errors.New("there is neither tokenizer.json nor vocab.json; " +
			"save the tokenizer there with transformers' save_pretrained")
	}
	if err != nil {
		return spec, err
	}
	merges, err := textfile.Read(f.path("merges.txt"))
	if err != nil {
		return spec, err
	}
	for line := range strings.SplitSeq(merges, "\n") {
		if line != "" && !strings.HasPrefix(line, "#version") {
			spec.Model.Merges = append(spec.Model.Merges, parseMerge(line))
		}
	}
	switch class := cmp.Or(strings.TrimSuffix(s.config.Class, "Fast"), s.model.Type); class {
	case "GPT2Tokenizer", "gpt2", "":
	case "GPTNeoXTokenizer", "gpt_neox":
		spec.Normalizer = &normalizer{Type: "NFC"}
	case "Qwen2Tokenizer", "qwen2", "qwen3", "qwen3_moe":
		spec.Normalizer = &normalizer{Type: "NFC"}
		spec.PreTokenizer = byteLevelAfter(qwenPattern)
	default:
		return spec, fmt.Errorf("the tokenizer_class of %q needs a tokenizer.json; "+
			"save it with transformers' save_pretrained", class)
	}
	return spec, nil
}

// apply does to the pipeline what transformers does as it loads one.
func (s *tokenizerSettings) apply(spec *bpeSpec) error {
	c := s.config
	switch {
	case c.AddEnd:
		return errors.New("add_eos_token would end every prompt; set it to false in tokenizer_config.json")
	case c.SplitSpecialTokens:
		return errors.New("split_special_tokens is not supported; set it to false in tokenizer_config.json")
	}
	if steps := spec.PreTokenizer.flatten(); c.AddPrefixSpace != nil && len(steps) > 0 && !spec.Model.ByteFallback {
		steps[len(steps)-1].AddPrefixSpace = c.AddPrefixSpace
	} else if c.AddPrefixSpace != nil && !*c.AddPrefixSpace {
		spec.dropFirstSpace()
	}
	s.addTokens(spec)
	return nil
}

// namedTokens lists the tokens that the config gives a role.
func (s *tokenizerSettings) namedTokens(model bpeModel) namedTokens {
	c := s.config
	named := namedTokens{c.Start, c.End, c.Unknown, c.Separator, c.Padding, c.Classifier, c.Mask}
	named = slices.Concat(named, c.Additional, c.Extra)
	if _, ok := model.Vocab[EndOfText]; ok && !c.End.stated && !model.ByteFallback { // This is GPT-2's default.
		named = append(named, namedToken{addedToken: addedToken{Content: EndOfText}})
	}
	return named
}

// addTokens gives the pipeline the added tokens that only the files beside it list or name.
func (s *tokenizerSettings) addTokens(spec *bpeSpec) {
	listed := map[string]int{} // each added token's place in the pipeline's list
	for i, token := range spec.AddedTokens {
		listed[token.Content] = i
	}
	list := func(token addedToken) {
		listed[token.Content] = len(spec.AddedTokens)
		spec.AddedTokens = append(spec.AddedTokens, token)
	}
	named := s.namedTokens(spec.Model)
	for id, token := range s.config.Added {
		token.ID = id
		if i, ok := listed[token.Content]; ok {
			spec.AddedTokens[i] = token
		} else {
			list(token)
		}
	}
	for content, id := range s.added {
		if _, ok := listed[content]; !ok {
			special := slices.ContainsFunc(named, func(t namedToken) bool { return t.Content == content })
			list(addedToken{ID: id, Content: content, Special: special, Normalized: !special})
		}
	}
	for _, token := range named {
		if _, ok := listed[token.Content]; ok || token.Content == "" {
			continue
		}
		id, known := spec.Model.Vocab[token.Content]
		if !known {
			id = spec.size()
		}
		token.ID = id
		token.Special = true
		list(token.addedToken)
	}
	slices.SortStableFunc(spec.AddedTokens, func(a, b addedToken) int { return cmp.Compare(a.ID, b.ID) })
}

// addedID returns the id of an added token, or nothing if there is no such token.
func (s *bpeSpec) addedID(content string) tokenIDs {
	for _, token := range s.AddedTokens {
		if token.Content == content {
			return tokenIDs{token.ID}
		}
	}
	return nil
}

// size is the number of tokens, added ones included.
func (s *bpeSpec) size() int32 {
	size := int32(len(s.Model.Vocab))
	for _, token := range s.AddedTokens {
		size = max(size, token.ID+1)
	}
	return size
}

// special takes the start token from the tokenizer before the model, since Qwen's config.json names
// one that it never uses, and the end tokens from where transformers' generate does.
func (s *tokenizerSettings) special(spec *bpeSpec) Special {
	size := spec.size()
	first := func(choices ...tokenIDs) []int32 {
		for _, ids := range choices {
			// A config may keep its class's default id, which a small vocabulary lacks.
			ids = slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return id < 0 || id >= size })
			if len(ids) > 0 {
				return ids
			}
		}
		return nil
	}
	endOfText := spec.addedID(EndOfText)
	special := Special{End: first(s.generation.End, s.model.End, spec.addedID(s.config.End.Content), endOfText)}
	if s.generation.End == nil && s.model.End == nil {
		special.addEnds(first(s.model.Text.End)...)
	}
	switch {
	case s.config.Start.stated:
		special.Start = spec.addedID(s.config.Start.Content)
	case s.model.Start == nil || len(s.model.Start) > 0:
		special.Start = first(s.model.Start, s.generation.Start, endOfText)
	}
	return special
}

// postProcessor is the entry of tokenizer.json that puts special tokens around a text.
type postProcessor struct {
	Type       string           `json:"type"`
	Processors []*postProcessor `json:"processors"`
	Single     []struct {
		SpecialToken *struct {
			ID string `json:"id"`
		}
	} `json:"single"`
	SpecialTokens map[string]struct {
		IDs []int32 `json:"ids"`
	} `json:"special_tokens"`
}

// prefix returns the tokens that come before a text.
func (p *postProcessor) prefix() (ids []int32, err error) {
	if p == nil {
		return nil, nil
	}
	switch p.Type {
	case "ByteLevel": // It changes only offsets.
	case "Sequence":
		for _, step := range p.Processors {
			outer, err := step.prefix()
			if err != nil {
				return nil, err
			}
			ids = append(outer, ids...)
		}
	case "TemplateProcessing":
		for i, piece := range p.Single {
			isText := piece.SpecialToken == nil
			if isLast := i == len(p.Single)-1; isText != isLast {
				return nil, errors.New("the post_processor puts a token after every prompt; " +
					"remove it from the template in tokenizer.json")
			}
			if !isText {
				ids = append(ids, p.SpecialTokens[piece.SpecialToken.ID].IDs...)
			}
		}
	default:
		return nil, unsupported(fmt.Sprintf("the post_processor %q", p.Type))
	}
	return ids, nil
}
