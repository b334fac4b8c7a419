package web

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/task"
)

const (
	linkLife   = 10 * time.Minute
	maxLinks   = 1000
	maxAddress = 300
)

// link is a sign-in link that has not been used. Links are kept in memory, so a restart only expires them early.
type link struct {
	host string
	// token is the id of the token that asked for the link. Revoking it signs the browser out.
	token string
	// address is the scheme and host that the link begins with.
	address string
	expires time.Time
}

type links struct {
	mu sync.Mutex
	// byHash is keyed by a hash so that a lookup's time says nothing of a code.
	byHash map[[sha256.Size]byte]link
}

func (ls *links) add(code string, l link) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	maps.DeleteFunc(ls.byHash, func(_ [sha256.Size]byte, l link) bool { return time.Now().After(l.expires) })
	if len(ls.byHash) >= maxLinks {
		return false
	}
	if ls.byHash == nil {
		ls.byHash = map[[sha256.Size]byte]link{}
	}
	ls.byHash[sha256.Sum256([]byte(code))] = l
	return true
}

// take uses a link up, or says why it does not work.
func (ls *links) take(code, host string) (l link, whyNot string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	hash := sha256.Sum256([]byte(code))
	l = ls.byHash[hash]
	switch {
	case time.Now().After(l.expires):
		return l, "That link has been used, or has expired."
	case l.host != host:
		return l, "That link was made for another address. Name this one with errand ui --url, " +
			"and have any proxy pass the Host header on."
	}
	delete(ls.byHash, hash)
	return l, ""
}

func (ls *links) dropAll() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	clear(ls.byHash)
}

// Link makes a link that signs one browser in.
func (u *UI) Link(ctx context.Context, in api.SignInRequest) (api.SignInLink, error) {
	if err := service.Authorize(ctx, service.SignIn); err != nil {
		return api.SignInLink{}, err
	}
	if service.InsideTask(ctx) {
		return api.SignInLink{}, &api.Error{
			Status: http.StatusForbidden, Code: api.CodeForbidden,
			Message: "refused: the Control UI answers permission requests, so a task cannot sign in to it; " +
				"run errand ui in your own shell",
		}
	}
	base, err := url.Parse(strings.TrimRight(cmp.Or(in.URL, u.Service.Gateway.URL), "/"))
	if err != nil || len(in.URL) > maxAddress || base.Scheme != "http" && base.Scheme != "https" ||
		base.Hostname() == "" ||
		*base != (url.URL{Scheme: base.Scheme, Host: base.Host}) {
		return api.SignInLink{}, invalid(
			"the address must be a scheme and a host with no path, such as https://desk.example.ts.net")
	}
	code := rand.Text()
	l := link{hostName(base.Host), service.TokenOf(ctx).ID, base.String(), time.Now().Add(linkLife)}
	if !u.links.add(code, l) {
		return api.SignInLink{}, refusal(http.StatusTooManyRequests,
			"too many sign-in links are unused; use one, or wait ten minutes")
	}
	return api.SignInLink{URL: base.String() + signInPath + "?code=" + code, ExpiresAt: task.TimeOf(l.expires)}, nil
}

// hostName leaves out the port, which a tunnel or a proxy may change, and gives this machine one name.
func hostName(host string) string {
	name := strings.ToLower((&url.URL{Host: host}).Hostname())
	if ip, err := netip.ParseAddr(name); err == nil && ip.IsLoopback() {
		return "localhost"
	}
	return name
}
