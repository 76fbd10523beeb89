package data

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/natefinch/atomic"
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

// A download is a small file with a known checksum.
type download struct{ name, url, sha256 string }

const maxDownloadBytes = 16 << 20

// fetch returns the path of a copy that has the right checksum.
func (d download) fetch(ctx context.Context) (string, error) {
	if dir := os.Getenv("YATBOX_REFERENCE"); dir != "" && d.isAt(filepath.Join(dir, d.name)) {
		return filepath.Join(dir, d.name), nil
	}
	cache, err := CacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(cache, d.name)
	if d.isAt(path) {
		return path, nil
	}
	if err := d.saveTo(ctx, path); err != nil {
		return "", fmt.Errorf("can't download %s (%w); save %s as %s yourself", d.name, err, d.url, path)
	}
	return path, nil
}

func (d download) isAt(path string) bool {
	content, err := os.ReadFile(path)
	return err == nil && d.matches(content)
}

func (d download) matches(content []byte) bool {
	return fmt.Sprintf("%x", sha256.Sum256(content)) == d.sha256
}

func (d download) saveTo(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, d.url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return errors.Unwrap(err) // The wrapper only repeats the URL.
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered %d", response.StatusCode)
	}
	content, err := io.ReadAll(io.LimitReader(response.Body, maxDownloadBytes))
	if err != nil {
		return err
	}
	if !d.matches(content) {
		return errors.New("its SHA-256 is wrong")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return atomic.WriteFile(path, bytes.NewReader(content))
}
