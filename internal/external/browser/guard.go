package browser

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/errand-run/errand/internal/config"
)

// guard decides which addresses a page may reach.
type guard struct {
	allowed func() []config.HostRule
	lookup  func(ctx context.Context, network, host string) ([]netip.Addr, error)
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
	host, portText, err := net.SplitHostPort(hostPort)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err := errors.Join(err, portErr); err != nil {
		return nil, err
	}
	name := host
	if strings.HasSuffix(strings.TrimSuffix(host, "."), ".localhost") {
		name = "localhost" // Browsers take all such names for this machine, and not every resolver does.
	}
	found, err := g.lookup(ctx, "ip", name)
	if err != nil {
		return nil, err
	}
	own, err := ownAddresses()
	if err != nil {
		return nil, err
	}
	var reachable []netip.AddrPort
	for _, address := range found {
		target := netip.AddrPortFrom(address.Unmap(), uint16(port))
		listed := slices.ContainsFunc(g.allowed(), func(rule config.HostRule) bool { return rule.Allows(host, target) })
		if listed || isPublic(address, own) {
			reachable = append(reachable, target)
		}
	}
	if len(reachable) == 0 {
		return nil, &refusedError{hostPort}
	}
	return reachable, nil
}

// refusal returns why a URL may not be loaded, or nil if the guard has nothing against it.
func (g guard) refusal(ctx context.Context, address string) error {
	u, err := url.Parse(address)
	if err != nil || !onWeb(address) {
		return nil
	}
	_, err = g.resolve(ctx, hostPortOf(u))
	if _, refused := errors.AsType[*refusedError](err); refused {
		return err
	}
	return nil
}

func hostPortOf(u *url.URL) string {
	switch {
	case u.Port() != "":
		return u.Host
	case u.Scheme == "https":
		return net.JoinHostPort(u.Hostname(), "443")
	}
	return net.JoinHostPort(u.Hostname(), "80")
}

// ownAddresses returns this machine's. Even a public one reaches services that a firewall hides from outside.
func ownAddresses() ([]netip.Addr, error) {
	networks, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("list this machine's addresses: %w", err)
	}
	var own []netip.Addr
	for _, network := range networks {
		if prefix, err := netip.ParsePrefix(network.String()); err == nil {
			own = append(own, prefix.Addr().Unmap())
		}
	}
	return own, nil
}

var (
	// globalIPv6 holds every IPv6 address that is routed on the internet.
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	// nat64 addresses stand for the IPv4 address in their last four bytes.
	nat64 = netip.MustParsePrefix("64:ff9b::/96")

	// reserved are the ranges that are not public, besides those that netip knows.
	reserved = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),        // this network
		netip.MustParsePrefix("100.64.0.0/10"),    // carriers' NAT, Tailscale, and Alibaba's metadata service
		netip.MustParsePrefix("168.63.129.16/32"), // Azure's host agent
		netip.MustParsePrefix("192.0.0.0/24"),     // protocol assignments, and Oracle's metadata service
		netip.MustParsePrefix("198.18.0.0/15"),    // test networks
		netip.MustParsePrefix("240.0.0.0/4"),      // unassigned, and used inside some clouds
		netip.MustParsePrefix("2001::/32"),        // Teredo, which wraps any IPv4 address
		netip.MustParsePrefix("2002::/16"),        // 6to4, likewise
	}
)

// isPublic reports whether an address is on the public internet, and none of own.
func isPublic(address netip.Addr, own []netip.Addr) bool {
	address = address.Unmap().WithZone("")
	if nat64.Contains(address) {
		address = netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	}
	switch {
	case !address.IsGlobalUnicast(), address.IsPrivate(), slices.Contains(own, address):
		return false
	case address.Is6() && !globalIPv6.Contains(address):
		return false
	}
	return !slices.ContainsFunc(reserved, func(p netip.Prefix) bool { return p.Contains(address) })
}
