package web

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/a-h/templ"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/task"
)

const (
	linkLife   = 10 * time.Minute
	cookieLife = 30 * 24 * time.Hour
	maxLinks   = 1000
	maxAddress = 300
	csrfHeader = "X-Errand-CSRF"
)

// link is a sign-in link that has not been used. Links are kept in memory, so a restart only expires them early.
type link struct {
	host string
	// token is the id of the token that asked for the link. Revoking it signs the browser out.
	token   string
	secure  bool
	expires time.Time
}

type links struct {
	mu sync.Mutex
	// byHash is keyed by a hash so that a lookup's time says nothing of a code.
	byHash map[[sha256.Size]byte]link
}

func (ls *links) add(code string, l link) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	maps.DeleteFunc(ls.byHash, func(_ [sha256.Size]byte, l link) bool { return time.Now().After(l.expires) })
	if len(ls.byHash) >= maxLinks {
		return false
	}
	if ls.byHash == nil {
		ls.byHash = map[[sha256.Size]byte]link{}
	}
	ls.byHash[sha256.Sum256([]byte(code))] = l
	return true
}

// take uses a link up, or says why it does not work.
func (ls *links) take(code, host string) (l link, whyNot string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	hash := sha256.Sum256([]byte(code))
	l = ls.byHash[hash]
	switch {
	case time.Now().After(l.expires):
		return l, "That link has been used, or has expired."
	case l.host != host:
		return l, "That link was made for another address. Name this one with errand ui --url, " +
			"and have any proxy pass the Host header on."
	}
	delete(ls.byHash, hash)
	return l, ""
}

// Link makes a link that signs one browser in.
func (u *UI) Link(ctx context.Context, in api.SignInRequest) (api.SignInLink, error) {
	if err := service.Authorize(ctx, service.SignIn); err != nil {
		return api.SignInLink{}, err
	}
	if service.InsideTask(ctx) {
		return api.SignInLink{}, &api.Error{
			Status: http.StatusForbidden, Code: api.CodeForbidden,
			Message: "refused: the Control UI answers permission requests, so a task cannot sign in to it; " +
				"run errand ui in your own shell",
		}
	}
	base, err := url.Parse(strings.TrimRight(cmp.Or(in.URL, u.Service.Gateway.URL), "/"))
	if err != nil || len(in.URL) > maxAddress || base.Scheme != "http" && base.Scheme != "https" ||
		base.Hostname() == "" ||
		*base != (url.URL{Scheme: base.Scheme, Host: base.Host}) {
		return api.SignInLink{}, refusal(http.StatusBadRequest,
			"the address must be a scheme and a host with no path, such as https://desk.example.ts.net")
	}
	code := rand.Text()
	l := link{hostName(base.Host), service.TokenOf(ctx).ID, base.Scheme == "https", time.Now().Add(linkLife)}
	if !u.links.add(code, l) {
		return api.SignInLink{}, refusal(http.StatusTooManyRequests,
			"too many sign-in links are unused; use one, or wait ten minutes")
	}
	return api.SignInLink{URL: base.String() + signInPath + "?code=" + code, ExpiresAt: task.TimeOf(l.expires)}, nil
}

// hostName leaves out the port, as cookies do, and gives this machine one name.
func hostName(host string) string {
	name := strings.ToLower((&url.URL{Host: host}).Hostname())
	if ip, err := netip.ParseAddr(name); err == nil && ip.IsLoopback() {
		return "localhost"
	}
	return name
}

func (u *UI) sign(parts ...string) string {
	mac := hmac.New(sha256.New, []byte(u.Token))
	mac.Write([]byte(strings.Join(parts, "\n")))
	return hex.EncodeToString(mac.Sum(nil))
}

// cookieName differs between gateways, since those on one machine share their cookies.
func (u *UI) cookieName() string { return "errand_" + u.sign("name")[:8] }

