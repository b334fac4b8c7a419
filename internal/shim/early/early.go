// Package early turns the binary into a shim before most of its libraries are initialised.
// There is a shim for every running task, and it has no use for SQLite, Markdown or HTTP, whose
// initialisers would take a third of its time and of its memory.
//
// Go initialises the first package, by import path, whose imports are ready. So this one runs
// as soon as the shim's own imports have, which is why those are kept few. cmd/errand has a
// test that notices when a heavy package gets ahead.
package early

import (
	"os"

	"github.com/errand-run/errand/internal/shim"
)

func init() {
	if len(os.Args) < 2 || os.Args[1] != shim.Subcommand {
		return
	}
	// This goroutine is tied to the main thread, so each of its waits would cost a switch of threads.
	go func() { os.Exit(shim.Main()) }()
	select {}
}
