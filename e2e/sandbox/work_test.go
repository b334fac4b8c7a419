package sandbox_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

func TestWorkHasItsDirectoryItsOwnTmpAndWhatItWasGiven(t *testing.T) {
	m := newMachine(t)
	m.Config("[sandbox]\nread = ['~/data']")
	m.write("data/in", "input\n")
	m.write("out/.keep", "")
	m.Env = append(m.Env, "OTHER=hidden")
	output := m.confined(`cat ~/data/in; echo $GIVEN $OTHER; echo x > made; echo y > ~/out/made; echo z > /tmp/made`,
		"--sandbox-write", "../out", "--env", "GIVEN=given", "--check", "test -e /tmp/made && ! test -e ~/.ssh")
	rig.Same(t, "output", output, "input\ngiven\n")
	rig.Same(t, "files", m.read("project/made")+m.read("out/made"), "x\ny\n")
	rig.Same(t, "the next task's /tmp", m.confined("ls /tmp | grep -c made || :"), "0\n")
}

func TestWorkCommitsInPlaceAsTheUser(t *testing.T) {
	for name, setUp := range map[string]string{
		"in the checkout":      "",
		"in a subdirectory":    "mkdir sub",
		"in a linked worktree": "git worktree add -q sub",
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.sh("git init -q; git add .; git commit -qm first; " + setUp)
			if setUp != "" {
				m.Dir = filepath.Join(m.Dir, "sub")
			}
			m.confined("echo x > new; git add new; git commit -qm second")
			rig.Same(t, "the commit", m.sh("git log -1 --format='%an %s'; git status --short"), "Ada second\n")
		})
	}
}

func TestExitCodesAndSignalsAreTrue(t *testing.T) {
	m := newMachine(t)
	end := func(argv ...string) task.Task {
		return m.Wait(m.Start(append([]string{"run", "--sandbox", "--"}, argv...)...))
	}
	exited, killed := end("sh", "-c", "exit 137"), end("sh", "-c", "kill -KILL $$")
	rig.Same(t, "an exit", []string{exited.Error, exited.Signal}, []string{"exit 137", ""})
	rig.Same(t, "a signal", []string{killed.Error, killed.Signal}, []string{"killed by SIGKILL", "SIGKILL"})
	rig.Same(t, "a missing program", *end("no-such-program").ExitCode, 127)
	rig.Has(t, end("sh", "-c", "sleep 600 &").Note, "ended 1 process")
	rig.Same(t, "a clean end", end("true").Note, "")
}

func TestWorkGetsItsCallersLimits(t *testing.T) {
	m := newMachine(t)
	m.Endpoint()
	rig.Same(t, "limits", m.sh("ulimit -n 300; umask 027; errand run --wait --sandbox -- 'ulimit -n; umask'"),
		"300\n0027\n")
}

// sleepers returns the processes whose command line has a test's own number of seconds.
func sleepers(seconds string) (found []string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		line, _ := os.ReadFile(path)
		if string(line) == "sleep\x00"+seconds+"\x00" {
			found = append(found, path)
		}
	}
	return found
}

func TestCancelLetsWorkCleanUpAndThenEndsEverything(t *testing.T) {
	m := newMachine(t)
	// One process hides from the shim as a gateway would, and must end with the sandbox.
	id := m.Start("run", "--sandbox", "--", proc.EnvRole+"=gateway setsid sleep 6001 & "+
		"trap 'sleep 0.2; echo tidy > cleaned; exit' TERM; sleep 6001 & wait")
	rig.Eventually(t, "both sleep", func() bool { return len(sleepers("6001")) == 2 })
	m.Run("tasks", "cancel", id)
	rig.Same(t, "status", m.Wait(id).Status, task.Cancelled)
	rig.Same(t, "the clean-up", m.read("project/cleaned"), "tidy\n")
	rig.Same(t, "what is left", sleepers("6001"), nil)
}

