//go:build cgo && unix

package stored

/*
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>

enum { most_mappings = 1024 };
static struct { _Atomic uintptr_t start, end; _Atomic int faulted; } mappings[most_mappings];
static struct sigaction inherited;
static uintptr_t page;

// Reading a page past the end of a truncated file raises SIGBUS, perhaps on a backend's thread, where Go can't
// recover. So the handler replaces the rest of the mapping with zeros, and marks the mapping as faulted.
static void on_fault(int signal, siginfo_t *info, void *context) {
	uintptr_t at = (uintptr_t)info->si_addr & -page;
	for (int i = 0; i < most_mappings; i++) {
		if (mappings[i].start <= at && at < mappings[i].end) {
			mappings[i].faulted = 1;
			void *zeros = mmap((void *)at, mappings[i].end - at, PROT_READ, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0);
			if (zeros != MAP_FAILED) return;
		}
	}
	inherited.sa_sigaction(signal, info, context);
}

static void handle_faults(uintptr_t page_size) {
	page = page_size;
	sigaction(SIGBUS, 0, &inherited);
	struct sigaction ours = inherited;
	ours.sa_sigaction = on_fault;
	sigaction(SIGBUS, &ours, 0);
}

static int watch(uintptr_t start, uintptr_t size) {
	for (int i = 0; i < most_mappings; i++) {
		uintptr_t free = 0;
		if (atomic_compare_exchange_strong(&mappings[i].start, &free, start)) {
			mappings[i].faulted = 0;
			mappings[i].end = start + size;
			return i;
		}
	}
	return -1;
}

static void unwatch(int i) { mappings[i].end = 0; mappings[i].start = 0; }

static int faulted(uintptr_t start) {
	for (int i = 0; i < most_mappings; i++) if (mappings[i].start == start) return mappings[i].faulted;
	return 0;
}
*/
import "C"

import (
	"os"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

var handleFaults = sync.OnceFunc(func() { C.handle_faults(C.uintptr_t(os.Getpagesize())) })

func address(bytes []byte) C.uintptr_t { return C.uintptr_t(uintptr(unsafe.Pointer(&bytes[0]))) }

func (f *File) mapIn(file *os.File) bool {
	handleFaults()
	bytes, err := unix.Mmap(int(file.Fd()), 0, int(f.opened.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return false
	}
	watched := C.watch(address(bytes), C.uintptr_t(len(bytes)))
	if watched < 0 {
		_ = unix.Munmap(bytes) // It fails only for what was never mapped.
		return false
	}
	f.Bytes = bytes
	runtime.AddCleanup(f, func(bytes []byte) {
		C.unwatch(watched)
		_ = unix.Munmap(bytes)
	}, bytes)
	return true
}

func (f *File) faulted() bool { return C.faulted(address(f.Bytes)) != 0 }

// Rest says that a copy of the part has been made, so its pages need no longer count as the process's memory.
func (p Part) Rest() {
	if p.File == nil || p.File.mapped == nil {
		return
	}
	start := int(address(p.Bytes) - address(p.File.Bytes))
	page := os.Getpagesize()
	_ = unix.Madvise(p.File.Bytes[start/page*page:start+len(p.Bytes)], unix.MADV_DONTNEED) // It is only advice.
	runtime.KeepAlive(p.File)
}
