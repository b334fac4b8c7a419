package dist_test

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
)

// awkward gives an installation paths that a service's file must quote.
func awkward(t *testing.T) (r *rig.Rig, root string) {
	r = rig.New(t)
	link := filepath.Join(r.Dir, "100% $HOME & <bin>", "errand")
	must(t, os.Mkdir(filepath.Dir(link), 0o700))
	must(t, os.Symlink(r.Binary, link))
	root = filepath.Join(r.Dir, `my "state" %h \ & $x`)
	r.Binary, r.Env = link, append(r.Env, "ERRAND_STATE_DIR="+root, "SOME_API_KEY=sk-not-for-the-unit")
	return r, root
}

func TestSystemdReadsTheUnitAsItWasMeant(t *testing.T) {
	t.Parallel()
	r, root := awkward(t)
	path := filepath.Join(r.Dir, ".config/systemd/user/errand.service")
	wantIn(t, r.Run("gateway", "install", "--for", "systemd"), path, "systemctl --user enable --now errand.service")
	if strings.Contains(read(t, path), "sk-not") {
		t.Error("the unit holds a secret")
	}

	// This only parses the file, and checks that its program exists.
	verify := tool(t, "", "systemd-analyze", "--user", "--man=no", "verify", path)
	verify.Env = []string{"HOME=" + r.Dir, "XDG_RUNTIME_DIR=" + t.TempDir(), "SYSTEMD_LOG_LEVEL=debug"}
	wantIn(t, output(t, verify), "KillMode: process\n", "OOMPolicy: continue\n",
		"Environment: ERRAND_STATE_DIR="+root+"\n", " gateway run --replace\n")
}

func TestTheLaunchdAgentIsXMLWithThePathsIntact(t *testing.T) {
	t.Parallel()
	r, root := awkward(t)
	wantIn(t, r.Run("gateway", "install", "--for", "launchd"), "launchctl bootstrap gui/")
	text := read(t, r.Dir, "Library/LaunchAgents/errand.plist")
	var plist struct {
		Arguments []string `xml:"dict>array>string"`
		Env       []string `xml:"dict>dict>string"`
	}
	must(t, xml.Unmarshal([]byte(text), &plist))
	if !slices.Equal(plist.Arguments, []string{r.Binary, "gateway", "run", "--replace"}) ||
		!slices.Contains(plist.Env, root) {
		t.Errorf("the agent reads as %q", plist)
	}
	wantIn(t, text, "<key>AbandonProcessGroup</key>\n\t<true/>",
		"<key>ProcessType</key>\n\t<string>Interactive</string>")
}

func TestInstallReplacesNoOtherServiceUnasked(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	install := func(args ...string) rig.Result {
		return r.Try(append([]string{"gateway", "install", "--for", "systemd"}, args...)...)
	}
	unit := func(name string) string { return read(t, r.Dir, ".config/systemd/user", name+".service") }
	install()
	wantIn(t, install().Stdout, "Wrote")
	r.Env = append(r.Env, "ERRAND_STATE_DIR="+r.Root+"2")
	wantIn(t, install().Stderr, "--force", "--name")
	wantIn(t, install("--print").Stdout, r.Root+`2"`)
	install("--name", "second")
	wantIn(t, unit("errand"), r.Root+`"`)
	wantIn(t, unit("second"), r.Root+`2"`)
	install("--force")
	wantIn(t, unit("errand"), r.Root+`2"`)

	wantIn(t, install("--name", "../up").Stderr, "cannot name a service")
	r.Env = append(r.Env, "ERRAND_STATE_DIR="+r.Root+"\nUser=root")
	wantIn(t, install("--print").Stderr, "control characters")
}

func TestTheServiceTakesOverAndSparesRunningWork(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	id := r.Start("run", "--", "until [ -e go ]; do sleep 0.05; done; echo spared")
	r.Shim(id, 1)

	service := r.Command("gateway", "run", "--replace")
	service.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	must(t, service.Start())
	rig.Eventually(t, "the service is the gateway", func() bool { return r.Gateway().PID == service.Process.Pid })
	must(t, syscall.Kill(-service.Process.Pid, syscall.SIGTERM))
	must(t, service.Wait()) // Any other exit would have its manager start it again.

	must(t, os.WriteFile(filepath.Join(r.Dir, "go"), nil, 0o600))
	done := r.Wait(id)
	if done.Result() != "spared" {
		t.Errorf("the task ended as %+v", done)
	}
}

func TestARestartLeavesTheGatewayAService(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	// The loop does what Restart=on-failure does.
	manager := r.Command()
	manager.Path, manager.Args = "/bin/sh", []string{"sh", "-c", "until errand gateway run --replace; do :; done"}
	must(t, manager.Start())
	rig.Eventually(t, "the service is ready", func() bool { return r.Gateway().Running })
	first := r.Gateway().PID

	wantIn(t, r.Run("gateway", "restart"), "The gateway is running")
	second := r.Gateway().PID
	r.KillGateway()
	rig.Eventually(t, "the manager has started a third", func() bool { return r.Gateway().Running })
	if first == second {
		t.Error("the gateway was not restarted")
	}
	r.Run("gateway", "stop")
	must(t, manager.Wait())
}
