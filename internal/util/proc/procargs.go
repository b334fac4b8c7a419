package proc

import (
	"encoding/binary"
	"slices"
	"strings"
)

// environInProcargs picks the environment out of macOS's kern.procargs2. That holds the number of
// arguments, the program's path, padding, the arguments, the environment, an empty string, and
// strings of the system's own. For a system program, such as /bin/sh, it ends after the arguments.
func environInProcargs(data []byte) []string {
	const countSize = 4
	if len(data) < countSize {
		return nil
	}
	arguments := int(binary.NativeEndian.Uint32(data))
	_, afterPath, _ := strings.Cut(string(data[countSize:]), "\x00")
	entries := strings.Split(strings.TrimLeft(afterPath, "\x00"), "\x00")
	entries = entries[min(arguments, len(entries)):]
	end := slices.Index(entries, "")
	if end < 0 {
		return entries
	}
	return entries[:end]
}
