package git

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// PullRequest asks for a commit to be merged into a branch on the forge.
type PullRequest struct {
	Commit string
	// Branch is the name that the commit is pushed under, and Target the branch to merge it into.
	Branch, Target string
	Title, Body    string
}

// Propose pushes the commit, and opens a draft pull request for its branch unless one is open. It
// returns the pull request's address, and may be repeated.
func (c Client) Propose(ctx context.Context, repo Repository, pr PullRequest) (string, error) {
	if !c.Has("gh") {
		return "", errors.New("a pull request needs the program gh; install it from https://cli.github.com")
	}
	store := c.Store(repo)
	config, err := store.Config(ctx)
	if err != nil {
		return "", err
	}
	remote, err := pushRemote(config, pr.Target)
	if err != nil {
		return "", err
	}
	// Asking first shows a missing login before anything is pushed.
	address, err := c.findPullRequest(ctx, repo, pr.Branch)
	if err != nil {
		return "", err
	}
	if err := c.push(ctx, repo, remote, pr); err != nil || address != "" {
		return address, err
	}
	head := pr.Branch
	owner := ownerOf(config.Get("remote." + remote + ".url"))
	if owner != "" && len(remotes(config)) > 1 {
		head = owner + ":" + head // The remote may be a fork of the repository that gh picks.
	}
	out, err := c.gh(ctx, repo, pr.Body, "pr", "create", "--draft", "--head="+head, "--base="+pr.Target,
		"--title="+pr.Title, "--body-file=-")
	return strings.TrimSpace(out), err
}

func (c Client) push(ctx context.Context, repo Repository, remote string, pr PullRequest) error {
	user := c.In(repo.Root)
	attributes, _ := user.Run(ctx, "cat-file", "blob", pr.Commit+":.gitattributes")
	if strings.Contains(attributes, "filter=lfs") && c.Has("git-lfs") {
		// git-lfs uploads from a hook, and hooks are off.
		if _, err := user.Run(ctx, "lfs", "push", remote, pr.Commit); err != nil {
			return err
		}
	}
	_, err := user.Run(ctx, "push", "--quiet", "--no-follow-tags", "--recurse-submodules=no", "--",
		remote, pr.Commit+":refs/heads/"+pr.Branch)
	return err
}

func (c Client) findPullRequest(ctx context.Context, repo Repository, branch string) (string, error) {
	out, err := c.gh(ctx, repo, "", "pr", "list", "--head="+branch, "--state=open", "--json=url")
	if err != nil {
		return "", err
	}
	var open []struct{ URL string }
	if err := json.Unmarshal([]byte(out), &open); err != nil {
		return "", fmt.Errorf("read the answer of gh pr list: %w", err)
	}
	if len(open) == 0 {
		return "", nil
	}
	return open[0].URL, nil
}

func (c Client) gh(ctx context.Context, repo Repository, input string, args ...string) (string, error) {
	var out bytes.Buffer
	quiet := c.In(repo.Root).WithEnv("GH_PROMPT_DISABLED=1", "GH_NO_UPDATE_NOTIFIER=1", "GH_FORCE_TTY=",
		"CLICOLOR_FORCE=0", "NO_COLOR=1")
	_, err := quiet.execute(ctx, "gh", args, strings.NewReader(input), &out)
	return out.String(), err
}

// pushRemote returns the remote that git would push the branch to.
func pushRemote(config Config, branch string) (string, error) {
	known := remotes(config)
	remote := cmp.Or(config.Get("branch."+branch+".pushremote"), config.Get("remote.pushdefault"),
		config.Get("branch."+branch+".remote"), "origin")
	switch {
	case slices.Contains(known, remote):
		return remote, nil
	case len(known) == 1:
		return known[0], nil
	case len(known) == 0:
		return "", errors.New("the repository has no remote to push to; add one with git remote add")
	}
	return "", fmt.Errorf("the repository has the remotes %s; choose one with git config remote.pushDefault",
		Names(known))
}

func remotes(config Config) []string {
	var names []string
	for _, setting := range config {
		name, isRemote := strings.CutPrefix(setting.Key, "remote.")
		name, isURL := strings.CutSuffix(name, ".url")
		if isRemote && isURL && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// ownerOf returns the OWNER of an address that ends in OWNER/REPOSITORY.
func ownerOf(address string) string {
	parts := strings.FieldsFunc(address, func(r rune) bool { return r == '/' || r == ':' })
	if len(parts) < 3 {
		return ""
	}
	return parts[len(parts)-2]
}
