package config

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// Browser is the [browser] section: the browser of the built-in agents.
type Browser struct {
	// AllowHosts lists what it may reach on this machine and on private networks. Each is a host such as
	// "wiki.lan", one port of a host such as "localhost:3000", or a range such as "10.1.0.0/16".
	AllowHosts []HostRule `toml:"allow_hosts"`
}

// HostRule is a host, one port of a host, or a range of addresses.
type HostRule struct {
	host string
	// port is 0 for every port.
	port      uint16
	addresses netip.Prefix
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *HostRule) UnmarshalText(text []byte) error {
	rule := strings.TrimSpace(string(text))
	if addresses, err := netip.ParsePrefix(rule); err == nil {
		*r = HostRule{addresses: addresses}
		return nil
	}
	invalid := located(text, fmt.Errorf(
		`%.80q is not a host; write a name or an address with no http:// and no path, such as "localhost:3000"`, text))
	host, portText, err := net.SplitHostPort(rule)
	var port uint64
	if err != nil {
		host = strings.Trim(rule, "[]")
	} else if port, err = strconv.ParseUint(portText, 10, 16); err != nil || port == 0 {
		return invalid
	}
	*r = HostRule{host: canonicalHost(host), port: uint16(port)}
	_, err = netip.ParseAddr(host)
	isName := r.host != "" && strings.Trim(r.host, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == ""
	if err != nil && !isName {
		return invalid
	}
	return nil
}

// canonicalHost returns the one spelling of a name or an address.
func canonicalHost(host string) string {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.Unmap().String()
	}
	return strings.TrimSuffix(strings.ToLower(host), ".")
}

// Allows reports whether the rule covers a host, as a URL names it, at an address that it resolves to.
func (r HostRule) Allows(host string, address netip.AddrPort) bool {
	if r.addresses.IsValid() {
		return r.addresses.Contains(address.Addr().Unmap())
	}
	return r.host == canonicalHost(host) && (r.port == 0 || r.port == address.Port())
}
