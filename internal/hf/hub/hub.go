// Package hub fetches files from Hugging Face into the cache that Python's
// huggingface_hub uses, and obeys the same environment variables.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/yatbox/yatbox/internal/download"
)

// fullNames are the models that are older than owners, and still go by one word.
var fullNames = map[string]string{
	"gpt2":        "openai-community/gpt2",
	"gpt2-medium": "openai-community/gpt2-medium",
	"gpt2-large":  "openai-community/gpt2-large",
	"gpt2-xl":     "openai-community/gpt2-xl",
	"distilgpt2":  "distilbert/distilgpt2",
}

var (
	ownedName = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`)
	plainName = regexp.MustCompile(`^\w[\w.-]*$`)
	checksum  = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
)

// ValidName reports whether name has the form owner/model, or is a short name such as gpt2.
func ValidName(name string) bool { return ownedName.MatchString(name) || fullNames[name] != "" }

// A Source is a repository on the Hub. Its revision is a branch, a tag or a commit; empty means main.
type Source struct{ Name, Revision string }

// Fetch returns the folder that holds the files, which is named after their commit. Once a
// revision's weights are cached it stays at that commit, and only missing files need the network.
func Fetch(ctx context.Context, from Source, files ...string) (string, error) {
	return fetch(ctx, from, files, false)
}

// FetchOptional is [Fetch] for files that a model may lack. Those are just not in the folder.
func FetchOptional(ctx context.Context, from Source, files ...string) (string, error) {
	return fetch(ctx, from, files, true)
}

var (
	errAbsent  = errors.New("the model has no such file")
	errOffline = errors.New("HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is set")
)

func offline() bool { return isSet("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE") }

func repoOf(from Source) (*repo, error) {
	name := from.Name
	revision := cmp.Or(from.Revision, "main")
	if !ValidName(name) {
		return nil, fmt.Errorf("%q is not a Hugging Face name; give one such as openai-community/gpt2", name)
	}
	if _, err := filepath.Localize(revision); err != nil || revision == "." {
		return nil, fmt.Errorf("%q is not a revision; give a branch, a tag or a commit", revision)
	}
	return cachedRepo(name, revision), nil
}

func fetch(ctx context.Context, from Source, files []string, optional bool) (string, error) {
	r, err := repoOf(from)
	if err != nil {
		return "", err
	}

	for _, file := range files {
		switch err := r.fetch(ctx, file); {
		case err == nil, optional && errors.Is(err, errAbsent):
		case optional && r.hasWeights() && (errors.Is(err, errOffline) || errors.Is(err, download.ErrUnreachable)):
			// Whatever cached the weights did without this file, and nobody can be asked about it.
		case ctx.Err() != nil:
			return "", fmt.Errorf("downloading %s: %w; run the same again to go on", from.Name, ctx.Err())
		default:
			return "", fmt.Errorf("%s is not a file or folder here, and its %s at revision %s can't be "+
				"downloaded from Hugging Face (%w); %s", from.Name, file, r.revision, err, remedy(err))
		}
	}
	return r.snapshot(), nil
}

func remedy(err error) string {
	const manual = "put config.json, the tokenizer's files and the .safetensors files in a folder and give that"
	status, refused := errors.AsType[*download.StatusError](err)
	switch {
	case refused && status.Header.Get("X-Error-Code") == "GatedRepo":
		return "accept its terms on its page, and set HF_TOKEN to a token of that account"
	case refused && (status.Code == http.StatusUnauthorized || status.Code == http.StatusForbidden):
		return "check the name, and for a private model set HF_TOKEN to a valid token"
	case refused && status.Code == http.StatusNotFound, errors.Is(err, errAbsent):
		return "check the name and the revision, add a type such as :Q4_K_M if it holds GGUF files, or " + manual
	}
	return "try again online, or " + manual
}

// wanted is the revision for an address: the commit, once that is known.
func (r *repo) wanted() string { return url.PathEscape(cmp.Or(r.commit, r.revision)) }

// fetch makes sure that the snapshot has a file.
func (r *repo) fetch(ctx context.Context, name string) error {
	switch {
	case !filepath.IsLocal(name): // A shard's name comes from a downloaded index.
		return errAbsent
	case r.has("snapshots", name):
		return nil
	case r.has(".no_exist", name):
		return errAbsent
	case offline():
		return errOffline
	}
	return r.download(ctx, name)
}

// lacks reports whether the error of a request for a file says that the model has none, and records that if it can.
func (r *repo) lacks(name string, err error) bool {
	status, ok := errors.AsType[*download.StatusError](err)
	if !ok || status.Code != http.StatusNotFound {
		return false
	}
	code := status.Header.Get("X-Error-Code")
	if code != "EntryNotFound" && code != "" {
		return false
	}
	// A mirror may give no code. Then only other files of the commit show that it is this one that is missing.
	certain := code != "" || r.has("snapshots", ".")
	if certain && r.pin(status.Header) == nil {
		r.noteAbsent(name)
	}
	return true
}

func (r *repo) address(file string) string {
	return endpoint() + "/" + r.name + "/resolve/" + r.wanted() + "/" + (&url.URL{Path: file}).EscapedPath()
}

func (r *repo) download(ctx context.Context, name string) error {
	address, web := r.address(name), client()
	answer, err := web.Head(ctx, address)
	if r.lacks(name, err) {
		return errAbsent
	}
	if err != nil {
		return err
	}
	// A large file's answer is a redirect to a CDN, whose own ETag is not the content's hash.
	etag := cmp.Or(answer.Header.Get("X-Linked-Etag"), answer.Header.Get("ETag"))
	etag = strings.Trim(strings.TrimPrefix(etag, "W/"), `"`)
	if !plainName.MatchString(etag) {
		return errNotAHub
	}
	if err := r.pin(answer.Header); err != nil {
		return err
	}
	file := download.File{Name: name, URL: address, Checksum: checksum.FindString(etag), Lock: r.lock(etag)}
	file.Size, err = strconv.ParseInt(answer.Header.Get("X-Linked-Size"), 10, 64)
	if err != nil && answer.StatusCode == http.StatusOK {
		file.Size = max(answer.ContentLength, 0)
	}
	if err := web.Save(ctx, file, r.blob(etag)); err != nil {
		return err
	}
	return r.link(name, etag)
}

var errNotAHub = errors.New("the answer names no commit or checksum, so it may be a proxy's, or HF_ENDPOINT is wrong")
