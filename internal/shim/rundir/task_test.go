package rundir_test

import (
	"errors"
	"io/fs"
	"os"
	"sync"
	"testing"

	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/jsonlines"
)

func TestRemoveSucceedsWhileTheGatewayStillWritesToTheDirectory(t *testing.T) {
	dir := rundir.Of(t.TempDir(), "task")
	for range 300 {
		must(t, dir.Create(nil, nil))
		var ending sync.WaitGroup
		started := make(chan struct{})
		ending.Go(func() {
			close(started)
			_ = jsonlines.Append(dir.Journal(), "ended") // It fails if the directory has gone.
			_ = dir.Retire()
		})
		<-started
		err := dir.Remove()
		ending.Wait()
		must(t, err)
		if _, err := os.Stat(string(dir)); !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("the directory is still there (%v)", err)
		}
	}
}
