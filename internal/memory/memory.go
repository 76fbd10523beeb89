// Package memory knows how much memory this machine has, and allocates large arrays.
package memory

import (
	"fmt"
	"os"
	"runtime/debug"
	"unsafe"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Check returns an error if something of so many bytes can't fit in this machine, or its container.
func Check(what string, bytes int) error {
	limit, err := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)()
	if err == nil && uint64(bytes) > limit {
		return fmt.Errorf("%s needs %.1f GiB of memory, and this machine has %.1f GiB",
			what, float64(bytes)/(1<<30), float64(limit)/(1<<30))
	}
	return nil
}

// PaceCollector makes the garbage collector run once garbage reaches about 32 MiB plus a quarter of the live heap.
// By default, Go waits until garbage equals the live heap. That wastes memory with float32 weights, which cost
// nothing to scan, and collects too often with mapped weights, which are not on the heap.
func PaceCollector() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25)
		ballast = make([]byte, 128<<20)
	}
}

// ballast is never touched, so it takes no memory.
var ballast []byte //nolint:unused // The collector counts it.

// Make returns n zeros. A large array gets huge pages, which are far quicker to fault in and to read through.
func Make[T float32 | byte](n int) []T {
	const hugePage = 2 << 20
	values := make([]T, n)
	if bytes := Recast[byte](values); len(bytes) >= hugePage/2 {
		preferHugePages(bytes)
	}
	return values
}

// Recast views a slice of numbers as another kind, without copying. Files are
// little-endian, as is every machine that GoMLX runs on.
func Recast[To, From any](from []From) []To {
	size := len(from) * int(unsafe.Sizeof(*new(From))) / int(unsafe.Sizeof(*new(To)))
	if size == 0 {
		return nil
	}
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(from))), size)
}
