package powercut_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
)

// ext4 is a real file system of the test's own, in a file. git counts on more than POSIX promises, so it needs one.
type ext4 struct {
	t          *testing.T
	image, dir string
}

func newExt4(t *testing.T) *ext4 {
	t.Helper()
	if os.Geteuid() != 0 {
		need.Skip(t, "only root can mount a disk")
	}
	disk := &ext4{t, filepath.Join(t.TempDir(), "image"), t.TempDir()}
	check(t, disk.run(need.Program(t, "mkfs.ext4"), "-q", "-T", "default", disk.image, "256M"))
	if disk.mount() != nil {
		need.Skip(t, "this machine has no loop device")
	}
	t.Cleanup(disk.unmount)
	return disk
}

func (d *ext4) run(program string, args ...string) error {
	output, err := exec.CommandContext(context.Background(), program, args...).CombinedOutput()
	if err != nil {
		d.t.Logf("%s: %s", program, output)
	}
	return err
}

func (d *ext4) mount() error { return d.run("mount", "-o", "loop,commit=600", d.image, d.dir) }

// unmount waits for the kernel to close the files of processes that were killed.
func (d *ext4) unmount() {
	rig.Eventually(d.t, "the disk is unmounted", func() bool { return unix.Unmount(d.dir, 0) != unix.EBUSY })
}

func (d *ext4) open() *os.File {
	dir, err := os.Open(d.dir)
	check(d.t, err)
	var own, outer unix.Stat_t
	check(d.t, unix.Fstat(int(dir.Fd()), &own))
	check(d.t, unix.Stat(d.image, &outer))
	if own.Dev == outer.Dev {
		d.t.Fatal("the test's disk is not mounted")
	}
	return dir
}

// settle writes out all that is cached, as the passing of time would.
func (d *ext4) settle() {
	dir := d.open()
	defer dir.Close()
	check(d.t, unix.Syncfs(int(dir.Fd())))
}

// cutPower ends every process of an installation, and loses all that the disk has only cached.
func (d *ext4) cutPower(r *rig.Rig) {
	d.t.Helper()
	const shutDown, withoutFlush = 0x8004587d, 2 // EXT4_IOC_SHUTDOWN and EXT4_GOING_FLAGS_NOLOGFLUSH
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		for _, p := range r.Processes() {
			_ = p.Signal(signal) // It may have ended.
		}
	}
	canary := filepath.Join(d.dir, "canary")
	check(d.t, os.WriteFile(canary, []byte("only cached"), 0o600))
	dir := d.open()
	check(d.t, unix.IoctlSetPointerInt(int(dir.Fd()), shutDown, withoutFlush))
	check(d.t, dir.Close())
	rig.Eventually(d.t, "the installation's processes are gone", func() bool { return len(r.Processes()) == 0 })
	d.unmount()
	// A sandbox of another test may hold a copy of the mount, and the same image would then come back as it is: dead.
	check(d.t, d.run("cp", "--sparse=always", d.image, d.image+".next"))
	d.image += ".next"
	check(d.t, d.mount())
	left, _ := os.ReadFile(canary)
	rig.Same(d.t, "a file that was never synced", string(left), "")
}
