package data_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
)

// The files are those of tools/make_packed_corpora.py.
func TestPackedCorporaReadAsThePlainOne(t *testing.T) {
	const want = "To be, or <not> to be.\nnaïve 東京\nsecond line\nThe end."
	paths := Must(filepath.Glob("testdata/texts*"))
	if len(paths) != 8 {
		t.Fatalf("found %v", paths)
	}
	for _, path := range paths {
		text := Must(data.OpenText(data.TextOptions{}, path))
		got, err := text.All()
		if got != want || err != nil || text.Records != 3 || len(text.Skipped) != 1 || text.Skipped[0].Line != 3 {
			t.Errorf("%s reads as %q, %v: %s", path, got, err, text.Summary(0))
		}
	}
}

func TestAPackedFileThatIsCutShortIsRefused(t *testing.T) {
	for _, name := range []string{"json.gz", "jsonl.xz", "jsonl.bz2", "jsonl.zst", "parquet"} {
		whole := string(Must(os.ReadFile("testdata/texts." + name)))
		for _, content := range []string{whole[:len(whole)-9], "<html>Not found</html>"} {
			Fails(t, Err(data.ReadFiles(File(t, "part."+name, content))), "part."+name, "not a whole")
		}
	}
}
