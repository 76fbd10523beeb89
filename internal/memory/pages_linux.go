package memory

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

func preferHugePages(values []float32) {
	_ = unix.Madvise(unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), 4*len(values)), unix.MADV_HUGEPAGE) // It is only advice.
}
