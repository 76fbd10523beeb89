package device

import (
	"runtime"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/yat/backend"
)

func TestAFaultInAWorkerIsAnError(t *testing.T) {
	d, err := Open(backend.Go, backend.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer d.Finalize()
	for _, workers := range []int{1, runtime.GOMAXPROCS(0) + 1} {
		err := d.Each(t.Context(), workers, func(i int) error { return make([]error, 0)[i] })
		if err == nil || !strings.Contains(err.Error(), "out of range") {
			t.Errorf("with %d workers: %v", workers, err)
		}
	}
}
