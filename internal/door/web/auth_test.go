package web

import (
	"encoding/json"
	"fmt"
	"html"
	"net/http"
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
	"github.com/errand-run/errand/internal/sqldb"
)

const gatewayURL = "http://127.0.0.1:7717"

// site is the UI over an empty ledger.
type site struct {
	*UI
	t *testing.T
}

func newSite(t *testing.T) site {
	l, err := ledger.Open(t.Context(), filepath.Join(t.TempDir(), "errand.sqlite"), ledger.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	s := &service.Service{Ledger: l, Config: config.Default, Gateway: api.Gateway{URL: gatewayURL}}
	return site{New(Options{Service: s, Token: "one", Refresh: func() {}}), t}
}

func (s site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s site) send(method, address, key string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequestWithContext(s.t.Context(), method, address, nil), httptest.NewRecorder()
	r.Header.Set(keyHeader, key)
	s.ServeHTTP(w, r)
	return w
}

func (s site) want(what string, w *httptest.ResponseRecorder, status int, text string) {
	s.t.Helper()
	if w.Code != status || !strings.Contains(w.Body.String(), text) {
		s.t.Errorf("%s: %d %.200q, not %d with %q", what, w.Code, w.Body, status, text)
	}
}

func (s site) opens(what, key string) {
	s.t.Helper()
	s.want(what, s.send(http.MethodGet, gatewayURL+tasksPath, key), http.StatusOK, "No tasks yet")
}

func (s site) refuses(what, key string) {
	s.t.Helper()
	s.want(what, s.send(http.MethodGet, gatewayURL+tasksPath, key), http.StatusUnauthorized, "not signed in")
}

func (s site) link(tokenID string) string {
	s.t.Helper()
	ctx, done, err := s.Service.AuthenticateID(s.t.Context(), tokenID)
	s.check(err)
	defer done()
	l, err := s.Link(ctx, api.SignInRequest{})
	s.check(err)
	return l.URL
}

// use returns the key that a link gives to a browser which has some key, or none.
func (s site) use(link, key string) string {
	s.t.Helper()
	var answer struct{ Key string }
	s.check(json.Unmarshal(s.send(http.MethodPost, link, key).Body.Bytes(), &answer))
	return answer.Key
}

func (s site) newKey() string { return s.use(s.link(service.OwnTokenID), "") }

func (s site) addToken(id string) {
	s.t.Helper()
	_, err := tokens.Add(s.t.Context(), s.Service.Ledger, api.Token{ID: id, Scopes: []api.Scope{api.ScopeAdmin}}, id)
	s.check(err)
}

func (s site) storedIDs() []string {
	s.t.Helper()
	ids, err := sqldb.All(s.t.Context(), s.Service.Ledger, sqldb.OneText[string], `SELECT sign_in_id FROM sign_ins`)
	s.check(err)
	return ids
}

func TestLinksAndSignInsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		used, late := s.link(service.OwnTokenID), s.link(service.OwnTokenID)
		time.Sleep(linkLife - time.Second)
		key := s.use(used, "")
		time.Sleep(2 * time.Second)
		s.want("a late link", s.send(http.MethodPost, late, ""), http.StatusUnauthorized, "expired")

		options := s.Options
		site{New(options), t}.opens("after a restart", key)
		options.Token = "two"
		site{New(options), t}.refuses("under a new token", key)
		s.refuses("what the ledger has", s.storedIDs()[0])

		renewed := s.newKey()
		time.Sleep(signInLife / 2)
		if s.use(s.link(service.OwnTokenID), renewed) != renewed {
			t.Error("a second link has changed the browser's key")
		}
		time.Sleep(signInLife / 2)
		s.refuses("an old key", key)
		s.opens("a key that was renewed", renewed)
		if s.use(s.link(service.OwnTokenID), key) == key {
			t.Error("a link has brought an old key back")
		}
		if len(s.storedIDs()) != 2 {
			t.Errorf("the ledger has %v, not only the renewed sign-in and the new one", s.storedIDs())
		}
	})
}

func TestSigningOutEndsOneSignInOrAll(t *testing.T) {
	s := newSite(t)
	first, second, third := s.newKey(), s.newKey(), s.newKey()
	s.want("signing out", s.send(http.MethodPost, gatewayURL+"/ui/signout", first), http.StatusOK, "Signed out")
	s.refuses("the browser that signed out", first)
	site{New(s.Options), t}.refuses("the same after a restart", first)
	s.opens("another browser", second)

	unused := s.link(service.OwnTokenID)
	s.want("signing all out", s.send(http.MethodPost, gatewayURL+"/ui/signout/everywhere", second), http.StatusOK, "")
	s.refuses("the browser that signed all out", second)
	s.refuses("another browser", third)
	s.want("a link from before", s.send(http.MethodPost, unused, ""), http.StatusUnauthorized, "expired")
}

func TestARevokedTokenEndsItsSignInsAndItsLinks(t *testing.T) {
	s := newSite(t)
	s.addToken("phone")
	used, unused := s.link("phone"), s.link("phone")
	key := s.use(used, "")
	s.want("a used link, once signed in", s.send(http.MethodPost, used, key), http.StatusOK, key)
	_, err := s.Service.RevokeToken(t.Context(), "phone")
	s.check(err)
	s.refuses("its key", key)
	s.want("its used link", s.send(http.MethodPost, used, key), http.StatusUnauthorized, "has been used")
	s.want("its other link", s.send(http.MethodPost, unused, key), http.StatusUnauthorized, "revoked")
}

func TestTheGatewaysAddressLeadsToTheTasks(t *testing.T) {
	s := newSite(t)
	for _, path := range []string{"/", "/ui", "/ui/"} {
		s.want(path, s.send(http.MethodGet, gatewayURL+path, ""), http.StatusSeeOther, tasksPath)
	}
}

func TestALedgerThatCannotBeReadSignsNobodyOut(t *testing.T) {
	s := newSite(t)
	key := s.newKey()
	_ = s.Service.Ledger.Close()
	s.want("a page", s.send(http.MethodGet, gatewayURL+tasksPath, key), http.StatusInternalServerError, "")
}

func TestOnlyTheAddressesOfFilesGetGrants(t *testing.T) {
	ctx := granter{ui: newSite(t).UI, cookie: "cookie"}.attachTo(t.Context())
	const file = "/ui/tasks/a/files/caf%C3%A9.png"
	for markup, grants := range map[string]int{
		`<img src="` + file + `"><a href="/ui/tasks/a/log?transcript" download>`: 2,
		`<a href="/ui/tasks/a"><a href="/ui/tasks?q=a&amp;status=lost">`:         0,
		`<img src="/ui/icons/icon.svg"><script src="` + asset("app.js") + `">`:   0,
		`<a href="https://example.com` + file + `"><p data-src="` + file + `">`:  0,
		html.EscapeString(`<img src="`+file+`">`) + `<a href="/ui/%zz">="/ui/a`:  0,
	} {
		got := addGrants(ctx, markup)
		if strings.Count(got, "grant=") != grants || grants == 0 && got != markup {
			t.Errorf("%s became %s", markup, got)
		}
	}
	var rendered strings.Builder
	tag := fmt.Sprintf(`<img src=%q>`, file)
	if err := markdown(tag+" `"+tag+"`\n\n"+tag+"\n\n```\n"+tag+"\n```").Render(ctx, &rendered); err != nil {
		t.Fatal(err)
	}
	if addGrants(ctx, rendered.String()) != rendered.String() {
		t.Errorf("a model's text was given a grant: %s", rendered.String())
	}
}
