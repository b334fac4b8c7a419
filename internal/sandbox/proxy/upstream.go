package proxy

import (
	"cmp"
	"errors"
	"net/url"
	"strings"

	"github.com/errand-run/errand/internal/util/hosts"
	"github.com/errand-run/errand/internal/util/proc"
)

// upstreamFor returns the proxy that the variables in env name for a request, or nil.
// Package httpproxy does the same, but its tables would slow the start of every shim.
func upstreamFor(env []string, r *request) (*url.URL, error) {
	get := func(name string) string {
		return cmp.Or(proc.Getenv(env, strings.ToUpper(name)), proc.Getenv(env, name))
	}
	address := strings.TrimSpace(get(r.url.Scheme + "_proxy"))
	if address == "" || r.target.IsLoopback() || isExempt(get("no_proxy"), r.target) {
		return nil, nil
	}
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	via, err := url.Parse(address)
	if err != nil || via.Scheme != "http" {
		// The setting is not quoted, as it may hold a password.
		return nil, errors.New("the machine's own proxy must be an http:// URL")
	}
	return via, nil
}

// isExempt reports whether NO_PROXY lists a target. A domain there stands for the hosts below it too.
func isExempt(noProxy string, target hosts.Target) bool {
	for entry := range strings.SplitSeq(noProxy, ",") {
		entry = strings.TrimSpace(entry)
		if entry == "*" {
			return true
		}
		domain := strings.TrimLeft(entry, "*.")
		for _, text := range []string{domain, "*." + domain} {
			if rule, err := hosts.ParseRule(text); err == nil && rule.Covers(target) {
				return true
			}
		}
	}
	return false
}
