package hub

import (
	"bytes"
	"context"
	"errors"
	"io"
	"path/filepath"
)

// Peek gives the start of a file that is not cached, and the file's size, to a parser. It reads more for as long as
// that fails, and keeps nothing. It reports false if the file is cached, or if it can't be reached or parsed.
func Peek[T any](
	ctx context.Context, from Source, file string, parse func(start []byte, size int64) (T, error),
) (parsed T, ok bool) {
	const first, most = 64 << 10, 64 << 20
	r, err := repoOf(from)
	if err != nil || offline() || !filepath.IsLocal(file) || r.has("snapshots", file) || r.has(".no_exist", file) {
		return parsed, false
	}
	err = client().Read(ctx, r.address(file), func(body io.Reader, size int64) error {
		var start bytes.Buffer
		for length := int64(first); length <= most; length *= 4 {
			_, readErr := io.CopyN(&start, body, length-int64(start.Len()))
			var err error
			parsed, err = parse(start.Bytes(), size)
			if err == nil || readErr != nil {
				return err
			}
		}
		return errors.New("its header is too long")
	})
	return parsed, err == nil
}
