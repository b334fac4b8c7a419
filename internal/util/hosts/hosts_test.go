package hosts

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"testing"
)

func TestOnlyAddressesOfTheInternetArePublic(t *testing.T) {
	own := []netip.Addr{netip.MustParseAddr("203.0.113.7")}
	for want, addresses := range map[bool]string{
		true: "203.0.113.8 172.32.0.1 100.128.0.1 2001:db8::1 ::ffff:203.0.113.8 64:ff9b::cb00:7108",
		false: `203.0.113.7 127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254
			100.100.100.200 168.63.129.16 192.0.0.192 198.18.0.1 224.0.0.1 255.255.255.255
			:: ::1 fe80::1%eth0 fd00:ec2::254 fec0::1 ff02::1
			::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a9fe:a9fe 2002:a00:1::`,
	} {
		for address := range strings.FieldsSeq(addresses) {
			got := isPublic(netip.MustParseAddr(address), own)
			if got != want {
				t.Errorf("%s: public is %v", address, got)
			}
		}
	}
}

func mustRule(t *testing.T, text string) Rule {
	t.Helper()
	rule, err := ParseRule(text)
	if err != nil {
		t.Fatal(err)
	}
	return rule
}

func TestARuleCoversItsHostAndNoOther(t *testing.T) {
	target := Target{Host: "docs.wiki.lan", Port: 3000}
	for rule, want := range map[string]bool{
		" Docs.Wiki.LAN. ": true, //nolint:gocritic // The spaces are as a user may type them.

		"docs.wiki.lan:3000": true, "*.wiki.lan": true, "*.lan:3000": true,
		"docs.wiki.lan:3001": false, "wiki.lan": false, "s.wiki.lan": false, "*.ki.lan": false,
		"*.docs.wiki.lan": false, "10.2.0.0/16": false, "[::1]:3000": false, "::1": false,
	} {
		got := mustRule(t, rule).Covers(target)
		if got != want {
			t.Errorf("%q: got %v", rule, got)
		}
	}
}

func TestAPrivateAddressNeedsARuleForThatVeryHost(t *testing.T) {
	lookup := func(context.Context, string, string) ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr("10.1.2.3")}, nil
	}
	for rule, want := range map[string]error{
		"wiki.lan": nil, "10.1.0.0/16": nil, "*.lan": ErrPrivate, "wiki.lan:81": ErrPrivate, "10.2.0.0/16": ErrPrivate,
	} {
		_, err := Resolve(t.Context(), lookup, []Rule{mustRule(t, rule)}, Target{Host: "wiki.lan", Port: 80})
		if !errors.Is(err, want) {
			t.Errorf("%q: got %v", rule, err)
		}
	}
}

func FuzzParseRule(f *testing.F) {
	for _, seed := range []string{"example.com", "*.example.com:443", "[::1]:80", "10.0.0.0/8", "a b", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rule, err := ParseRule(text)
		if err == nil && rule.Covers(Target{Host: "\x00", Port: 80}) {
			t.Errorf("%q covers what is no host", text)
		}
	})
}

// A target has one spelling, or a rule could be passed by way of another.
func FuzzParseTarget(f *testing.F) {
	for _, seed := range []string{
		"Example.com.:443", "[::ffff:10.0.0.1]:80", "[fe80::1%eth0]:1", "a:0", "a\r\nb:80", "a..:1",
		"[::ffff:10.0.0.1.]:80",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		target, err := ParseTarget(text)
		if err != nil {
			return
		}
		again, err := ParseTarget(target.String())
		if again != target || strings.ContainsAny(target.String(), " \r\n/@%") {
			t.Fatalf("%q is %v, and that is %v: %v", text, target, again, err)
		}
		if !mustRule(t, text).Covers(target) {
			t.Errorf("the rule %q does not cover %v", text, target)
		}
	})
}
