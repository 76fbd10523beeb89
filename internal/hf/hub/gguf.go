package hub

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// CutQuant splits a name such as owner/model:Q4_K_M, and reports whether it has that form.
func CutQuant(source string) (name, quant string, ok bool) {
	name, quant, _ = strings.Cut(source, ":")
	return name, quant, ownedName.MatchString(name) && quant != ""
}

// FindGGUF returns the name of a repository's GGUF file, or the first of those that it is split into,
// given its quantization or its own name. One that is cached needs no network.
func FindGGUF(ctx context.Context, from Source, quant string) (string, error) {
	r, err := repoOf(from)
	if err != nil {
		return "", err
	}
	if found := withQuant(r.cached("**/*.gguf"), quant); len(found) == 1 {
		return found[0], nil
	}
	files, err := r.list(ctx)
	if err != nil {
		return "", fmt.Errorf("%s:%s is not a file here, and can't be looked up on Hugging Face (%w); %s",
			from.Name, quant, err, remedy(err))
	}
	all := withQuant(files, "gguf")
	found := withQuant(files, quant)
	switch {
	case len(all) == 0:
		return "", fmt.Errorf("the repository has no GGUF file; leave out :%s", quant)
	case len(found) == 0:
		return "", fmt.Errorf("there is no such file; after the colon give the type or the name of one of %.1000q",
			strings.Join(all, " "))
	case len(found) > 1:
		return "", fmt.Errorf("several files match; after the colon give the name of one of %.1000q",
			strings.Join(found, " "))
	}
	return found[0], nil
}

// notAModel matches the projector of a model's images, and the later parts of a split.
var notAModel = regexp.MustCompile(`mmproj|([1-9]\d+|[2-9])-of-\d{5}\.gguf$`)

// withQuant picks the GGUF files of a quantization, or of a name.
func withQuant(files []string, quant string) []string {
	literal := regexp.QuoteMeta(strings.ToValidUTF8(quant, ""))
	ending := regexp.MustCompile(`(?i)(^|[-._/])` + literal + `(-00001-of-\d{5})?(\.gguf)?$`)
	return slices.DeleteFunc(slices.Clone(files), func(file string) bool {
		return !strings.HasSuffix(file, ".gguf") || notAModel.MatchString(file) || !ending.MatchString(file)
	})
}

func (r *repo) list(ctx context.Context) (files []string, err error) {
	if offline() {
		return nil, errOffline
	}
	var info struct{ Siblings []struct{ Rfilename string } }
	err = client().GetJSON(ctx, endpoint()+"/api/models/"+r.name+"/revision/"+r.wanted(), &info)
	for _, sibling := range info.Siblings {
		files = append(files, sibling.Rfilename)
	}
	return files, err
}

// cached lists the files of the snapshot that match a pattern.
func (r *repo) cached(pattern string) (files []string) {
	if r.commit != "" {
		files, _ = doublestar.Glob(os.DirFS(r.snapshot()), pattern) // The patterns are ours.
	}
	return files
}
