package main

import "testing"

func TestAVersionIsRewrittenToSortInDpkg(t *testing.T) {
	for version, want := range map[string]string{
		"v1.2.0":                 "1.2.0",
		"v1.2.0-rc-1":            "1.2.0~rc.1",
		"v1.2.0-3-g6fba8d1":      "1.2.0+3.g6fba8d1",
		"v1.2.0-rc.1-3-g6fba8d1": "1.2.0~rc.1+3.g6fba8d1",
		"v1.2.0-3-gabc-dirty":    "1.2.0+3.gabc.dirty",
		"v1.2.0-dirty":           "1.2.0+dirty",
		"6fba8d1-dirty":          "0.0.0+6fba8d1.dirty",
		"1234567":                "0.0.0+1234567",
	} {
		got := debianVersion(version)
		if got != want {
			t.Errorf("%s became %s, want %s", version, got, want)
		}
	}
}
