package data

import (
	"bufio"
	"compress/bzip2"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	"github.com/ulikunitz/xz"
)

// unpackers write out the text that a file holds, by the ending of its name.
var unpackers = map[string]func(*os.File, io.Writer) error{
	".gz":      decompressing(gzip.NewReader),
	".xz":      decompressing(xz.NewReader),
	".bz2":     decompressing(func(r io.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil }),
	".zst":     decompressing(newZstdReader),
	".parquet": writeParquetRows,
}

func endingOf(name string) string { return strings.ToLower(filepath.Ext(name)) }

// unpackedName is what a file would be called if it were saved as plain text.
func unpackedName(name string) string {
	switch ending := endingOf(name); {
	case ending == ".parquet":
		return name + ".jsonl"
	case unpackers[ending] != nil:
		return name[:len(name)-len(ending)]
	}
	return name
}

// openUnpacked opens a file's text. One that is packed is unpacked on another core, as it is read.
func openUnpacked(name string) (io.ReadCloser, error) {
	file, err := os.Open(name)
	unpack := unpackers[endingOf(name)]
	if err != nil || unpack == nil {
		return file, err
	}
	reader, writer := io.Pipe()
	go func() {
		defer file.Close()
		var err error
		defer func() {
			if cause := recover(); cause != nil { // The Parquet reader panics on some damaged files.
				err = fmt.Errorf("%v", cause)
			}
			if err != nil {
				err = fmt.Errorf("it is not a whole %s file (%w); fetch it again", endingOf(name), err)
			}
			writer.CloseWithError(err)
		}()
		buffered := bufio.NewWriterSize(writer, 1<<20)
		err = errors.Join(unpack(file, buffered), buffered.Flush())
	}()
	return reader, nil
}

func decompressing[R io.Reader](open func(io.Reader) (R, error)) func(*os.File, io.Writer) error {
	return func(file *os.File, to io.Writer) error {
		text, err := open(bufio.NewReader(file))
		if err == nil {
			_, err = io.Copy(to, text)
		}
		return err
	}
}

// newZstdReader starts no goroutines, so its result needs no closing.
func newZstdReader(r io.Reader) (*zstd.Decoder, error) {
	return zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
}

// writeParquetRows writes each row as a line of JSON, so that a message's line is the row's number.
func writeParquetRows(file *os.File, to io.Writer) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	table, err := parquet.OpenFile(file, info.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return err
	}
	reader := parquet.NewGenericReader[any](table)
	defer reader.Close()
	lines := json.NewEncoder(to)
	lines.SetEscapeHTML(false)
	for err == nil {
		rows, count := make([]any, 64), 0
		count, err = reader.Read(rows)
		for _, row := range rows[:count] {
			if err := lines.Encode(withoutNaN(row)); err != nil {
				return err
			}
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// withoutNaN puts null for the numbers that JSON lacks. pandas writes NaN for a missing score.
func withoutNaN(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for name, inner := range value {
			value[name] = withoutNaN(inner)
		}
	case []any:
		for i, item := range value {
			value[i] = withoutNaN(item)
		}
	case float32, float64:
		if _, err := json.Marshal(value); err != nil {
			return nil
		}
	}
	return value
}