func TestAKilledShimLeavesNoProcessAndNoPlantedSettings(t *testing.T) {
	m := newMachine(t)
	m.Config("[tasks]\nlost_after = '100ms'\nsweep_every = '100ms'")
	id := m.Start("run", "--sandbox", "--", "echo servers > .mcp.json; sleep 6002")
	rig.Eventually(t, "it sleeps", func() bool { return len(sleepers("6002")) == 1 })
	rig.Kill(t, m.Shim(id, 1))
	rig.Same(t, "status", m.Wait(id).Status, task.Lost)
	rig.Same(t, "what is left", sleepers("6002"), nil)
	rig.Eventually(t, "the settings are set aside", func() bool { return m.read("project/.mcp.json") == "no file" })
	rig.Same(t, "what was set aside", m.sh("cat .mcp.json.from-sandbox-*"), "servers\n")
}

func TestWorkAndItsNetworkGoOnWithNoGateway(t *testing.T) {
	m := newMachine(t)
	port := webServer(t)
	id := m.Start("run", "--allow-host", "localhost:"+port, "--",
		"touch started; until [ -e go ]; do sleep 0.05; done; curl -s localhost:"+port+" > got.tmp; mv got.tmp got")
	rig.Eventually(t, "it has started", func() bool { return m.read("project/started") != "no file" })
	m.KillGateway()
	m.write("project/go", "")
	rig.Eventually(t, "it has its answer", func() bool { return m.read("project/got") == "hello\n" })
	rig.Same(t, "status", m.Wait(id).Status, task.Succeeded)
	rig.Same(t, "hosts", m.hosts(id), []string{"reached localhost:" + port})
}

func TestARerunARetryAndAFollowUpKeepTheSandbox(t *testing.T) {
	m := newMachine(t)
	m.Env = append(m.Env, "FAKEAGENT_OFFERS=load")
	const record = "echo ${ERRAND_SANDBOX:-outside} >> where"
	id := m.Start("run", "--sandbox", "--retry", "1", "--", record+"; test -e again || ! touch again")
	m.Wait(id)
	m.Wait(m.Start("tasks", "rerun", id))

	spawn := []string{"spawn", "--acp", "fake", "--session", "s", "--env", "FAKEAGENT_OFFERS"}
	m.Wait(m.Start(append(spawn, "--sandbox", "remember plums\nsay ok")...))
	followUp := m.Wait(m.Start(append(spawn, "sh "+record+"\nrecall")...))
	rig.Same(t, "the follow-up's answer", followUp.Result(), "I remember plums")
	rig.Same(t, "where each ran", m.read("project/where"), "1\n1\n1\n1\n")
}

func TestTheConfigCanMakeItTheDefault(t *testing.T) {
	m := newMachine(t)
	m.Config("[sandbox]\ndefault = true")
	const where = "echo ${ERRAND_SANDBOX:-outside}"
	rig.Same(t, "by default", m.run(where).Stdout, "1\n")
	rig.Same(t, "turned off", m.run(where, "--sandbox=false").Stdout, "outside\n")
}

func TestWhatCannotBeConfinedIsRefusedAndNeverRuns(t *testing.T) {
	for want, flags := range map[string][]string{
		"would open the whole home directory": {"--sandbox", "--cwd", ".."},
		"would open errand's state root":      {"--sandbox-read", "../../root"},
		"does not exist":                      {"--sandbox-read", "missing"},
		"give a port":                         {"--allow-host", "localhost"},
		"is not a host":                       {"--allow-host", "https://example.com/"},
		"is no preset":                        {"--allow-host", "npn"},
		"the sandbox is turned off":           {"--sandbox=false", "--allow-host", "npm"},
	} {
		t.Run(want, func(t *testing.T) {
			m := newMachine(t)
			rig.Has(t, m.run("touch ~/ran", flags...).Stderr, want)
			rig.Same(t, "what it did", m.read("ran"), "no file")
		})
	}
}

