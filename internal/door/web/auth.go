package web

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/a-h/templ"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/service/tokens"
)

// A browser sends a host's cookies to all of its ports, where agents start servers, so no cookie signs it in.
// It has a key in localStorage instead, which belongs to one port, and its scripts send that in a header.
// No other site can make a browser send the header, so it also does the work of a CSRF token.
//
// Two kinds of request cannot have a header. A navigation gets the opener, an empty page whose script asks for
// the same address with the key. An image or a download has a grant in its address: see grants.go.
const (
	keyHeader = "X-Errand-Key"
	// openerHeader marks the opener's request.
	openerHeader = "X-Errand-Opener"

	signInLife = 30 * 24 * time.Hour
)

var errSignedOut = &api.Error{
	Status: http.StatusUnauthorized, Code: api.CodeUnauthorized,
	Message: "this browser is not signed in; run errand ui",
}

func (u *UI) sign(parts ...string) string {
	mac := hmac.New(sha256.New, []byte(u.Token))
	mac.Write([]byte(strings.Join(parts, "\n")))
	return hex.EncodeToString(mac.Sum(nil))
}

// cookieOf derives a sign-in's cookie from its key. It covers the host, so a key opens nothing under another name.
func (u *UI) cookieOf(key, host string) string { return u.sign("cookie", key, hostName(host)) }

// signInID is what the ledger knows a sign-in by.
func signInID(cookie string) string {
	hash := sha256.Sum256([]byte(cookie))
	return hex.EncodeToString(hash[:])
}

// serveSignedIn serves a request that has a key or a grant.
func (u *UI) serveSignedIn(w http.ResponseWriter, r *http.Request) {
	cookie, err := u.identify(r)
	if err != nil {
		refuseVisitor(w, r, err)
		return
	}
	ctx, done, err := u.Service.AuthenticateSignIn(r.Context(), signInID(cookie))
	if err != nil {
		refuseVisitor(w, r, err)
		return
	}
	defer done()
	grants := granter{ui: u, cookie: cookie, host: r.Host}
	grants.setCookie(w, r, service.SignInOf(ctx))
	if r.Header.Get(openerHeader) != "" && u.isFile(r.URL) {
		w.Header().Set("Location", grants.address(*r.URL))
		w.WriteHeader(http.StatusNoContent)
		return
	}
	u.Refresh()
	u.mux.ServeHTTP(w, r.WithContext(grants.attachTo(ctx)))
}

// identify returns the cookie of the sign-in that a request proves to come from.
func (u *UI) identify(r *http.Request) (string, error) {
	key := r.Header.Get(keyHeader)
	switch {
	case key != "":
		return u.cookieOf(key, r.Host), nil
	case hasGrant(r):
		return u.checkGrant(r)
	}
	return "", errSignedOut
}

// refuseVisitor answers 401 only if it is certain that the browser is not signed in, since the browser then
// forgets its key. After any other error, an open page tries again.
func refuseVisitor(w http.ResponseWriter, r *http.Request, err error) {
	if api.HasCode(err, api.CodeUnauthorized) {
		askToSignIn(w, r, "")
	} else {
		refuse(w, err)
	}
}

// askToSignIn answers with a 401 that says how to sign in.
func askToSignIn(w http.ResponseWriter, r *http.Request, why string) {
	if r.Header.Get(openerHeader) == "" {
		http.Error(w, cmp.Or(why, "This browser is not signed in.")+" Run errand ui.", http.StatusUnauthorized)
		return
	}
	templ.Handler(signInPage(why), templ.WithStatus(http.StatusUnauthorized)).ServeHTTP(w, r)
}

// needsOpener reports whether a browser is going to an address, with nothing to show who it is.
func needsOpener(r *http.Request) bool {
	return isBrowsing(r) && r.Header.Get(keyHeader) == "" && r.Header.Get(openerHeader) == "" && !hasGrant(r)
}

func isBrowsing(r *http.Request) bool {
	return r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/html")
}

// signIn takes a link's code for a key. A browser that is signed in keeps its key, so its open tabs go on working.
func (u *UI) signIn(w http.ResponseWriter, r *http.Request) {
	key := r.Header.Get(keyHeader)
	_, done, err := u.Service.AuthenticateSignIn(r.Context(), signInID(u.cookieOf(key, r.Host)))
	signedIn := err == nil
	switch {
	case signedIn:
		done()
	case api.HasCode(err, api.CodeUnauthorized):
		key = rand.Text()
	default:
		refuse(w, err)
		return
	}

	code := strings.TrimSpace(r.URL.Query().Get("code"))
	code = code[strings.LastIndexByte(code, '=')+1:] // A whole link may have been pasted.
	l, whyNot := u.links.take(code, hostName(r.Host))
	if whyNot == "" {
		err = u.saveSignIn(r.Context(), l, key)
		if api.HasCode(err, api.CodeUnauthorized) {
			whyNot = "That link was made with a token that has been revoked."
		} else if err != nil {
			refuse(w, err)
			return
		}
	}
	if whyNot != "" && !signedIn {
		askToSignIn(w, r, whyNot)
		return
	}
	writeJSON(w, map[string]string{"key": key})
}

func (u *UI) saveSignIn(ctx context.Context, l link, key string) error {
	ctx, done, err := u.Service.AuthenticateID(ctx, l.token)
	if err != nil {
		return err
	}
	defer done()
	return u.Service.SaveSignIn(ctx, tokens.SignIn{
		ID:        signInID(u.cookieOf(key, l.host)),
		Address:   l.address,
		ExpiresAt: u.Service.Ledger.Now().Add(signInLife),
	})
}

// addSignOutActions adds the actions that end sign-ins. Each window learns of that from its stream.
func (u *UI) addSignOutActions() {
	u.addAction("/ui/signout", func(ctx context.Context, _ string, _ url.Values) (outcome, error) {
		return outcome{Message: "Signed out"}, u.Service.SignOut(ctx)
	})
	u.addAction("/ui/signout/everywhere", func(ctx context.Context, _ string, _ url.Values) (outcome, error) {
		u.links.dropAll()
		return outcome{Message: "Signed out everywhere"}, u.Service.SignOutEverywhere(ctx)
	})
}

// isCrossOrigin reports whether another site, or another port, is behind a request.
// Such a page may link here, and nothing more.
func isCrossOrigin(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	if origin != "" {
		from, err := url.Parse(origin)
		return err != nil || !strings.EqualFold(from.Host, r.Host)
	}
	site := r.Header.Get("Sec-Fetch-Site")
	return (site == "cross-site" || site == "same-site") &&
		(r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Dest") != "document")
}
