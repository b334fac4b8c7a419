package dist_test

import (
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
)

// runsATask uses a binary in a home of its own, with no Go and no other errand on the PATH.
func runsATask(t *testing.T, binary string) *rig.Rig {
	t.Helper()
	r := rig.New(t)
	r.Binary, r.Env = binary, append(r.Env, "PATH=/usr/bin:/bin")
	done := r.Wait(r.Start("run", "--", "echo", "installed"))
	if done.Status != "succeeded" || done.Result() != "installed" {
		t.Errorf("the task ended as %+v", done)
	}
	return r
}

func TestAReleaseInstallsAndRuns(t *testing.T) {
	t.Parallel()
	out := filepath.Join(t.TempDir(), "the release")
	output(t, tool(t, checkout, "make", "dist", "DIST="+out, "VERSION=v1.2.0-rc.1",
		"TARGETS="+runtime.GOOS+"/"+runtime.GOARCH, "GO_BUILD=go build"))
	name := "errand_1.2.0-rc.1_" + runtime.GOOS + "_" + runtime.GOARCH
	sums := output(t, tool(t, out, "sha256sum", "--check", "SHA256SUMS"))

	t.Run("archive", func(t *testing.T) {
		wantIn(t, sums, name+".tar.gz: OK")
		prefix := t.TempDir()
		output(t, tool(t, out, "tar", "-xzf", name+".tar.gz", "-C", prefix, "--strip-components=1"))
		r := runsATask(t, filepath.Join(prefix, "bin/errand"))
		wantIn(t, r.Run("version"), "errand v1.2.0-rc.1 (go")
		v := rig.Decode[map[string]string](t, r.Run("version", "--json"))
		if v["version"] != "v1.2.0-rc.1" || v["arch"] != runtime.GOARCH {
			t.Errorf("version --json is %v", v)
		}
		wantIn(t, read(t, prefix, "share/doc/errand/copyright"), "modernc.org/sqlite", "Apache License")
		wantIn(t, read(t, prefix, "share/zsh/site-functions/_errand"), "#compdef errand")
		wantIn(t, output(t,
			tool(t, prefix, "bash", "-c", ". share/bash-completion/completions/errand && complete -p errand")),
			"__start_errand")

		pages, _ := filepath.Glob(prefix + "/share/man/man1/*.1")
		warnings := output(t, tool(t, "", "groff", append([]string{"-man", "-Tutf8", "-ww", "-z"}, pages...)...))
		if warnings != "" {
			t.Errorf("groff objects to the manual:\n%s", warnings)
		}
		page := output(t,
			tool(t, prefix, "groff", "-man", "-Tascii", "-P-cbou", "share/man/man1/errand-run.1",
				"share/man/man1/errand.1"))
		wantIn(t, page, "errand run [flags] -- CMD...", "--webhook URL", `errand spawn --acp codex --check "make test"`,
			"errand-tasks(1)")
	})

	t.Run("deb", func(t *testing.T) {
		if runtime.GOOS != "linux" {
			need.Skip(t, "only Linux has a .deb")
		}
		deb, root := "errand_1.2.0~rc.1_"+runtime.GOARCH+".deb", t.TempDir()
		wantIn(t, sums, deb+": OK")
		output(t, tool(t, out, "dpkg", "--root", root, "--log", os.DevNull, "--force-not-root,bad-path", "--install",
			deb))
		changed := output(t, tool(t, root, "md5sum", "--check", "--quiet", "var/lib/dpkg/info/errand.md5sums"))
		if changed != "" {
			t.Error(changed)
		}
		wantIn(t, output(t, tool(t, "", "dpkg", "--root", root, "--listfiles", "errand")),
			"/usr/share/man/man1/errand-tasks-show.1.gz", "/usr/share/zsh/vendor-completions/_errand",
			"/usr/share/fish/vendor_completions.d/errand.fish")
		r := runsATask(t, filepath.Join(root, "usr/bin/errand"))

		// With cgo on, this test has traded a static binary for a warm cache.
		if output(t, tool(t, "", "go", "env", "CGO_ENABLED")) == "0\n" {
			binary, err := elf.Open(r.Binary)
			must(t, err)
			if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
				t.Error("the binary is not static")
			}
			must(t, binary.Close())
		}
	})
}

const consumer = `package main

import (
	"context"
	"fmt"
	"os"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

func main() {
	c, ctx := client.New(os.Args[1], os.Args[2]), context.Background()
	request := task.Request{Command: []task.OSString{"echo", "from outside"}, Dir: "/"}
	t, err := c.Submit(ctx, api.Submit{Request: request})
	if err == nil {
		t, err = c.Wait(ctx, string(t.ID))
	}
	fmt.Println(t.Status, t.Result(), err)
}
`

func TestAFreshCloneInstallsAndServesAnotherModule(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	git := func(in string, args ...string) {
		cmd := tool(t, in, "git",
			append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
		// A hook's variables would point git at the real repository.
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
		output(t, cmd)
	}
	// The origin holds the files as they are now, committed or not, less the ignored ones.
	origin, clone := filepath.Join(dir, "origin.git"), filepath.Join(dir, "clone")
	git(dir, "init", "--bare", origin)
	git(checkout, "--git-dir", origin, "--work-tree", ".", "add", "--all")
	git(checkout, "--git-dir", origin, "--work-tree", ".", "commit", "--message", "All")
	git(dir, "clone", "file://"+origin, clone)

	type module struct{ Replace, Exclude []struct{} }
	m := rig.Decode[module](t, output(t, tool(t, clone, "go", "mod", "edit", "-json")))
	if len(m.Replace)+len(m.Exclude) > 0 {
		t.Error("go.mod has a replace or an exclude, with which go install refuses a published version")
	}
	install := tool(t, clone, "go", "install", "-ldflags=-s", "./cmd/errand")
	install.Env = append(install.Env, "GOBIN="+filepath.Join(dir, "bin"))
	output(t, install)
	r := runsATask(t, filepath.Join(dir, "bin/errand"))

	other := t.TempDir()
	for name, text := range map[string]string{
		"main.go": consumer,
		"go.mod": "module example.com/other\ngo 1.26.0\nrequire github.com/errand-run/errand v0.0.0\n" +
			"replace github.com/errand-run/errand => " + clone + "\n",
		"go.sum": read(t, clone, "go.sum"),
	} {
		must(t, os.WriteFile(filepath.Join(other, name), []byte(text), 0o600))
	}
	endpoint := r.Endpoint()
	run := tool(t, other, "go", "run", "-mod=mod", ".", endpoint.URL, endpoint.Token)
	run.Env = append(run.Env, "GOPROXY=off") // All that the client needs was fetched to build errand.
	wantIn(t, output(t, run), "succeeded from outside <nil>")
	imports := output(t, tool(t, other, "go", "list", "-deps", "."))
	if strings.Contains(imports, "sqlite") {
		t.Errorf("the client brings the database with it:\n%s", imports)
	}
}
