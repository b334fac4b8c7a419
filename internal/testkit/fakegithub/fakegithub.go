// Package fakegithub is as much of GitHub's GraphQL API as the real gh needs to list and open pull requests.
package fakegithub

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/errand-run/errand/internal/testkit/gitrepo"
	"github.com/errand-run/errand/internal/testkit/need"
)

// PullRequest is one that gh has opened.
type PullRequest struct {
	URL   string `json:"url"`
	Title string `json:"title"`
	Body  string `json:"body"`
	Head  string `json:"headRefName"`
	Base  string `json:"baseRefName"`
	Draft bool   `json:"draft"`
}

// GitHub hosts one repository.
type GitHub struct {
	// Remote is the bare repository that pushes go to.
	Remote *gitrepo.Repo
	// Env has the variables that send gh here.
	Env []string

	mu       sync.Mutex
	requests []PullRequest
	dropNext bool
}

// gh speaks plain HTTP to this one host name.
const address = "http://github.localhost/robin/project"

// Attach makes GitHub the origin of a repository, and adds Env to the repository's own. gh reaches it
// through a unix socket, and so cannot reach anything else.
func Attach(t testing.TB, repo *gitrepo.Repo) *GitHub {
	t.Helper()
	need.Program(t, "gh")
	dir, err := os.MkdirTemp("", "gh") // A socket's path must be short.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "socket")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	g := &GitHub{Remote: repo.At(filepath.Join(dir, "remote.git")), Env: []string{
		"GH_CONFIG_DIR=" + dir, "GH_HOST=github.localhost", "GH_TOKEN=not-a-real-token", "GH_TELEMETRY=false",
		"DO_NOT_TRACK=1", "GH_NO_UPDATE_NOTIFIER=1",
	}}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: g}}
	server.Start()
	t.Cleanup(server.Close)

	repo.At(dir).Write(gitrepo.Files{"config.yml": "version: \"1\"\nhttp_unix_socket: " + socket + "\n"})
	repo.Sh(fmt.Sprintf("git clone -q --bare --single-branch . %[1]s; git remote add origin %[2]s.git; "+
		"git config url.%[1]s.pushInsteadOf %[2]s.git", g.Remote.Dir, address))
	repo.Env = slices.Concat(repo.Env, g.Env)
	return g
}

// PullRequests returns those that were opened.
func (g *GitHub) PullRequests() []PullRequest {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.requests)
}

// DropNextAnswer has the next pull request opened, and its caller told that it failed.
func (g *GitHub) DropNextAnswer() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.dropNext = true
}

func (g *GitHub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var call struct {
		Query     string
		Variables struct {
			HeadBranch string
			Input      PullRequest
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&call); err != nil {
		http.NotFound(w, r)
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	switch {
	case strings.Contains(call.Query, "query RepositoryInfo"):
		fmt.Fprint(w, `{"data":{"repository":{"id":"R1","name":"project","owner":{"login":"robin"},`+
			`"viewerPermission":"ADMIN","defaultBranchRef":{"name":"main"}}}}`)
	case strings.Contains(call.Query, "query PullRequestList"):
		g.list(w, func(pr PullRequest) bool { return pr.Head == call.Variables.HeadBranch })
	case strings.Contains(call.Query, "query PullRequestForBranch"):
		g.list(w, func(PullRequest) bool { return false }) // So that gh's own guard cannot hide a second one.
	case strings.Contains(call.Query, "mutation PullRequestCreate"):
		g.create(w, call.Variables.Input)
	default:
		http.Error(w, `{"message":"the fake does not know this query"}`, http.StatusBadRequest)
	}
}

func (g *GitHub) list(w http.ResponseWriter, matches func(PullRequest) bool) {
	var nodes []string
	for _, pr := range g.requests {
		if matches(pr) {
			nodes = append(nodes, fmt.Sprintf(`{"url":%q}`, pr.URL))
		}
	}
	fmt.Fprintf(w, `{"data":{"repository":{"pullRequests":{"totalCount":%d,"nodes":[%s]}}}}`,
		len(nodes), strings.Join(nodes, ","))
}

func (g *GitHub) create(w http.ResponseWriter, pr PullRequest) {
	if _, err := g.Remote.Try("git rev-parse --verify refs/heads/" + pr.Head); err != nil {
		fmt.Fprint(w, `{"errors":[{"message":"Head sha can't be blank"}]}`)
		return
	}
	pr.URL = fmt.Sprintf("%s/pull/%d", address, len(g.requests)+1)
	g.requests = append(g.requests, pr)
	if g.dropNext {
		g.dropNext = false
		http.Error(w, `{"message":"Bad Gateway"}`, http.StatusBadGateway)
		return
	}
	fmt.Fprintf(w, `{"data":{"createPullRequest":{"pullRequest":{"id":"PR1","url":%q}}}}`, pr.URL)
}
