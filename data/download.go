package data

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/yatbox/yatbox/internal/download"
)

// CacheDir is where downloads and other costly results are kept:
// $YATBOX_CACHE, or yatbox in the user's cache folder.
func CacheDir() (string, error) {
	if dir := os.Getenv("YATBOX_CACHE"); dir != "" {
		return dir, nil
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w; set YATBOX_CACHE to a folder", err)
	}
	return filepath.Join(dir, "yatbox"), nil
}

// A published file is one with a known address, size and checksum.
type published struct {
	name, url, sha256 string
	size              int64
}

// fetch returns the path of a copy that has the right checksum.
func (p published) fetch(ctx context.Context) (string, error) {
	file := download.File{Name: p.name, URL: p.url, Size: p.size, Checksum: p.sha256}
	if dir := os.Getenv("YATBOX_REFERENCE"); dir != "" && file.Verify(filepath.Join(dir, p.name)) == nil {
		return filepath.Join(dir, p.name), nil
	}
	cache, err := CacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(cache, p.name)
	if file.Verify(path) == nil {
		return path, nil
	}
	file.Lock = filepath.Join(cache, ".locks", p.sha256)
	if err := (download.Client{Log: os.Stderr}).Save(ctx, file, path); err != nil {
		return "", fmt.Errorf("can't download %s (%w); save %s as %s yourself", p.name, err, p.url, path)
	}
	return path, nil
}
