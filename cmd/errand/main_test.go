package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

func TestAShimStartsBeforeTheHeavyLibraries(t *testing.T) {
	r := rig.New(t)
	r.Env = append(r.Env, "GODEBUG=inittrace=1")
	command, shim := r.Try("--version").Stderr, r.Try("shim").Stderr
	if !strings.Contains(shim, "only the gateway starts shims") {
		t.Fatalf("the shim did not run:\n%s", shim)
	}
	for _, heavy := range []string{
		"net/http", "github.com/danielgtaylor/huma/v2", "github.com/yuin/goldmark/util",
		"github.com/yuin/goldmark/parser",
		"github.com/google/jsonschema-go/jsonschema", "github.com/pressly/goose/v3",
		"github.com/yuin/goldmark/extension", "github.com/prometheus/client_golang/prometheus",
	} {
		line := "init " + heavy + " @"
		if !strings.Contains(command, line) {
			t.Errorf("a command no longer initialises %s; take it off this list", heavy)
		} else if strings.Contains(shim, line) {
			t.Errorf("a shim initialises %s; see what internal/shim has begun to import", heavy)
		}
	}
}

// Every command pays for each package's initialiser. A regular expression is the usual cause of a costly one.
func TestOurPackagesDoLittleBeforeMain(t *testing.T) {
	const mostAllocations = 100
	r := rig.New(t)
	r.Env = append(r.Env, "GODEBUG=inittrace=1")
	initialiser := regexp.MustCompile(`init github.com/errand-run/errand/(\S+) @.* (\d+) allocs`)
	found := initialiser.FindAllStringSubmatch(r.Try("--version").Stderr, -1)
	if len(found) == 0 {
		t.Fatal("the trace names no initialiser")
	}
	for _, match := range found {
		allocations, _ := strconv.Atoi(match[2])
		if allocations > mostAllocations {
			t.Errorf("%s allocates %d times before main; put that work in a sync.OnceValue", match[1], allocations)
		}
	}
}

func TestAGatewayShedsTheStampOfTheTaskThatStartedIt(t *testing.T) {
	if runtime.GOOS != "linux" {
		need.Skip(t, "only Linux has stamps")
	}
	limitOf := func(limits string) string {
		_, rest, _ := strings.Cut(limits, "Max file locks")
		return strings.Fields(rest)[0]
	}
	outer, inner := rig.New(t), rig.New(t)
	said := outer.Run("run", "--wait", "--",
		"ERRAND_STATE_DIR="+inner.Root+" errand gateway start; cat /proc/self/limits")
	if limitOf(said) == "unlimited" {
		t.Error("the task has no stamp")
	}
	limits, err := os.ReadFile(fmt.Sprintf("/proc/%d/limits", inner.Gateway().PID))
	if err != nil || limitOf(string(limits)) != "unlimited" {
		t.Errorf("the gateway kept the stamp: %v\n%s", err, limits)
	}
}