func TestAMachineThatCannotConfineWorkRefusesItWithTheRemedy(t *testing.T) {
	m := newMachine(t)
	m.write("bin/.keep", "")
	m.Env = append(m.Env, "PATH="+m.home+"/bin")
	try := func() string { return m.Try("run", "--sandbox", "--wait", "--", "/bin/sh", "-c", ": > ran").Stderr }
	rig.Has(t, try(), "install the package bubblewrap")
	rig.Has(t, m.Try("doctor").Stdout, "install the package bubblewrap")

	// This is what bubblewrap says where user namespaces are turned off.
	m.write("bin/bwrap", "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1")
	rig.Has(t, try(), "No permissions to create new namespace", "user namespaces")
	rig.Same(t, "what it did", m.read("project/ran"), "no file")
}

func TestToolchainsWorkWithNoExtraFlags(t *testing.T) {
	t.Parallel()
	t.Run("go test, with a module that the user has", func(t *testing.T) {
		m := newMachine(t)
		need.Program(t, "go")
		const downloads = "go/pkg/mod/cache/download/example.com/dep/@v/"
		m.write(downloads+"v1.0.0.mod", "module example.com/dep\n")
		m.write(downloads+"v1.0.0.info", `{"Version":"v1.0.0"}`)
		m.write("dep/example.com/dep@v1.0.0/go.mod", "module example.com/dep\n")
		m.write("dep/example.com/dep@v1.0.0/dep.go", "package dep\n\nconst N = 1\n")
		m.write("project/go.mod", "module p\n\ngo 1.21\n\nrequire example.com/dep v1.0.0\n")
		m.write("project/p_test.go", "package p\n\nimport (\n\t\"testing\"\n\n\t\"example.com/dep\"\n)\n\n"+
			"func TestN(t *testing.T) { _ = dep.N }\n")
		m.sh("cd ~/dep; " + systemPython + ` -c 'import glob, sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as z: [z.write(f) for f in glob.glob("*/*/*")]' ~/` + downloads + "v1.0.0.zip")
		m.sh("GOFLAGS=-modcacherw GOPROXY=off GOSUMDB=off go mod tidy")
		// Its build cache starts empty, which can take longer than one command may.
		id := m.Start("run", "--sandbox", "--", "go", "test", "-vet=off", "-gcflags=all=-N -l -dwarf=false")
		for m.Try("tasks", "wait", id).Code < 0 {
			t.Log("still compiling")
		}
		rig.Has(t, m.Run("tasks", "logs", id), "PASS")
	})
	t.Run("npm test, with Node in the home directory", func(t *testing.T) {
		m := newMachine(t)
		node := os.Getenv("ERRAND_TEST_NODE")
		if node == "" {
			need.Skip(t, "set ERRAND_TEST_NODE to Node 24")
		}
		m.sh("ln -s " + filepath.Dir(filepath.Dir(node)) + " ~/.node")
		m.Env = append(m.Env, "PATH="+m.home+"/.node/bin:/usr/bin:/bin")
		m.write("project/package.json", `{"scripts": {"test": "node server.js"}}`)
		m.write("project/server.js", `
			const server = require("http").createServer((_, r) => r.end("my own server")).listen(0, async () => {
				console.log(await (await fetch("http://localhost:" + server.address().port)).text())
				process.exit()
			})`)
		rig.Has(t, m.confined("npm test"), "\nmy own server")
	})
	t.Run("a Python virtualenv", func(t *testing.T) {
		m := newMachine(t)
		need.Program(t, systemPython)
		m.sh(systemPython + " -m venv --without-pip ~/envs/outside")
		m.Env = append(m.Env, "PATH="+m.home+"/envs/outside/bin:/usr/bin:/bin")
		const prefix = " -c 'import sys; print(sys.prefix)'"
		output := m.confined("python" + prefix + "; python -m venv .venv; .venv/bin/python" + prefix +
			"; .venv/bin/pip -V")
		rig.Same(t, "prefixes", lines(output)[:2], []string{m.home + "/envs/outside", m.Dir + "/.venv"})
		rig.Same(t, "pip runs", strings.HasPrefix(lines(output)[2], "pip "), true)
	})
}
