package media

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestPausesGrowAndHonourRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := append(slices.Repeat([]error{errUnfinished}, 7),
			&refusal{status: 429, retryAfter: 5 * time.Second}, &refusal{status: 503, retryAfter: time.Hour}, nil)
		var pauses []int64
		last := time.Now()
		err := retry(t.Context(), new(job).retryTransient, func() error {
			pauses, last = append(pauses, time.Since(last).Milliseconds()), time.Now()
			return answers[len(pauses)-1]
		})
		want := []int64{0, 100, 200, 400, 800, 1600, 2000, 2000, 5000, 60000}
		if err != nil || !slices.Equal(pauses, want) {
			t.Errorf("paused %v ms, and returned %v", pauses, err)
		}
	})
}

func TestARefusedConnectionIsTriedAFewTimes(t *testing.T) {
	server := httptest.NewServer(nil)
	server.Close()
	c := newClient(Provider{Name: "fal", BaseURL: server.URL})
	refused := c.call(t.Context(), http.MethodPost, server.URL, nil, 1, nil)
	synctest.Test(t, func(t *testing.T) {
		tries := 0
		err := c.paidRequest(t.Context(), Request{}, func() error { tries++; return refused })
		if tries != maxTries || err == nil || !strings.Contains(err.Error(), "cannot be reached") {
			t.Errorf("tried %d times, and returned %v", tries, err)
		}
	})
}

func TestAStalledAnswerIsATransientError(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	defer server.Close()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := newClient(Provider{}).do(request, 50*time.Millisecond)
	if err == nil {
		_, err = io.ReadAll(response.Body)
		err = errors.Join(err, response.Body.Close())
	}
	if !new(job).retryTransient(err, 1) || !strings.Contains(err.Error(), "nothing came for 50ms") {
		t.Errorf("got %v", err)
	}
}
