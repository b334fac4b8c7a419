package web

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/service/tokens"
)

func TestLinksAndCookiesExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := Options{
			Service: &service.Service{Gateway: api.Gateway{URL: "http://127.0.0.1:7717"}},
			Token:   "one",
			Refresh: func() {},
		}
		u := New(options)
		get := func(u *UI, address string, cookies ...*http.Cookie) *httptest.ResponseRecorder {
			r, w := httptest.NewRequestWithContext(t.Context(), http.MethodGet, address, nil), httptest.NewRecorder()
			for _, c := range cookies {
				r.AddCookie(c)
			}
			u.ServeHTTP(w, r)
			return w
		}
		link := func() string {
			ctx, done, _ := u.Service.AuthenticateID(t.Context(), service.OwnTokenID)
			defer done()
			l, err := u.Link(ctx, api.SignInRequest{})
			if err != nil {
				t.Fatal(err)
			}
			return l.URL
		}
		want := func(what string, w *httptest.ResponseRecorder, status int) {
			t.Helper()
			if w.Code != status {
				t.Errorf("%s: %d, not %d", what, w.Code, status)
			}
		}

		used, late := link(), link()
		time.Sleep(linkLife - time.Second)
		cookie, err := http.ParseSetCookie(get(u, used).Header().Get("Set-Cookie"))
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(2 * time.Second)
		want("a late link", get(u, late), http.StatusUnauthorized)

		home := "http://localhost:7717" + asset("app.js")
		want("after a restart", get(New(options), home, cookie), http.StatusOK)
		options.Token = "two"
		want("under a new token", get(New(options), home, cookie), http.StatusUnauthorized)
		time.Sleep(cookieLife)
		want("an old cookie", get(u, home, cookie), http.StatusUnauthorized)
	})
}

// browser keeps cookies as a real one does. It has signed in by a named token's link.
type browser struct {
	*httptest.Server
	t       *testing.T
	service *service.Service
	tokenID string
	link    string
}

func signedIn(t *testing.T) browser {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	l, err := ledger.Open(t.Context(), filepath.Join(t.TempDir(), "errand.sqlite"), ledger.Options{})
	check(err)
	t.Cleanup(func() { _ = l.Close() })
	token, err := tokens.Add(t.Context(), l, api.Token{ID: "phone", Scopes: []api.Scope{api.ScopeAdmin}}, "hash")
	check(err)
	u := New(Options{Service: &service.Service{Ledger: l, Config: config.Default}, Token: "one", Refresh: func() {}})
	b := browser{Server: httptest.NewServer(u), t: t, service: u.Service, tokenID: token.ID}
	t.Cleanup(b.Close)
	b.Client().Jar, err = cookiejar.New(nil)
	check(err)

	ctx, done, err := u.Service.AuthenticateID(t.Context(), token.ID)
	check(err)
	defer done()
	link, err := u.Link(ctx, api.SignInRequest{URL: b.URL})
	check(err)
	b.link = link.URL
	b.gets(b.link, http.StatusOK, "No tasks yet")
	return b
}

func (b browser) gets(address string, status int, text string) {
	b.t.Helper()
	r, _ := http.NewRequestWithContext(b.t.Context(), http.MethodGet, address, nil)
	r.Header.Set("Accept", "text/html")
	response, err := b.Client().Do(r)
	if err != nil {
		b.t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	if response.StatusCode != status || !strings.Contains(string(body), text) {
		b.t.Errorf("%s gave %d, not %d with %q", address, response.StatusCode, status, text)
	}
}

func TestTheGatewaysAddressLeadsToTheTasks(t *testing.T) {
	b := signedIn(t)
	b.gets(b.URL+"/", http.StatusOK, "No tasks yet")
	b.Client().Jar = nil
	b.gets(b.URL+"/", http.StatusUnauthorized, "Sign in")
}

func TestAUsedLinkIsExplainedToABrowserWhoseTokenWasRevoked(t *testing.T) {
	b := signedIn(t)
	b.gets(b.link, http.StatusOK, "No tasks yet")
	if _, err := b.service.RevokeToken(t.Context(), b.tokenID); err != nil {
		t.Fatal(err)
	}
	b.gets(b.link, http.StatusUnauthorized, "That link has been used")
}

func TestALedgerThatCannotBeReadSignsNobodyOut(t *testing.T) {
	b := signedIn(t)
	_ = b.service.Ledger.Close()
	b.gets(b.URL+tasksPath, http.StatusInternalServerError, "")
}
