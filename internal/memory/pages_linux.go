package memory

import "golang.org/x/sys/unix"

func preferHugePages(bytes []byte) { _ = unix.Madvise(bytes, unix.MADV_HUGEPAGE) } // It is only advice.
