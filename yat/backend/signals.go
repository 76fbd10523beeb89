//go:build cgo

package backend

/*
#ifdef __linux__
#include <signal.h>

static _Thread_local sigset_t before;

static void block_signals(void) {
	static const int own[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT, SIGURG};
	sigset_t blocked;
	sigfillset(&blocked);
	for (unsigned i = 0; i < sizeof own / sizeof *own; i++) sigdelset(&blocked, own[i]);
	pthread_sigmask(SIG_BLOCK, &blocked, &before);
}

static void restore_signals(void) { pthread_sigmask(SIG_SETMASK, &before, 0); }
#else
static void block_signals(void) {}
static void restore_signals(void) {}
#endif
*/
import "C"

import "runtime"

// blockSignals keeps signals from this thread until restore is called, and for
// good from the threads that it starts meanwhile. A signal that lands in one of
// XLA's matrix products, as the CPU profiler's do, corrupts the heap.
func blockSignals() (restore func()) {
	runtime.LockOSThread()
	C.block_signals()
	return func() {
		C.restore_signals()
		runtime.UnlockOSThread()
	}
}