func (u *UI) cookie(value string, life time.Duration, secure bool) *http.Cookie {
	// Lax, because a strict cookie is held back after a link from another app.
	return &http.Cookie{
		Name:     u.cookieName(),
		Value:    value,
		Path:     "/ui",
		MaxAge:   int(life.Seconds()),
		HttpOnly: true,
		Secure:   secure,
		SameSite: http.SameSiteLaxMode,
	}
}

func (u *UI) signIn(w http.ResponseWriter, r *http.Request, signedIn bool) {
	code := strings.TrimSpace(r.URL.Query().Get("code"))
	code = code[strings.LastIndexByte(code, '=')+1:] // A whole link may have been pasted.
	l, whyNot := u.links.take(code, hostName(r.Host))
	if whyNot != "" && !signedIn {
		askToSignIn(w, r, whyNot)
		return
	}
	if whyNot == "" {
		// The signature covers the host, so the cookie opens nothing under another name.
		id, until := l.token+"-"+rand.Text(), strconv.FormatInt(time.Now().Add(cookieLife).Unix(), 10)
		http.SetCookie(w, u.cookie(id+"."+until+"."+u.sign("cookie", id, until, l.host), cookieLife, l.secure))
	}
	http.Redirect(w, r, tasksPath, http.StatusSeeOther)
}

func (u *UI) signOut(w http.ResponseWriter, _ *http.Request) {
	http.SetCookie(w, u.cookie("", -time.Second, false))
	writeJSON(w, outcome{Open: tasksPath})
}

// browserSession is a browser that is signed in.
type browserSession struct {
	token string
	csrf  string
	until time.Time
}

func (u *UI) browserSessionOf(r *http.Request) (browserSession, bool) {
	for _, c := range r.CookiesNamed(u.cookieName()) {
		id, rest, _ := strings.Cut(c.Value, ".")
		until, signature, _ := strings.Cut(rest, ".")
		seconds, _ := strconv.ParseInt(until, 10, 64)
		if hmac.Equal([]byte(signature), []byte(u.sign("cookie", id, until, hostName(r.Host)))) &&
			time.Now().Unix() < seconds {
			token, _, _ := strings.Cut(id, "-")
			return browserSession{token, u.sign("csrf", id), time.Unix(seconds, 0)}, true
		}
	}
	return browserSession{}, false
}

// hasCSRFToken reports whether a request carries the token that only this browser's pages hold.
func (v browserSession) hasCSRFToken(r *http.Request) bool {
	return hmac.Equal([]byte(r.Header.Get(csrfHeader)), []byte(v.csrf))
}

type browserSessionKey struct{}

func (v browserSession) attachTo(r *http.Request) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), browserSessionKey{}, v))
}

func browserSessionIn(ctx context.Context) browserSession {
	v, _ := ctx.Value(browserSessionKey{}).(browserSession)
	return v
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

// signInStyle is inline in the sign-in page, as no file is served before signing in.
const signInStyle = `:root{color-scheme:light dark;background:Canvas;font:15px/1.5 system-ui,sans-serif}` +
	`main{max-width:26rem;margin:18vh auto;padding:0 20px}` +
	`h1{font-size:20px}label{display:block;margin:24px 0 6px}div{display:flex;gap:8px}input{flex:1;min-width:0}` +
	`input,button,pre{font-size:16px;padding:8px 12px;border:1px solid ` +
	`#8886;border-radius:6px;background:#8881;color:inherit}`

// askToSignIn answers with a 401 that says how to sign in.
func askToSignIn(w http.ResponseWriter, r *http.Request, why string) {
	if !strings.Contains(r.Header.Get("Accept"), "text/html") {
		http.Error(w, cmp.Or(why, "This browser is not signed in.")+" Run errand ui.", http.StatusUnauthorized)
		return
	}
	hash := sha256.Sum256([]byte(signInStyle))
	w.Header().Set("Content-Security-Policy",
		strings.Replace(policy, "style-src 'self'", "style-src 'sha256-"+base64.StdEncoding.EncodeToString(hash[:])+"'",
			1))
	templ.Handler(signInPage(why), templ.WithStatus(http.StatusUnauthorized)).ServeHTTP(w, r)
}
