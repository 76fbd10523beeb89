package show_test

import (
	"testing"

	"github.com/yatbox/yatbox/internal/show"
)

func TestPrintable(t *testing.T) {
	got, want := show.Printable("a\x1b[2J\u009b\u202e\r\xff\t東\n"), `a\x1b[2J\u009b\u202e\r\xff`+"\t東\n"
	if got != want {
		t.Errorf("Printable = %q, want %q", got, want)
	}
}
