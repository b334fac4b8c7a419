package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// envBinaries hands the built binaries to the tests that MainAsOrdinaryUser starts.
const envBinaries = "ERRAND_TEST_BINARIES"

// nobody is the id of that user and of its group.
const nobody = 65534

// MainAsOrdinaryUser is Main for tests that root's powers would make pointless.
// Under root it runs them again as the user nobody.
func MainAsOrdinaryUser(m *testing.M) int {
	binDir = os.Getenv(envBinaries)
	switch {
	case binDir != "":
		return m.Run()
	case os.Geteuid() != 0:
		return Main(m)
	}
	return withBinaries(func() int {
		if err := runAsNobody(); err != nil {
			fmt.Fprintln(os.Stderr, "the tests as an ordinary user:", err)
			return 1
		}
		return 0
	})
}

func runAsNobody() error {
	home, err := os.MkdirTemp("/var/tmp", "errand-user")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(home) }()
	if err := os.Chown(home, nobody, nobody); err != nil {
		return err
	}
	if err := os.Chmod(binDir, 0o755); err != nil {
		return err
	}
	// That user cannot write go test's log of what the tests have read.
	args := slices.DeleteFunc(os.Args[1:], func(arg string) bool { return strings.HasPrefix(arg, "-test.testlogfile") })
	tests := exec.CommandContext(context.Background(), "/proc/self/exe", args...)
	tests.Dir, tests.Stdout, tests.Stderr = home, os.Stdout, os.Stderr
	tests.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	tests.Env = append(os.Environ(), envBinaries+"="+binDir, "HOME="+home, "XDG_CACHE_HOME=")
	for _, name := range []string{"ERRAND_TEST_AGENTS", "ERRAND_TEST_NODE"} {
		resolved, err := filepath.EvalSymlinks(os.Getenv(name))
		if err == nil && os.Getenv(name) != "" {
			tests.Env = append(tests.Env, name+"="+resolved) // The link may be in root's home.
		}
	}
	return tests.Run()
}
