package textfile_test

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/data/tokenizers"
	. "github.com/yatbox/yatbox/internal/testenv"
)

func TestSavedFormsReadAlike(t *testing.T) {
	const clean = "café\nnaïve 東京 👩‍👧\n"
	utf16 := func(order unicode.Endianness) string {
		return Must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean))
	}
	want := Must(data.CharsOf(clean).Encode(clean))
	for name, saved := range map[string]string{
		"mark": "\ufeff" + clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":       strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16LE": utf16(unicode.LittleEndian), "UTF-16BE": utf16(unicode.BigEndian),
		"decomposed": strings.NewReplacer("é", "e\u0301", "ï", "i\u0308").Replace(clean),
	} {
		text := Must(textfile.Read(File(t, "corpus.txt", saved)))
		chars := data.CharsOf(text)
		if got := Must(chars.Encode(text)); !slices.Equal(got, want) || chars.Decode(got...) != clean {
			t.Errorf("%s reads as %q", name, chars.Decode(got...))
		}
	}
}

func TestBadTextIsRefused(t *testing.T) {
	Fails(t, Err(textfile.Read(File(t, "a.txt", ""))), "a.txt", "empty")
	Fails(t, Err(textfile.Read(File(t, "a.txt", "\ufeff"))), "empty")
	Fails(t, Err(textfile.Read(File(t, "a.txt", "one\ncaf\xe9 au lait"))), "line 2", "UTF-8")
	Fails(t, Err(textfile.Read(File(t, "a.txt", "\ufeffcaf\xe9 au lait"))), "UTF-8")
	Fails(t, Err(textfile.Read(File(t, "a.txt", "n\x00o\x00 \x00m\x00a\x00r\x00k\x00"))), "UTF-8")

	huge := File(t, "huge.txt", "")
	if err := os.Truncate(huge, textfile.MaxBytes+1); err != nil {
		t.Fatal(err)
	}
	Fails(t, Err(textfile.Read(huge)), "1 GiB")
}

func TestStreamCutsNothingInTwo(t *testing.T) {
	for _, unit := range []string{"e\u0301 word\r\n", "e\u0301東", "\r\n", " "} {
		text := strings.Repeat(unit, 5<<20/len(unit))
		chars := data.CharsOf(unit + "\n")
		var got []int32
		for piece, err := range textfile.Stream(strings.NewReader(text)) {
			got = append(got, Must(chars.Encode(Must(piece, err)))...)
		}
		if !slices.Equal(got, Must(chars.Encode(strings.ReplaceAll(text, "\r\n", "\n")))) {
			t.Errorf("%q, repeated, differs when streamed", unit)
		}
	}
}

func TestUnknownCharacterIsNamed(t *testing.T) {
	chars := data.CharsOf("cafe")
	Fails(t, Err(chars.Encode("café")), "'é'", "position 3")
	Fails(t, Err(chars.Encode("cafe\u0301")), "'é'", "position 3")
	if got := tokenizers.DropUnknown(chars, "café face"); got != "cafface" {
		t.Errorf("DropUnknown = %q", got)
	}
}

func FuzzReadText(f *testing.F) {
	f.Add([]byte("\xff\xfea\x00\r\x00\n\x00"))
	f.Add([]byte("plain\r\n"))
	f.Fuzz(func(t *testing.T, saved []byte) {
		text, err := textfile.ReadAll(bytes.NewReader(saved))
		if err == nil && (!utf8.ValidString(text) || text == "" || strings.Contains(text, "\r")) {
			t.Fatalf("read %q", text)
		}
	})
}

func TestBadJSONIsRefusedByLine(t *testing.T) {
	for content, line := range map[string]string{"x": "line 1", "[1,\r\n2,\r\n]": "line 3", "[1,\n2": "line 2"} {
		Fails(t, textfile.ReadJSON(File(t, "list.json", content), new([]int)), "list.json", line, "not valid JSON")
	}
}
