package rig

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/errand-run/errand/client/api"
)

// Deliver posts a body to a job's webhook on this rig's gateway, with the job's secret as a bearer token.
func (r *Rig) Deliver(j api.Job, id, body string) (receipt api.WebhookReceipt, status int) {
	r.T.Helper()
	url := r.Endpoint().URL + api.WebhookPath + string(j.ID)
	request, err := http.NewRequestWithContext(r.T.Context(), http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		r.T.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+j.WebhookSecret)
	request.Header.Set("Idempotency-Key", id)
	request.Header.Set("Expect", "100-continue") // A refusal then comes before the body is sent.
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		r.T.Fatal(err)
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&receipt); err != nil {
		r.T.Fatal(err)
	}
	return receipt, response.StatusCode
}
