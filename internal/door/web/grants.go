package web

import (
	"context"
	"crypto/hmac"
	"html"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/service/tokens"
)

// A grant is a signature in the address of an image, a video or a download, for which a browser sends no key.
// It opens that one file, and only together with the sign-in's cookie. So a server on another port, which gets the
// cookie, can read nothing, and nor can somebody who finds the address in a message or a proxy's log.
const grantParameter = "grant"

// granter makes the grants of one sign-in.
type granter struct {
	ui     *UI
	cookie string
	host   string
}

type granterKey struct{}

func (g granter) attachTo(ctx context.Context) context.Context {
	return context.WithValue(ctx, granterKey{}, g)
}

func (g granter) grant(file url.URL) string {
	query := file.Query()
	query.Del(grantParameter)
	return g.ui.sign("grant", g.cookie, hostName(g.host), query.Encode(), file.Path)
}

// address returns a file's address with its grant.
func (g granter) address(file url.URL) string {
	query := file.Query()
	query.Set(grantParameter, g.grant(file))
	file.RawQuery = query.Encode()
	return file.String()
}

// cookieName differs between gateways and between ports, since those of one host share their cookies.
func (u *UI) cookieName(host string) string { return "errand_" + u.sign("name", host)[:8] }

// setCookie gives the browser its cookie if it lacks that, as it does once another port's server has overwritten it.
func (g granter) setCookie(w http.ResponseWriter, r *http.Request, signIn tokens.SignIn) {
	name := g.ui.cookieName(g.host)
	if slices.ContainsFunc(r.CookiesNamed(name), func(c *http.Cookie) bool { return c.Value == g.cookie }) {
		return
	}
	http.SetCookie(w, &http.Cookie{
		Name:     name,
		Value:    g.cookie,
		Path:     "/ui",
		MaxAge:   int(signInLife.Seconds()),
		HttpOnly: true,
		Secure:   strings.HasPrefix(signIn.Address, "https:"),
		SameSite: http.SameSiteLaxMode,
	})
}

func hasGrant(r *http.Request) bool {
	return (r.Method == http.MethodGet || r.Method == http.MethodHead) && r.URL.Query().Has(grantParameter)
}

// checkGrant returns the cookie that a request's grant was made for. Another port's server may have added more
// cookies of that name.
func (u *UI) checkGrant(r *http.Request) (string, error) {
	given := []byte(r.URL.Query().Get(grantParameter))
	for _, c := range r.CookiesNamed(u.cookieName(r.Host)) {
		// The signature covers the decoded path, which a page's address can share by escaping a slash.
		if u.isFile(r.URL) && hmac.Equal(given, []byte(granter{ui: u, cookie: c.Value, host: r.Host}.grant(*r.URL))) {
			return c.Value, nil
		}
	}
	return "", refusal(http.StatusForbidden,
		"refused: this address works only in the browser that it was made for; reload the page that has the file")
}

// isFile reports whether an address is one that needs a sign-in, and is not a page.
func (u *UI) isFile(address *url.URL) bool {
	handler, pattern := u.mux.Handler(&http.Request{Method: http.MethodGet, URL: address})
	_, isPage := handler.(pageHandler)
	return !isPage && pattern != assetsPattern
}

// addGrants adds a grant to each src and href in some HTML that names a file, so that no template has to.
// It cannot mistake a user's text for an attribute, since every quote in such text is escaped.
func addGrants(ctx context.Context, markup string) string {
	g, signedIn := ctx.Value(granterKey{}).(granter)
	if !signedIn {
		return markup
	}
	var granted strings.Builder
	for {
		at := strings.Index(markup, `="/ui/`)
		if at < 0 {
			return granted.String() + markup
		}
		before := markup[:at+len(`="`)]
		value, _, _ := strings.Cut(markup[len(before):], `"`)
		markup = markup[len(before)+len(value):]
		if strings.HasSuffix(before, ` src="`) || strings.HasSuffix(before, ` href="`) {
			address, err := url.Parse(html.UnescapeString(value))
			if err == nil && g.ui.isFile(address) {
				value = html.EscapeString(g.address(*address))
			}
		}
		granted.WriteString(before)
		granted.WriteString(value)
	}
}
