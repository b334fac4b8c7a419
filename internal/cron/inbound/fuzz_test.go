package inbound

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"
	"testing"
	"time"
)

func FuzzVerify(f *testing.F) {
	f.Add("Bearer whsec_", "sha256=", "v1, v1,b2xk", "1700000000", "push", "{}")
	f.Add("bearer  ", "sha256=zz", "v1", "-9223372036854775808", "a\nb=$(c)", "")
	secret, now := NewSecret(), time.Unix(1700000000, 0)
	f.Fuzz(func(t *testing.T, authorization, github, signature, timestamp, event, body string) {
		h := http.Header{}
		for name, value := range map[string]string{
			"Authorization": authorization, githubSignature: github, githubEvent: event, githubDelivery: "first",
			"webhook-id": "second", "webhook-signature": signature, "webhook-timestamp": timestamp,
		} {
			h.Set(name, value)
		}
		if _, err := Verify(secret, h, []byte(body), now); err == nil {
			t.Error("it is accepted without the secret")
		}

		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(body))
		h.Set(githubSignature, "sha256="+hex.EncodeToString(mac.Sum(nil)))
		d, err := Verify(secret, h, []byte(body), now)
		if err != nil || d.ID != "first" || !HasProof(h) {
			t.Errorf("with a right signature beside these, it gives %+v, %v", d, err)
		}
		// The event becomes a variable of the run, which a shell line may leave unquoted.
		if len(d.Event) > 64 || strings.ContainsAny(d.Event, " \t\n\x00/*?[$`") || strings.HasPrefix(d.Event, "-") {
			t.Errorf("the event is %q", d.Event)
		}
	})
}
