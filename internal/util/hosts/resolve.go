package hosts

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"
)

// ErrPrivate reports a host that is not on the public internet, and that no rule names.
var ErrPrivate = errors.New("it is on this machine or on a private network")

// Lookup finds the addresses of a name, as net.Resolver.LookupNetIP does.
type Lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)

// Resolve returns those of a target's addresses that are public or that a rule names. The caller
// must connect to one of these and not to the name, which could resolve to another address next time.
func Resolve(ctx context.Context, lookup Lookup, rules []Rule, target Target) ([]netip.AddrPort, error) {
	name := target.Host
	if _, err := netip.ParseAddr(name); err != nil && target.IsLoopback() {
		name = "localhost" // Not every resolver knows the names below it.
	}
	found, err := lookup(ctx, "ip", name)
	if err != nil {
		return nil, err
	}
	own, err := ownAddresses()
	if err != nil {
		return nil, err
	}
	var reachable []netip.AddrPort
	for _, address := range found {
		address = address.Unmap()
		named := slices.ContainsFunc(rules, func(rule Rule) bool { return rule.opensPrivate(target, address) })
		if named || isPublic(address, own) {
			reachable = append(reachable, netip.AddrPortFrom(address, target.Port))
		}
	}
	if len(reachable) == 0 {
		return nil, ErrPrivate
	}
	return reachable, nil
}

// Dial connects to the first of the addresses that answers in time.
func Dial(ctx context.Context, addresses []netip.AddrPort, timeout time.Duration) (conn net.Conn, err error) {
	dialer := net.Dialer{Timeout: timeout}
	for _, address := range addresses {
		conn, err = dialer.DialContext(ctx, "tcp", address.String())
		if err == nil {
			break
		}
	}
	return conn, err
}

// IsPrivate reports whether the host is not on the public internet by its spelling alone.
func (t Target) IsPrivate() bool {
	address, err := netip.ParseAddr(t.Host)
	return t.IsLoopback() || err == nil && !isPublic(address, nil)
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
