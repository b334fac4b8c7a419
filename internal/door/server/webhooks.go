package server

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/cron"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/task"
)

// webhooks is the door through which other services start jobs. They show a job's secret, and no token.
type webhooks struct {
	service *service.Service
	refresh func()
}

func (webhooks) Serves(req *http.Request) bool {
	return strings.HasPrefix(req.URL.Path, api.WebhookPath)
}

func (d webhooks) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if req.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		writeError(w, &api.Error{
			Status: http.StatusMethodNotAllowed, Code: api.CodeInvalid, Message: "a job's webhook takes POST",
		})
		return
	}
	received, err := d.service.ReceiveWebhook(req.Context(), cron.Incoming{
		JobID:  task.JobID(strings.Trim(strings.TrimPrefix(req.URL.Path, api.WebhookPath), "/")),
		Header: req.Header,
		ReadBody: func() ([]byte, error) {
			d.refresh()
			body, refusal := readWithin(w, req, api.MaxWebhookBody)
			if refusal != nil {
				return nil, refusal
			}
			return body, nil
		},
	})
	if err != nil {
		refuseDelivery(w, asAPIError(err))
		return
	}
	maps.Copy(w.Header(), received.Header)
	w.Header().Set("Content-Type", "application/json")
	if received.TaskID != "" && !received.Duplicate {
		w.WriteHeader(http.StatusAccepted)
	}
	_ = json.NewEncoder(w).Encode(received.WebhookReceipt)
}

func refuseDelivery(w http.ResponseWriter, e *api.Error) {
	switch e.Status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "60")
	}
	writeError(w, e)
}

// baseURL returns the address by which a caller has reached the gateway, perhaps through a proxy.
func baseURL(req *http.Request) string {
	scheme := "http"
	if req.TLS != nil || req.Header.Get("X-Forwarded-Proto") == "https" {
		scheme = "https"
	}
	return scheme + "://" + cmp.Or(req.Header.Get("X-Forwarded-Host"), req.Host)
}
