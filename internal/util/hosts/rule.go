// Package hosts decides which network hosts untrusted work may reach: the rules that people
// write, and the difference between the public internet and private addresses.
package hosts

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// Target is a host and a port that work wants to reach.
type Target struct {
	// Host is a name in lower case, or an address.
	Host string
	Port uint16
}

// ParseTarget reads "host:port".
func ParseTarget(text string) (Target, error) {
	host, portText, err := net.SplitHostPort(text)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	host = canonical(host)
	if err != nil || portErr != nil || port == 0 || !isHost(host) {
		return Target{}, fmt.Errorf("%.80q is not a host and a port", text)
	}
	return Target{Host: host, Port: uint16(port)}, nil
}

func (t Target) String() string { return net.JoinHostPort(t.Host, strconv.Itoa(int(t.Port))) }

// IsLoopback reports whether the host is this machine by its spelling alone.
func (t Target) IsLoopback() bool {
	address, err := netip.ParseAddr(t.Host)
	return err == nil && address.IsLoopback() || t.Host == "localhost" || strings.HasSuffix(t.Host, ".localhost")
}

// Rule is a host, one port of a host, all hosts below a domain, or a range of addresses.
type Rule struct {
	// Target has the port 0 for every port.
	Target
	// subdomains says that the rule is for the hosts below Host, and not for Host itself.
	subdomains bool
	addresses  netip.Prefix
}

// ParseRule reads "example.com", "example.com:8443", "*.example.com" or "10.1.0.0/16".
func ParseRule(text string) (Rule, error) {
	trimmed := strings.TrimSpace(text)
	if addresses, err := netip.ParsePrefix(trimmed); err == nil {
		return Rule{addresses: addresses}, nil
	}
	trimmed, subdomains := strings.CutPrefix(trimmed, "*.")
	target, err := ParseTarget(trimmed)
	if err != nil {
		target = Target{Host: canonical(strings.Trim(trimmed, "[]"))}
	}
	if !isHost(target.Host) {
		return Rule{}, fmt.Errorf(`%.80q is not a host; `+
			`write a name or an address with no http:// and no path, such as "localhost:3000"`, text)
	}
	return Rule{Target: target, subdomains: subdomains}, nil
}

// Covers reports whether the rule is for a target. That takes no look-up of its name.
func (r Rule) Covers(target Target) bool {
	if r.addresses.IsValid() {
		address, err := netip.ParseAddr(target.Host)
		return err == nil && r.addresses.Contains(address)
	}
	if r.Port != 0 && r.Port != target.Port {
		return false
	}
	if r.subdomains {
		return strings.HasSuffix(target.Host, "."+r.Host)
	}
	return target.Host == r.Host
}

// opensPrivate reports whether the rule lets a target be reached at an address that is not public.
// A whole domain does not, since others may be able to add names to it.
func (r Rule) opensPrivate(target Target, address netip.Addr) bool {
	return r.addresses.Contains(address) || !r.subdomains && r.Covers(target)
}

// canonical returns the one spelling of a name or an address.
func canonical(host string) string {
	host = strings.TrimRight(strings.ToLower(host), ".")
	if address, err := netip.ParseAddr(host); err == nil {
		return address.Unmap().WithZone("").String()
	}
	return host
}

func isHost(host string) bool {
	const maxName = 253
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	return host != "" && len(host) <= maxName && strings.Trim(host, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == ""
}

// OfURL returns the "host:port" of an http or https URL.
func OfURL(u *url.URL) string {
	switch {
	case u.Port() != "":
		return u.Host
	case u.Scheme == "https":
		return net.JoinHostPort(u.Hostname(), "443")
	}
	return net.JoinHostPort(u.Hostname(), "80")
}
