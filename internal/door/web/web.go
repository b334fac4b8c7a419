// Package web is the Control UI: pages that the gateway renders over the service.
//
// A page is a layout with named parts. Its own address, asked for as an event stream, sends each part again
// whenever it changes, and all of them at the start. So a browser that comes back needs no replay, and one that
// stalls builds up no backlog.
package web

import (
	"errors"
	"net/http"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/service"
)

const (
	tasksPath  = "/ui/tasks"
	signInPath = "/ui/signin"

	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; media-src 'self'; " +
		"connect-src 'self'; " +
		"manifest-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	// sandboxPolicy is the Content-Security-Policy for content that tasks and models have made.
	sandboxPolicy = "sandbox; default-src 'none'; frame-ancestors 'none'"
)

// Options are the UI's parts.
type Options struct {
	Service *service.Service
	// Token signs the cookies, so a new one signs every browser out.
	Token string
	// Refresh picks up edits to the config.
	Refresh func()
}

// UI serves everything under /ui/.
type UI struct {
	Options
	mux   *http.ServeMux
	links links
	past  pastHours
	done  doneActions
}

// New returns the UI.
func New(opts Options) *UI {
	u := &UI{Options: opts, mux: http.NewServeMux()}
	for pattern, build := range map[string]func(*http.Request) (page, error){
		"/ui/tasks":          u.tasksPage,
		"/ui/tasks/{id}":     u.taskPage,
		"/ui/chat":           u.chatPage,
		"/ui/sessions/{key}": u.sessionPage,
		"/ui/flows":          u.flowsPage,
		"/ui/flows/{id}":     u.flowPage,
		"/ui/cron":           u.cronPage,
		"/ui/cron/{id}":      u.jobPage,
		"/ui/health":         u.healthPage,
		"/ui/":               noPage,
	} {
		u.mux.Handle("GET "+pattern, u.show(build))
	}
	u.mux.Handle("GET /ui/{$}", http.RedirectHandler(tasksPath, http.StatusSeeOther))
	u.mux.HandleFunc("GET /ui/static/{version}/{name}", serveAsset)
	u.mux.HandleFunc("GET /ui/tasks/{id}/input", u.serveInput)
	u.mux.HandleFunc("GET /ui/tasks/{id}/log", u.serveLog)
	u.mux.HandleFunc("GET /ui/tasks/{id}/files/{name}", u.serveMedia)
	u.mux.HandleFunc("POST /ui/signout", u.signOut)
	u.addActions()
	u.addChat()
	u.addFlowActions()
	u.addAction("/ui/health/apply", u.applyPreview)
	u.addJobActions()
	return u
}

// Serves reports whether a request is the UI's to answer.
func (*UI) Serves(r *http.Request) bool {
	browsing := r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/html")
	return r.URL.Path == "/ui" || strings.HasPrefix(r.URL.Path, "/ui/") || r.URL.Path == "/" && browsing
}

func (u *UI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range map[string]string{
		"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin",
		"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin",
		"Cache-Control": "no-store",
	} {
		w.Header().Set(name, value)
	}
	name, ok := strings.CutPrefix(r.URL.Path, "/ui/icons/")
	if ok {
		serveIcon(w, r, name) // A phone fetches these with no cookie.
		return
	}
	v, signedIn := u.browserSessionOf(r)
	var unchecked error // why the visitor's token could not be looked up
	if signedIn {
		ctx, done, err := u.Service.AuthenticateID(r.Context(), v.token)
		signedIn = err == nil
		if signedIn {
			defer done()
			r = r.WithContext(ctx)
		} else if !api.HasCode(err, api.CodeUnauthorized) {
			unchecked = err
		}
	}
	switch {
	case isCrossOrigin(r):
		http.Error(w, "refused: the request comes from another site; behind a proxy, have it pass the Host header on",
			http.StatusForbidden)
	case r.URL.Path == "/":
		http.Redirect(w, r, tasksPath, http.StatusSeeOther) // The cookie is sent only under /ui.
	case r.URL.Path == signInPath && r.Method == http.MethodGet:
		u.signIn(w, r, signedIn)
	case unchecked != nil:
		refuse(w, unchecked) // An open page tries again, where a 401 would send it to sign in.
	case !signedIn:
		askToSignIn(w, r, "")
	case r.Method != http.MethodGet && r.Method != http.MethodHead && !v.hasCSRFToken(r):
		http.Error(w, "refused: the request lacks this browser's CSRF token; reload the page", http.StatusForbidden)
	default:
		u.Refresh()
		u.mux.ServeHTTP(w, v.attachTo(r))
	}
}

func noPage(*http.Request) (page, error) { //nolint:unparam // It stands among the pages.
	return page{}, refusal(http.StatusNotFound, "there is no such page")
}

func refusal(status int, message string) error {
	return &api.Error{Status: status, Code: api.CodeInvalid, Message: message}
}

func statusOf(err error) int {
	if e, ok := errors.AsType[*api.Error](err); ok {
		return e.Status
	}
	return http.StatusInternalServerError
}

// refuse answers a request that is not for a page.
func refuse(w http.ResponseWriter, err error) { http.Error(w, err.Error(), statusOf(err)) }
