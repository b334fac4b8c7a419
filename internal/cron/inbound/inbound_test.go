package inbound

import (
	"net/http"
	"testing"
	"time"
)

func TestVerify(t *testing.T) {
	type request struct {
		secret, body string
		header       map[string]string
	}
	now := time.Unix(1700000000, 0)
	// GitHub's is the example in its manual.
	requests := map[string]request{
		"github": {"It's a Secret to Everybody", "Hello, World!", map[string]string{
			githubSignature: "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17",
			githubDelivery:  "github", "Idempotency-Key": "other",
		}},
		"msg_1": {"whsec_ZXJyYW5kLXRlc3Qtc2VjcmV0LTI0Ynl0", `{"type":"task.succeeded"}`, map[string]string{
			"webhook-id": "msg_1", "webhook-timestamp": "1700000000", "Idempotency-Key": "other",
			"webhook-signature": "v1,b2xk v1,eq5kPA5pqalR5VFJl0PvS5jXqPp+dLNdPCrIykappvY=",
		}},
		"bearer": {
			"whsec_abcd", "", map[string]string{"Authorization": "bearer whsec_abcd", "Idempotency-Key": "bearer"},
		},
	}
	for id, r := range requests {
		h := http.Header{}
		for name, value := range r.header {
			h.Set(name, value)
		}
		if d, err := Verify(r.secret, h, []byte(r.body), now); err != nil || d.ID != id || !HasProof(h) {
			t.Errorf("%s gives %+v, %v", id, d, err)
		}
		if _, err := Verify(NewSecret(), h, []byte(r.body), now); err == nil {
			t.Errorf("%s passes for another secret", id)
		}
		if _, err := Verify(r.secret, h, []byte(r.body+" "), now); err == nil && id != "bearer" {
			t.Errorf("%s passes with another body", id)
		}
		for skew, isInTime := range map[time.Duration]bool{
			tolerance: true, -tolerance: true, tolerance + time.Second: false, -tolerance - time.Second: false,
		} {
			_, err := Verify(r.secret, h, []byte(r.body), now.Add(skew))
			if (err == nil) != (isInTime || id != "msg_1") {
				t.Errorf("%s, %s later: %v", id, skew, err)
			}
		}
	}
	if _, err := Verify("", http.Header{}, nil, now); err == nil {
		t.Error("no token passes for no secret")
	}
}
