package proc

import "os"

// GrowPipe does nothing, as macOS sizes its pipes by itself.
func GrowPipe(*os.File, int) {}

// SendToPipe sends nothing, as macOS cannot do that without a copy.
func SendToPipe(_, _ *os.File, _ int64, _ int) int { return 0 }
