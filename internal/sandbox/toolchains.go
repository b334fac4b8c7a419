package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/util/proc"
)

// toolchainParts are what a program in PREFIX/bin may need from PREFIX. The rest of PREFIX stays
// hidden: ~/.cargo has credentials, and ~/go the user's own code.
var toolchainParts = []string{
	"lib", "lib64", "libexec", "include", "share", "ssl", "conf", "tools", "pyvenv.cfg", "conda-meta",
}

// managedToolchains are where version managers keep toolchains that PATH does not name.
var managedToolchains = []string{".rustup", ".local/share/uv/python"}

// addToolchains makes the programs on the work's PATH runnable. What cannot be opened is left
// out, as a shell passes over it.
func (v *view) addToolchains(env []string) {
	for _, entry := range filepath.SplitList(proc.Getenv(env, "PATH")) {
		dir, ok := v.resolveTool(entry)
		if !ok || v.isVisible(dir) {
			continue
		}
		v.addProgramDir(dir)
		programs, _ := os.ReadDir(dir)
		for _, program := range programs {
			if program.Type() == os.ModeSymlink {
				v.addLinkedProgram(filepath.Join(dir, program.Name()))
			}
		}
	}
	for _, name := range managedToolchains {
		v.openTool(filepath.Join(v.home, name))
	}
	for _, name := range toolchainRootVariables {
		v.openTool(proc.Getenv(env, name))
	}
	for _, name := range certificateVariables {
		v.openTool(proc.Getenv(env, name))
	}

	goPath, _, _ := strings.Cut(cmp.Or(proc.Getenv(env, "GOPATH"), filepath.Join(v.home, "go")), ":")
	downloads := filepath.Join(cmp.Or(proc.Getenv(env, "GOMODCACHE"), goPath+"/pkg/mod"), "cache/download")
	resolved, ok := v.resolveTool(downloads)
	if ok {
		v.goModules = "/run/errand/go-modules"
		v.add(mount{kind: readable, path: v.goModules, source: resolved})
	}
}

// resolveTool returns the real path of something that the work may be given without its being asked for.
func (v *view) resolveTool(path string) (resolved string, ok bool) {
	if !filepath.IsAbs(path) {
		return "", false
	}
	resolved, err := v.resolve(path)
	return resolved, err == nil && !v.isUntrusted(resolved) && !within(v.home, resolved) && resolved != "/tmp"
}

func (v *view) openTool(path string) {
	resolved, ok := v.resolveTool(path)
	if ok && !v.isVisible(resolved) {
		v.add(mount{kind: readable, path: resolved, source: resolved})
	}
}

// addProgramDir opens a directory of programs, and what they need beside it.
func (v *view) addProgramDir(dir string) {
	prefix := filepath.Dir(dir)
	_, notGo := os.Stat(filepath.Join(prefix, "pkg/tool"))
	base := filepath.Base(dir)
	switch {
	case base == "shims", base == ".bin", base == "bin" && notGo == nil:
		// A version manager's root, a node_modules directory, or Go's root.
		v.openTool(prefix)
	case base != "bin" && base != "sbin", prefix == v.home:
	case prefix == filepath.Join(v.home, ".local"):
		v.openTool(filepath.Join(prefix, "lib")) // Its share directory has other programs' data.
	default:
		for _, part := range toolchainParts {
			v.openTool(filepath.Join(prefix, part))
		}
	}
	v.openTool(dir)
}

// addLinkedProgram opens the installation that a program's path leads to, such as npm's or pipx's.
func (v *view) addLinkedProgram(path string) {
	program, ok := v.resolveTool(path)
	if !ok || v.isVisible(program) {
		return
	}
	parts := strings.Split(program, "/")
	modules := slices.Index(parts, "node_modules")
	switch {
	case modules >= 0:
		v.openTool(strings.Join(parts[:modules+1], "/"))
	case filepath.Base(filepath.Dir(program)) == "bin":
		v.addProgramDir(filepath.Dir(program))
	default:
		v.openTool(program)
	}
}
