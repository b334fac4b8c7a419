package pace

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

func TestRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const day = 24 * time.Hour
		for value, want := range map[string]time.Duration{
			"40": 40 * time.Second, "1.5": 1500 * time.Millisecond, "1e300": 365 * day, "-1": 0, "NaN": 0, "soon": 0,
			"": 0,
			time.Now().Add(2 * day).UTC().Format(http.TimeFormat): 2 * day,
		} {
			got := RetryAfter(http.Header{"Retry-After": {value}})
			if got != want {
				t.Errorf("%q gave %s, want %s", value, got, want)
			}
		}
	})
}
