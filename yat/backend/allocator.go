//go:build cgo

package backend

/*
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

static void keep_freed_memory(void) {
#ifdef __GLIBC__
	mallopt(M_MMAP_THRESHOLD, 32 << 20);
	mallopt(M_TRIM_THRESHOLD, 256 << 20);
#endif
}

static void release_freed_memory(void) {
#ifdef __GLIBC__
	malloc_trim(0);
#endif
}
*/
import "C"

// tuneAllocator makes glibc reuse XLA's scratch buffers. By default it returns
// them to the kernel after every call, and each step faults them in again.
func tuneAllocator() { C.keep_freed_memory() }

// ReleaseFreedMemory gives the kernel what XLA has freed. Its compiler leaves much,
// in pieces between the programs that stay, where glibc would keep it.
func ReleaseFreedMemory() { C.release_freed_memory() }
