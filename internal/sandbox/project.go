package sandbox

import (
	"os"
	"path/filepath"
	"strings"
)

// projectSettings are the files in a project from which errand or a coding agent takes commands
// to run without being asked, such as hooks and MCP servers.
var projectSettings = []string{
	".errand.toml", ".claude", ".mcp.json", ".codex", ".gemini", ".opencode", "opencode.json", "opencode.jsonc",
}

// gitSettings are the entries of a git directory that name commands for git to run, or that
// lead it to other settings.
var gitSettings = []string{"config", "config.worktree", "hooks", "commondir", "gitdir", "modules", "worktrees"}

// protectProject keeps the work from planting commands in a writable directory of the user's.
func (v *view) protectProject(dir string) {
	info, err := os.Stat(dir)
	if err != nil || !info.IsDir() {
		return
	}
	for _, name := range projectSettings {
		v.protect(filepath.Join(dir, name))
	}
	dotGit := filepath.Join(dir, ".git")
	info, err = os.Lstat(dotGit)
	switch {
	case err != nil:
		// Inside a repository, a new one here would take its place. Elsewhere it is the work's own.
		if findCheckout(dir) != "" {
			v.protect(dotGit)
		}
	case info.IsDir():
		v.addGitDir(dotGit, true)
	default:
		v.protect(dotGit)
	}
}

// protect makes a path read-only. A path that is missing or is a link cannot be mounted on, so it
// is watched instead, and Private.Restore undoes a change.
func (v *view) protect(path string) {
	info, err := os.Lstat(path)
	if err == nil && info.Mode()&os.ModeSymlink == 0 {
		v.add(mount{kind: protected, path: path, source: path})
		return
	}
	target, _ := os.Readlink(path)
	v.watched = append(v.watched, watchedPath{Path: path, Link: target})
}

// addGitDir opens a git directory. As a mount of its own it cannot be renamed and replaced.
func (v *view) addGitDir(dir string, mayCommit bool) {
	if !mayCommit {
		v.add(mount{kind: readable, path: dir, source: dir})
		return
	}
	v.add(mount{kind: writable, path: dir, source: dir})
	for _, name := range gitSettings {
		v.protect(filepath.Join(dir, name))
	}
}

// addRepository lets git work in the user's checkout that holds the work's directory.
func (v *view) addRepository(mayCommit bool) {
	top := findCheckout(v.dir)
	if top == "" || within(v.home, top) || top == "/tmp" {
		return // A repository of the whole home directory stays hidden.
	}
	if !v.isVisible(top) {
		v.add(mount{kind: readable, path: top, source: top})
	}
	for _, dir := range gitDirsOf(top) {
		v.addGitDir(dir, mayCommit)
	}
}

// findCheckout returns the nearest directory at or above dir that has a .git, or "".
func findCheckout(dir string) string {
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
	}
	return ""
}

// gitDirsOf returns the git directories of a checkout. Earlier work may have written its .git
// file, so the directory that this names must vouch for it.
func gitDirsOf(top string) []string {
	dotGit := filepath.Join(top, ".git")
	info, err := os.Lstat(dotGit)
	switch {
	case err != nil:
		return nil
	case info.IsDir():
		return []string{dotGit}
	}
	gitDir := readPathFile(dotGit, "gitdir: ")
	if gitDir == "" || within(gitDir, top) {
		return nil
	}
	isLinkedWorktree := readPathFile(filepath.Join(gitDir, "gitdir"), "") == dotGit
	if isLinkedWorktree {
		return []string{filepath.Dir(filepath.Dir(gitDir)), gitDir}
	}
	superproject := findCheckout(filepath.Dir(top))
	if superproject != "" && within(gitDir, filepath.Join(superproject, ".git/modules")) {
		return []string{gitDir}
	}
	return nil
}

// readPathFile returns the real path that one of git's small files names after a prefix, or "".
func readPathFile(file, prefix string) string {
	const maxSize = 8 << 10
	info, err := os.Lstat(file)
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxSize {
		return ""
	}
	content, _ := os.ReadFile(file)
	path, ok := strings.CutPrefix(strings.TrimSpace(string(content)), prefix)
	if !ok || path == "" {
		return ""
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(file), path)
	}
	return realPath(path)
}
