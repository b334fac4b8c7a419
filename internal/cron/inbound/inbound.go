// Package inbound checks that a request to a job's webhook comes from a holder of the job's secret.
// It takes GitHub's signature, a Standard Webhook's, or the secret itself as a bearer token.
package inbound

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// tolerance is how far a Standard Webhook's timestamp may be from the gateway's clock.
const tolerance = 5 * time.Minute

const (
	githubSignature = "X-Hub-Signature-256"
	githubDelivery  = "X-GitHub-Delivery"
	githubEvent     = "X-GitHub-Event"
)

// Delivery is what a request that has been verified says of itself.
type Delivery struct {
	// ID is the same when the sender tries again. It may be empty.
	ID string
	// Event is GitHub's name for what happened, such as push.
	Event string
}

// IsPing reports whether GitHub only tries the address, as it does when a webhook is set up.
func (d Delivery) IsPing() bool { return d.Event == "ping" }

// NewSecret returns a secret in the form that Standard Webhooks asks for. Other senders use it as text.
func NewSecret() string {
	key := make([]byte, 33) // A multiple of three needs no padding.
	_, _ = rand.Read(key)   // It never fails.
	return "whsec_" + base64.StdEncoding.EncodeToString(key)
}

// ErrNoProof refuses a request that does not even claim to know a secret.
var ErrNoProof = errors.New("the request has no proof of the job's secret; sign it as GitHub or Standard Webhooks " +
	"do, or send the header Authorization: Bearer SECRET")

var errWrongSecret = errors.New("the signature or the token does not match the job's secret")

// HasProof reports whether a request has any header that Verify could accept.
func HasProof(h http.Header) bool {
	return cmp.Or(h.Get(githubSignature), h.Get(standard.HeaderWebhookSignature), bearer(h)) != ""
}

var eventName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\w[\w.-]{0,63}$`)
})

// Verify accepts a request if any one of its proofs is right.
func Verify(secret string, h http.Header, body []byte, now time.Time) (d Delivery, err error) {
	if eventName().MatchString(h.Get(githubEvent)) {
		d.Event = h.Get(githubEvent)
	}
	switch {
	case secret == "":
		return d, errWrongSecret
	case isSignedByStandard(secret, h, body):
		d.ID, err = h.Get(standard.HeaderWebhookID), checkTimestamp(h, now)
	case isSignedByGitHub(secret, h, body):
		d.ID = h.Get(githubDelivery)
	case hmac.Equal([]byte(bearer(h)), []byte(secret)):
		d.ID = cmp.Or(h.Get("Idempotency-Key"), h.Get(standard.HeaderWebhookID), h.Get(githubDelivery))
	default:
		err = errWrongSecret
	}
	return d, err
}

func bearer(h http.Header) string {
	scheme, token, _ := strings.Cut(h.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

func isSignedByGitHub(secret string, h http.Header, body []byte) bool {
	digest, hasPrefix := strings.CutPrefix(h.Get(githubSignature), "sha256=")
	given, err := hex.DecodeString(digest)
	if !hasPrefix || err != nil {
		return false
	}
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	return hmac.Equal(given, mac.Sum(nil))
}

func isSignedByStandard(secret string, h http.Header, body []byte) bool {
	verifier, err := standard.NewWebhook(secret)
	return err == nil && verifier.VerifyIgnoringTimestamp(body, h) == nil
}

func checkTimestamp(h http.Header, now time.Time) error {
	seconds, _ := strconv.ParseInt(h.Get(standard.HeaderWebhookTimestamp), 10, 64) // The verifier has read it.
	if now.Sub(time.Unix(seconds, 0)).Abs() > tolerance {
		return errors.New("the webhook-timestamp is more than 5 minutes from the gateway's clock; sign it afresh")
	}
	return nil
}

// IsChallenge reports whether a sender of Standard Webhooks only asks if the receiver has the secret.
func IsChallenge(h http.Header) bool { return h.Get(standard.HeaderWebhookChallenge) != "" }

// AnswerChallenge returns the header that answers a challenge. It is of no use as a signature, since
// it is made with a key of its own.
func AnswerChallenge(secret string, h http.Header) (http.Header, error) {
	verifier, err := standard.NewWebhook(secret)
	if err != nil {
		return nil, err
	}
	answer := http.Header{}
	answer.Set(standard.HeaderWebhookChallengeResponse,
		verifier.EndpointVerificationResponse(h.Get(standard.HeaderWebhookChallenge)))
	return answer, nil
}
