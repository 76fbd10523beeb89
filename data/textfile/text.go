// Package textfile finds text files and reads them, whatever their encoding and line ends.
package textfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"
)

// MaxBytes is the size of the largest text that is read whole.
const MaxBytes = 1 << 30

// ErrTooLarge refuses a text of more than [MaxBytes].
var ErrTooLarge = errors.New("the text is larger than the limit of 1 GiB; use a part of it")

// Read reads a text file as [ReadAll] does.
func Read(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > MaxBytes {
		return "", fmt.Errorf("%s: %w", path, ErrTooLarge)
	}
	text, err := ReadAll(file)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// ReadAll reads UTF-8, or UTF-16 with a byte-order mark. It drops the mark and
// ends every line with \n. Empty text is an error.
func ReadAll(r io.Reader) (string, error) {
	var text strings.Builder
	for piece, err := range Stream(r) {
		if err != nil {
			return "", err
		}
		if text.Len()+len(piece) > MaxBytes {
			return "", ErrTooLarge
		}
		text.WriteString(piece)
	}
	return text.String(), nil
}

// Stream yields the text that [ReadAll] would return in pieces of about a
// megabyte, so that its size has no limit. Pieces end before white space, where
// cutting splits no word and no accent from its letter.
func Stream(r io.Reader) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		scanner := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
		scanner.Buffer(nil, 4*pieceBytes)
		scanner.Split(SplitPiece)
		line := 1
		empty := true
		for scanner.Scan() {
			piece := WithPlainLineEnds(scanner.Text())
			if bad := firstInvalid(piece); bad >= 0 {
				line += strings.Count(piece[:bad], "\n")
				const message = "line %d is not valid UTF-8 text (byte %#02x); save the file as UTF-8"
				yield("", fmt.Errorf(message, line, piece[bad]))
				return
			}
			if !yield(piece, nil) {
				return
			}
			line += strings.Count(piece, "\n")
			empty = false
		}
		if err := scanner.Err(); err != nil {
			yield("", err)
		} else if empty {
			yield("", errors.New("the text is empty"))
		}
	}
}

const pieceBytes = 1 << 20

// WithPlainLineEnds ends every line with \n.
func WithPlainLineEnds(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
}

// SplitPiece is the [bufio.SplitFunc] of [Stream].
func SplitPiece(buffer []byte, atEOF bool) (advance int, piece []byte, err error) {
	switch {
	case len(buffer) == 0, !atEOF && len(buffer) < pieceBytes:
		return 0, nil, nil
	case atEOF:
		return len(buffer), buffer, nil
	}
	const space = " \r\n"
	cut := len(bytes.TrimRight(buffer[:bytes.LastIndexAny(buffer, space)+1], space))
	if cut == 0 { // A megabyte with no word break: hold back only the last character.
		cut = max(norm.NFC.LastBoundary(buffer), 1)
		cut = max(len(bytes.TrimSuffix(buffer[:cut], []byte("\r"))), 1)
	}
	return cut, buffer[:cut], nil
}

// firstInvalid returns the offset of the first byte that is not text, or −1. NUL is not text: it is the sign of a
// binary file, or of UTF-16 without a byte-order mark.
func firstInvalid(text string) int {
	if utf8.ValidString(text) {
		return strings.IndexByte(text, 0)
	}
	for i, r := range text {
		if r == 0 || r == utf8.RuneError && !strings.HasPrefix(text[i:], "\uFFFD") {
			return i
		}
	}
	return -1
}

// ReadJSON decodes a JSON file, in any encoding that [Read] takes, into value.
func ReadJSON(path string, value any) error {
	text, err := Read(path)
	if err != nil {
		return err
	}
	err = json.Unmarshal([]byte(text), value)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + strings.Count(text[:max(syntax.Offset-1, 0)], "\n")
		return fmt.Errorf("%s: line %d is not valid JSON: %w", path, line, err)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// ErrNotUTF8 refuses a string that is not valid text.
var ErrNotUTF8 = errors.New("the text is not valid UTF-8; convert it first")
