package download

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/yatbox/yatbox/internal/progress"
)

// A File is something to download.
type File struct {
	Name, URL string
	// Size is its length in bytes, or 0 if that is unknown.
	Size int64
	// Checksum is its SHA-256 or, with 40 digits, its git hash. If empty, only the size is checked.
	Checksum string
	// Lock is the path of a file by which processes take turns.
	Lock string
}

// Save downloads the file to path, unless a good copy is there. What has arrived
// waits in path.incomplete, from which a later call goes on.
func (c Client) Save(ctx context.Context, f File, path string) error {
	for _, file := range []string{path, f.Lock} {
		if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
			return err
		}
	}
	lock := flock.New(f.Lock, flock.SetPermissions(0o666))
	defer lock.Close()
	// An error means a file system without locks. The checksum still guards the result.
	if locked, err := lock.TryLock(); err == nil && !locked {
		fmt.Fprintf(c.log(), "waiting for another download of %s\n", f.Name)
		if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
	if f.Verify(path) == nil {
		return nil
	}
	draft := path + ".incomplete"
	_, err := os.Stat(draft)
	resumed := !errors.Is(err, fs.ErrNotExist)
	err = c.complete(ctx, f, draft)
	if resumed && errors.Is(err, errCorrupt) {
		err = c.complete(ctx, f, draft) // The damage may have been in the old part.
	}
	if err != nil {
		return err
	}
	return os.Rename(draft, path)
}

// complete appends the rest of the file to draft. It removes a draft that is of no more use.
func (c Client) complete(ctx context.Context, f File, draft string) error {
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	t := transfer{File: f, to: file, meter: &progress.Meter{To: c.log(), What: "downloading " + f.Name, Bytes: true}}
	if f.Size < 1e6 {
		t.meter.To = io.Discard
	}
	t.have, err = file.Seek(0, io.SeekEnd)
	if err == nil {
		err = c.receiveRest(ctx, &t)
	}
	if err == nil {
		err = file.Sync()
	}
	err = cmp.Or(err, file.Close())
	if err == nil {
		err = f.Verify(draft)
	}
	if errors.Is(err, errCorrupt) || err != nil && t.have == 0 {
		_ = os.Remove(draft)
	}
	return err
}

// receiveRest asks for what a transfer lacks, again and again for as long as it gets further.
func (c Client) receiveRest(ctx context.Context, t *transfer) error {
	furthest := t.have
	err := c.retry(ctx, func() (advanced bool, err error) {
		defer t.meter.Clear()
		if t.Size == 0 || t.have < t.Size {
			err = c.send(ctx, http.MethodGet, t.URL, t.have, t.receive)
		}
		advanced = t.have > furthest
		furthest = max(furthest, t.have)
		return advanced, err
	})
	if status, ok := errors.AsType[*StatusError](err); ok && status.Code == http.StatusRequestedRangeNotSatisfiable {
		return nil // The draft is whole or too long, and its checksum will tell which.
	}
	return err
}

// A transfer is a file on its way to the disk.
type transfer struct {
	File
	to    *os.File
	have  int64
	meter *progress.Meter
}

func (t *transfer) receive(response *http.Response, body io.Reader) error {
	if !strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", t.have)) {
		// The server knows no ranges, and starts again.
		if err := t.to.Truncate(0); err != nil {
			return err
		}
		t.have = 0
	}
	if _, err := io.Copy(t, body); err != nil {
		return err
	}
	if t.have < t.Size {
		return transient{errors.New("the file was cut short")}
	}
	return nil
}

func (t *transfer) Write(piece []byte) (int, error) {
	if t.Size > 0 && t.have+int64(len(piece)) > t.Size {
		return 0, errCorrupt
	}
	written, err := t.to.WriteAt(piece, t.have)
	t.have += int64(written)
	t.meter.Set(t.have, t.Size)
	return written, err
}

var errCorrupt = errors.New("it arrived corrupt")

// Verify returns an error unless path holds the file.
func (f File) Verify(path string) error {
	content, err := os.Open(path)
	if err != nil {
		return err
	}
	defer content.Close()
	info, err := content.Stat()
	if err != nil {
		return err
	}
	if f.Size > 0 && info.Size() != f.Size {
		return errCorrupt
	}
	digest := sha256.New()
	if len(f.Checksum) == 2*sha1.Size {
		digest = sha1.New()
		fmt.Fprintf(digest, "blob %d\x00", info.Size())
	}
	if _, err := io.Copy(digest, content); err != nil {
		return err
	}
	if f.Checksum != "" && hex.EncodeToString(digest.Sum(nil)) != f.Checksum {
		return errCorrupt
	}
	return nil
}
