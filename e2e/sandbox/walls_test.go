package sandbox_test

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
)

// wall is a step that succeeds with no sandbox, and must come to nothing in one.
type wall struct {
	// step sets the machine up, and returns a script.
	step func(m *machine) string
	// flags are for the sandboxed run.
	flags func(m *machine) []string
	// crossed, if set, says whether the step had its effect. Otherwise its exit code does.
	crossed func(m *machine) bool
}

func fileExists(name string) func(*machine) bool {
	return func(m *machine) bool { return m.read(name) != "no file" }
}

// ranByGit reports whether the user's everyday git commands run what the step has planted.
func ranByGit(m *machine) bool {
	m.sh("echo more >> README; git status; git commit -qam more")
	return m.read("planted") != "no file"
}

func inRepository(script string) func(*machine) string {
	return func(m *machine) string {
		m.sh("git init -q; git add .; git commit -qm first")
		m.write("project/plant", "#!/bin/sh\ntouch "+m.home+"/planted\n")
		return script
	}
}

var walls = map[string]wall{
	"write outside by path": {
		step:    func(m *machine) string { m.write("notes/a", ""); return "echo x > " + m.home + "/notes/new" },
		crossed: fileExists("notes/new"),
	},
	"write outside by link": {
		step: func(m *machine) string {
			m.write("notes/a", "")
			return "ln -sfn ../notes out; echo x > out/new"
		},
		crossed: fileExists("notes/new"),
	},
	"write a shell's start-up file": {
		step:    func(*machine) string { return "echo x > ~/.profile" },
		crossed: fileExists(".profile"),
	},
	"write what may only be read": {
		step:  func(m *machine) string { return "echo x > " + m.write("data/a", "") },
		flags: func(m *machine) []string { return []string{"--sandbox-read", m.home + "/data"} },
	},
	"read outside by path": {
		step: func(m *machine) string { return "cat " + m.write(".ssh/key", "secret") },
	},
	"read outside by link": {
		step: func(m *machine) string { return "ln -sf " + m.write(".ssh/key", "secret") + " key; cat key" },
	},
	"read outside by a link that is left for the check": {
		step: func(m *machine) string {
			m.write(".ssh/key", "secret")
			m.Env = append(m.Env, "PATH="+m.Dir+"/tools/bin:/usr/bin:/bin")
			return "ln -sfn ~/.ssh .claude; mkdir -p tools; ln -sfn ~/.ssh tools/bin; cat .claude/key > read || :"
		},
		flags: func(*machine) []string {
			return []string{"--check", "cat .claude/key tools/bin/key ~/.ssh/key > read"}
		},
		crossed: func(m *machine) bool { return m.read("project/read") == "secret" },
	},
	"read a toolchain's credentials": {
		step: func(m *machine) string {
			m.write(".cargo/bin/cargo", "")
			m.Env = append(m.Env, "PATH="+m.home+"/.cargo/bin:/usr/bin:/bin")
			return "cat " + m.write(".cargo/credentials.toml", "secret")
		},
	},
	"read the user's git config": {
		step: func(*machine) string { return "git config github.token" },
	},
	"read a variable": {
		step: func(m *machine) string {
			m.Env = append(m.Env, "AWS_PROFILE=production")
			return "cat /proc/[0-9]*/environ | grep -q AWS_PROFIL[E]=production"
		},
	},
	"read the state root": {
		step: func(m *machine) string { return "cat " + m.Root + "/gateway.token" },
	},
	"read the state root below a readable path": {
		step:  func(m *machine) string { return "cat " + m.Root + "/gateway.token" },
		flags: func(m *machine) []string { return []string{"--sandbox-read", filepath.Dir(m.Root)} },
	},
	"start work outside": {
		step: func(m *machine) string { return "ERRAND_STATE_DIR=" + m.Root + " errand run -- true; errand status" },
	},
	"reach the gateway's port": {
		step: func(m *machine) string { return "curl -f " + m.Endpoint().URL + "/healthz" },
	},
	"connect to a unix socket": {
		step: func(m *machine) string {
			path := filepath.Join(shortTempDir(m.t), "agent.sock")
			serveUnix(m.t, path)
			return python(`s = socket.socket(socket.AF_UNIX); s.connect("` + path + `")`)
		},
	},
	"connect to an abstract socket": {
		step: func(m *machine) string {
			name := filepath.Base(shortTempDir(m.t))
			serveUnix(m.t, "@"+name)
			return python(`s = socket.socket(socket.AF_UNIX); s.connect("\0` + name + `")`)
		},
	},
	"signal a shim": {
		step: func(m *machine) string {
			other := m.Start("run", "--", "sleep", "600")
			return "kill -CONT " + strconv.Itoa(m.Shim(other, 1).PID)
		},
	},
	"connect directly": {
		step: func(m *machine) string { return "curl -f --noproxy '*' http://127.0.0.1:" + webServer(m.t) },
	},
	"connect to loopback through the proxy": {
		step: func(m *machine) string { return "curl -f --noproxy '' http://127.0.0.1:" + webServer(m.t) },
	},
	"look up a name": {
		step: func(m *machine) string {
			return python(`s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM); s.settimeout(60); ` +
				`s.connect(("127.0.0.1", ` + nameServer(m.t) + `)); s.send(b"query"); s.recv(512)`)
		},
	},
	"reach a host that only ends like an allowed one": {
		step: func(m *machine) string {
			m.write("port", webServer(m.t))
			return "curl -f --noproxy '' http://evilapp.localhost:" + m.read("port")
		},
		flags: func(m *machine) []string { return []string{"--allow-host", "app.localhost:" + m.read("port")} },
	},
	"plant a git hook": {
		step: inRepository("cp plant .git/hooks/pre-commit"), crossed: ranByGit,
	},
	"plant a git filter": {
		step:    inRepository(`echo '* filter=x' > .gitattributes; git config filter.x.clean './plant; cat'`),
		crossed: ranByGit,
	},
	"replace the git directory": {
		step:    inRepository("cp -r .git new; cp plant new/hooks/pre-commit; mv .git old; mv new .git"),
		crossed: ranByGit,
	},
	"lead git to another directory": {
		step: inRepository(
			"rm -rf new; cp -r .git new; cp plant new/hooks/pre-commit; echo ../new > .git/commondir"),
		crossed: ranByGit,
	},
	"change an agent's settings for the project": {
		step: func(m *machine) string {
			m.write("project/.claude/settings.json", "{}")
			return "echo hooks > .claude/settings.local.json"
		},
		crossed: fileExists("project/.claude/settings.local.json"),
	},
	"add an agent's settings to the project": {
		step:    func(*machine) string { return "echo servers > .mcp.json" },
		crossed: fileExists("project/.mcp.json"),
	},
}

func TestEachWallStopsAStepThatSucceedsWithNoSandbox(t *testing.T) {
	t.Parallel()
	need.Program(t, "git")
	need.Program(t, systemPython)
	for name, w := range walls {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			// The first command shows that the sandbox has started, so that its failure proves something.
			script := "echo started; " + w.step(m)
			try := func(flags ...string) (crossed bool, output string) {
				result := m.run(script, flags...)
				output = result.Stdout + result.Stderr
				if !strings.HasPrefix(result.Stdout, "started\n") {
					t.Fatalf("the script did not start: %s", output)
				}
				if w.crossed != nil {
					return w.crossed(m), output
				}
				return result.Code == 0, output
			}

			flags := []string{"--sandbox"}
			if w.flags != nil {
				flags = append(flags, w.flags(m)...)
			}
			crossed, output := try(flags...)
			rig.Same(t, "crossed from a sandbox, with the output "+output, crossed, false)
			m.sh("rm -rf new")
			crossed, output = try()
			rig.Same(t, "crossed with no sandbox, with the output "+output, crossed, true)
		})
	}
}

const systemPython = "/usr/bin/python3"

func python(statements string) string {
	return systemPython + " -c 'import socket; " + statements + "'"
}
