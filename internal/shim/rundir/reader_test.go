package rundir_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/shim/rundir"
)

func TestAReaderIsPresentByItsLeaseOrItsLock(t *testing.T) {
	dir := rundir.Task(t.TempDir())
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	expect := func(when string, want bool) {
		t.Helper()
		_, present, err := dir.Reader()
		must(err)
		if present != want {
			t.Errorf("%s: present is %t", when, present)
		}
	}
	letLeaseRunOut := func() {
		past := time.Now().Add(-rundir.ReaderLease)
		must(os.Chtimes(filepath.Join(string(dir), "reader.json"), past, past))
	}

	expect("with no record", false)
	must(dir.WriteReader(rundir.Reader{}))
	expect("at first", true)
	letLeaseRunOut()
	must(dir.WriteReader(rundir.Reader{}))
	expect("after the lease, with only the old record again", false)
	must(dir.WriteReader(rundir.Reader{SeenAt: 1}))
	expect("after a report", true)

	local, err := dir.LockReader()
	must(err)
	letLeaseRunOut()
	expect("with the lock", true)
	must(local.MoveTo(1, 10))
	must(local.Close())
	must(dir.WriteReader(rundir.Reader{SeenAt: 2}))
	expect("once the lock is free", false)
}
