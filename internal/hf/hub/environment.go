package hub

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/yatbox/yatbox/internal/download"
)

func endpoint() string {
	return strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/")
}

func home() string {
	caches := cmp.Or(os.Getenv("XDG_CACHE_HOME"), "~/.cache")
	return expand(cmp.Or(os.Getenv("HF_HOME"), filepath.Join(caches, "huggingface")))
}

func cacheDir() string {
	return expand(cmp.Or(os.Getenv("HF_HUB_CACHE"), os.Getenv("HUGGINGFACE_HUB_CACHE"), filepath.Join(home(), "hub")))
}

// expand replaces a leading ~ and any variables that are set. In a Dockerfile or a kernel's settings, no shell has
// done that.
func expand(path string) string {
	if user, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(filepath.ToSlash(path), "~/")) {
		path = user + path[1:]
	}
	return os.Expand(path, func(name string) string { return cmp.Or(os.Getenv(name), "$"+name) })
}

func token() string {
	if isSet("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
		return ""
	}
	saved, _ := os.ReadFile(expand(cmp.Or(os.Getenv("HF_TOKEN_PATH"), filepath.Join(home(), "token"))))
	return strings.TrimSpace(cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN"), string(saved)))
}

// isSet reads the first of the variables that has a value.
func isSet(variables ...string) bool {
	value := ""
	for _, variable := range variables {
		value = cmp.Or(value, os.Getenv(variable))
	}
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(value))
}

func client() download.Client {
	seconds, _ := strconv.ParseUint(os.Getenv("HF_HUB_DOWNLOAD_TIMEOUT"), 10, 31)
	c := download.Client{Token: token(), Timeout: time.Duration(seconds) * time.Second}
	if !isSet("HF_HUB_DISABLE_PROGRESS_BARS") {
		c.Log = os.Stderr
	}
	return c
}
