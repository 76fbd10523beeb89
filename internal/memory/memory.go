// Package memory knows how much memory this machine has, and allocates large arrays.
package memory

import (
	"fmt"
	"runtime/debug"
	"unsafe"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Check returns an error if something of so many bytes can't fit in this machine, or its container.
func Check(what string, bytes int) error {
	limit, err := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)()
	if err == nil && uint64(bytes) > limit {
		return fmt.Errorf("%s needs %.1f GiB of memory, and this machine has %.1f GiB", what, float64(bytes)/(1<<30), float64(limit)/(1<<30))
	}
	return nil
}

// CollectSooner is for a program that makes garbage for a long time beside a model's parameters.
// By default Go lets that grow as large as they are, though they cost nothing to scan.
func CollectSooner(parameters int) {
	const many = 32 << 20
	if parameters > many {
		debug.SetGCPercent(25)
	}
}

// Make returns n zeros. Many get huge pages, which are far quicker to fault in and to read through.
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
