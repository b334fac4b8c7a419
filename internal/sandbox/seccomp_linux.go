package sandbox

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Where a filter finds the parts of a system call.
const callNumber, callArchitecture, callFirstArgument = 0, 4, 16

// firstForeignCall is where the numbers of x86-64's other calling convention, x32, begin.
const firstForeignCall = 0x40000000

// RestrictSystemCalls closes the ways out that namespaces leave open, for this process and all that
// it starts: the kernel's keyrings, which may hold the user's passwords; sockets to the host of a
// virtual machine; io_uring, which could open those; and other architectures' numbers for the same.
// It also keeps the work from looking into this process.
func RestrictSystemCalls() error {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	native := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	if native == 0 {
		return unix.ENOTSUP
	}
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	refuse := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)}
	allow := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}
	// Each test is followed by the one instruction that it may skip.
	const equals, atLeast = unix.BPF_JMP | unix.BPF_JEQ, unix.BPF_JMP | unix.BPF_JGE
	when := func(test uint16, value uint32) unix.SockFilter { return unix.SockFilter{Code: test, K: value, Jf: 1} }
	unless := func(test uint16, value uint32) unix.SockFilter { return unix.SockFilter{Code: test, K: value, Jt: 1} }

	filter := []unix.SockFilter{
		load(callArchitecture),
		unless(equals, native), refuse,
		load(callNumber),
		when(atLeast, firstForeignCall), refuse,
		when(equals, unix.SYS_KEYCTL), refuse,
		when(equals, unix.SYS_ADD_KEY), refuse,
		when(equals, unix.SYS_REQUEST_KEY), refuse,
		when(equals, unix.SYS_IO_URING_SETUP), refuse,
		unless(equals, unix.SYS_SOCKET), allow,
		load(callFirstArgument),
		when(equals, unix.AF_VSOCK), refuse,
		allow,
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC,
		uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	return nil
}
