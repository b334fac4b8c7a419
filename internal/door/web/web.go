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

	"github.com/a-h/templ"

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
	// Token is part of every sign-in's id, so a new one signs every browser out.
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
		"/ui/cron/{id}/edit": u.jobFormPage,
		newJobPath:           u.jobFormPage,
		newTaskPath:          u.newTaskPage,
		queuesPath:           u.queuesPage,
		"/ui/usage":          u.usagePage,
		"/ui/health":         u.healthPage,
		"/ui/":               noPage,
	} {
		u.mux.Handle("GET "+pattern, u.show(build))
	}
	u.mux.HandleFunc(assetsPattern, serveAsset)
	u.mux.HandleFunc("GET /ui/tasks/{id}/input", u.serveInput)
	u.mux.HandleFunc("GET /ui/tasks/{id}/log", u.serveLog)
	u.mux.HandleFunc("GET /ui/tasks/{id}/files/{name}", u.serveMedia)
	u.addSignOutActions()
	u.addTaskActions()
	u.addReview()
	u.addChat()
	u.addQueueActions()
	u.addFlowActions()
	u.addAction("/ui/health/apply", u.applyPreview)
	u.addJobActions()
	return u
}

// Serves reports whether a request is the UI's to answer.
func (*UI) Serves(r *http.Request) bool {
	return r.URL.Path == "/ui" || strings.HasPrefix(r.URL.Path, "/ui/") || r.URL.Path == "/" && isBrowsing(r)
}

func (u *UI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range map[string]string{
		"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin",
		"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin",
		"Cache-Control": "no-store",
	} {
		w.Header().Set(name, value)
	}
	icon, isIcon := strings.CutPrefix(r.URL.Path, "/ui/icons/")
	_, pattern := u.mux.Handler(r)
	switch {
	case isIcon:
		serveIcon(w, r, icon)
	case isCrossOrigin(r):
		http.Error(w, "refused: the request comes from another site; behind a proxy, have it pass the Host header on",
			http.StatusForbidden)
	case pattern == assetsPattern:
		u.mux.ServeHTTP(w, r) // Scripts and styles are the same for everybody.
	case r.URL.Path == "/" || r.URL.Path == "/ui" || r.URL.Path == "/ui/":
		http.Redirect(w, r, tasksPath, http.StatusSeeOther)
	case r.URL.Path == signInPath && r.Method == http.MethodPost:
		u.signIn(w, r)
	case needsOpener(r):
		templ.Handler(opener()).ServeHTTP(w, r)
	default:
		u.serveSignedIn(w, r)
	}
}

func noPage(*http.Request) (page, error) { //nolint:unparam // It stands among the pages.
	return page{}, refusal(http.StatusNotFound, "there is no such page")
}

func refusal(status int, message string) error {
	return &api.Error{Status: status, Code: api.CodeInvalid, Message: message}
}

func invalid(message string) error { return refusal(http.StatusBadRequest, message) }

func statusOf(err error) int {
	if e, ok := errors.AsType[*api.Error](err); ok {
		return e.Status
	}
	return http.StatusInternalServerError
}

// refuse answers a request that is not for a page.
func refuse(w http.ResponseWriter, err error) { http.Error(w, err.Error(), statusOf(err)) }
