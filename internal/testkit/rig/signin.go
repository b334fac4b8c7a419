package rig

import (
	"io"
	"net/http"
	"testing"
)

// Browser sends requests to the Control UI with a sign-in's key, as the pages' scripts do.
type Browser struct{ Key string }

// SignIn uses a link from errand ui.
func SignIn(t testing.TB, link string) Browser {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, link, nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("signing in gave %s: %s (%v)", response.Status, body, err)
	}
	return Decode[Browser](t, string(body))
}

// Client returns a client that sends the key.
func (b Browser) Client() *http.Client { return &http.Client{Transport: b} }

// RoundTrip sends a request with the key.
func (b Browser) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("X-Errand-Key", b.Key)
	return http.DefaultTransport.RoundTrip(r)
}
