package browser

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/util/hosts"
)

// guard decides which addresses a page may reach.
type guard struct {
	allowed func() []config.HostRule
	lookup  hosts.Lookup
	// upstream returns the proxy that the machine uses for a request, or nil.
	upstream func(*http.Request) (*url.URL, error)
}

// refusedError reports a host that is not on the public internet.
type refusedError struct{ hostPort string }

func (e *refusedError) Error() string {
	return fmt.Sprintf("%s is on this machine or on a private network, where the browser does not go; "+
		"the owner can list it in allow_hosts under [browser] in errand.toml", e.hostPort)
}

// resolve returns the addresses of a host that may be reached. The caller must connect to one of
// these and not to the name, which could resolve to another address the next time.
func (g guard) resolve(ctx context.Context, hostPort string) ([]netip.AddrPort, error) {
	target, err := hosts.ParseTarget(hostPort)
	if err != nil {
		return nil, err
	}
	var rules []hosts.Rule
	for _, rule := range g.allowed() {
		rules = append(rules, rule.Rule)
	}
	reachable, err := hosts.Resolve(ctx, g.lookup, rules, target)
	if errors.Is(err, hosts.ErrPrivate) {
		return nil, &refusedError{hostPort}
	}
	return reachable, err
}

// refusal returns why a URL may not be loaded, or nil if the guard has nothing against it.
func (g guard) refusal(ctx context.Context, address string) error {
	u, err := url.Parse(address)
	if err != nil || !onWeb(address) {
		return nil
	}
	_, err = g.resolve(ctx, hosts.OfURL(u))
	if _, refused := errors.AsType[*refusedError](err); refused {
		return err
	}
	return nil
}
