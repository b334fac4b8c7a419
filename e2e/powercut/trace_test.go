package powercut_test

import (
	"encoding/hex"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
)

// call is a system call that has succeeded.
type call struct {
	name string
	// args has a descriptor as the path that it is open on, and a string as its bytes.
	args   []string
	result string
}

// path returns the path that a directory's descriptor and the name after it stand for.
func (c call) path(directoryArg int) string {
	name := c.args[directoryArg+1]
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(c.args[directoryArg], name)
}

func (c call) number(arg int) int {
	n, _ := strconv.Atoi(c.args[arg])
	return n
}

// trace runs a shell script, and returns the calls of all the processes that it starts, in order.
// Those must have ended by the script's end.
func trace(r *rig.Rig, script string) (calls []call) {
	r.T.Helper()
	output := filepath.Join(r.T.TempDir(), "trace")
	strace := exec.CommandContext(r.T.Context(), need.Program(r.T, "strace"), "--follow-forks", "--seccomp-bpf",
		"--successful-only", "--decode-fds=path", "-xx", "--string-limit=1000000", "--output="+output,
		"--trace=execve,openat,mkdirat,renameat,renameat2,linkat,unlinkat,write,pwrite64,ftruncate,fsync,fdatasync"+
			",?open,?unlink",
		"sh", "-ec", "trap 'errand gateway stop' EXIT\n"+script)
	strace.Env, strace.Dir = r.Env, r.Dir
	if said, err := strace.CombinedOutput(); err != nil {
		r.T.Fatalf("%v\n%s", err, said)
	}
	text, err := os.ReadFile(output)
	check(r.T, err)
	for line := range strings.Lines(strings.ReplaceAll(string(text), " <unfinished ...>\n", "")) {
		_, line, _ = strings.Cut(line, " ") // The process's id comes first.
		name, rest, _ := strings.Cut(strings.TrimSpace(line), "(")
		end := strings.LastIndex(rest, "= ")
		if end < 0 {
			continue // A signal, or a process's end.
		}
		c := call{name: name, result: decode(rest[end+len("= "):])}
		for arg := range strings.SplitSeq(strings.TrimRight(rest[:end], ") "), ", ") {
			c.args = append(c.args, decode(arg))
		}
		if name == "open" || name == "unlink" { // SQLite uses these older forms, with whole paths.
			c.name, c.args = name+"at", append([]string{"/"}, c.args...)
		}
		calls = append(calls, c)
	}
	return calls
}

// opening is what comes before the bytes of a string or of a descriptor's path, which are all in hexadecimal.
var opening = regexp.MustCompile(`^(\[?"|\w+<)`)

func decode(arg string) string {
	prefix := opening.FindString(arg)
	if prefix == "" {
		return arg
	}
	escaped := arg[len(prefix):]
	data, _ := hex.DecodeString(strings.ReplaceAll(escaped[:strings.IndexAny(escaped, `">`)], `\x`, ""))
	return string(data)
}
