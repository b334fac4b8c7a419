package fleet_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/errand-run/errand/internal/testkit/need"
)

// namespace is a network namespace. It has no name on the machine: a process of the test's holds it, and
// it goes, with all its links, when the last process in it has ended.
type namespace struct {
	t   *testing.T
	pid int
}

func newNamespace(t *testing.T) namespace {
	holder := exec.CommandContext(context.Background(), "cat")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	input, err := holder.StdinPipe() // So it also ends if the test is killed.
	must(t, err)
	if err := holder.Start(); err != nil {
		need.Skip(t, "cannot make a network namespace, which needs root: "+err.Error())
	}
	t.Cleanup(func() { _, _ = input.Close(), holder.Wait() })
	return namespace{t, holder.Process.Pid}
}

func (n namespace) path() string { return "/proc/" + strconv.Itoa(n.pid) + "/ns/net" }

func (n namespace) try(line string) error {
	out, err := exec.CommandContext(n.t.Context(), "nsenter", "--net="+n.path(), "sh", "-ec", line).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w: %s", line, err, out)
	}
	return nil
}

func (n namespace) sh(format string, args ...any) {
	n.t.Helper()
	must(n.t, n.try(fmt.Sprintf(format, args...)))
}

// wrap returns a program that runs another in the namespace.
func (n namespace) wrap(program string) string {
	path := filepath.Join(n.t.TempDir(), filepath.Base(program))
	script := fmt.Sprintf("#!/bin/sh\nexec nsenter --net=%s '%s' \"$@\"\n", n.path(), program)
	syscall.ForkLock.RLock() // A child that had the script open for writing would keep it from being run.
	defer syscall.ForkLock.RUnlock()
	must(n.t, os.WriteFile(path, []byte(script), 0o700))
	return path
}

// network is a bridge in a namespace of its own, with a cable to each host. Nothing joins it to the machine's.
type network struct {
	bridge namespace
	hosts  map[string]host
}

type host struct {
	namespace
	address string
}

func newNetwork(t *testing.T, names ...string) network {
	for _, program := range []string{"ip", "tc", "nsenter"} {
		need.Program(t, program)
	}
	n := network{newNamespace(t), map[string]host{}}
	n.bridge.sh("ip link add name switch up type bridge")
	for i, name := range names {
		h := host{newNamespace(t), fmt.Sprint("192.0.2.", i+1)}
		n.bridge.sh("ip link add name to-%s up master switch type veth peer name eth0 netns %d", name, h.pid)
		h.sh("ip link set dev lo up; ip address add %s/24 dev eth0; ip link set dev eth0 up", h.address)
		n.hosts[name] = h
	}
	return n
}

// cut drops all that some hosts send and are sent. Their own links stay up, so nothing tells them.
func (n network) cut(names ...string) (heal func()) {
	set := func(master string) {
		n.bridge.sh("for host in %s; do ip link set dev to-$host %s; done", strings.Join(names, " "), master)
	}
	set("nomaster")
	return func() { set("master switch") }
}

// slow gives a host a poor link, in both directions.
func (n network) slow(name string) (mend func()) {
	ends := map[string]namespace{"to-" + name: n.bridge, "eth0": n.hosts[name].namespace}
	for link, end := range ends {
		if end.try("tc qdisc add dev "+link+" root netem delay 20ms 5ms rate 256kbit") != nil { // A kernel may lack it.
			end.sh("tc qdisc add dev %s root tbf rate 128kbit burst 1600 latency 400ms", link)
		}
	}
	return func() {
		for link, end := range ends {
			end.sh("tc qdisc del dev %s root", link)
		}
	}
}
