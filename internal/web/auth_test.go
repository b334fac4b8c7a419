package web

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/service"
)

func TestLinksAndCookiesExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := Options{Service: &service.Service{Gateway: api.Gateway{URL: "http://127.0.0.1:7717"}}, Token: "one", Refresh: func() {}}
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
