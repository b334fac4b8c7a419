package web

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
)

// maxForm has room for the longest message, with every byte escaped.
const maxForm = 4 << 20

// outcome tells the page what came of an action. What it changed comes by the stream.
type outcome struct {
	Message string `json:"message,omitempty"`
	// Open is the page of what the action has made.
	Open string `json:"open,omitempty"`
}

// action gets the {id} of its route, and the query and the body as one form.
type action func(ctx context.Context, id string, form url.Values) (outcome, error)

func (u *UI) addAction(path string, do action) {
	u.mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		if r.ParseForm() != nil {
			refuse(w, invalid(fmt.Sprintf("the form is damaged, or over the limit of %d MiB", maxForm>>20)))
			return
		}
		result, err := u.done.once(r, func(ctx context.Context) (outcome, error) {
			return do(ctx, r.PathValue("id"), r.Form)
		})
		if err != nil {
			refuse(w, err)
			return
		}
		u.Service.Ledger.Wake(topicAction)
		writeJSON(w, result)
	})
}

func writeJSON[T any](w http.ResponseWriter, result T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(result)
}
