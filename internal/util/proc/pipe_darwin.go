package proc

import "os"

// GrowPipe does nothing, as macOS sizes its pipes by itself.
func GrowPipe(*os.File, int) {}
