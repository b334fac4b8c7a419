package agent

import (
	"errors"
	"testing"
	"time"
)

func TestAnOutageIsTriedUntilItsLimitAndNoLonger(t *testing.T) {
	const limit = 30 * time.Minute
	for _, asked := range []time.Duration{0, 10 * time.Minute} {
		down := &unavailable{errs: []error{errors.New("overloaded")}, retryAfter: asked}
		lasted, rounds := time.Duration(0), 0
		for {
			wait, err := nextTry(down, lasted, limit, 0)
			if err != nil {
				break
			}
			if wait < asked || wait > max(asked, mostWait*5/4) {
				t.Fatalf("%s in, the wait is %s, and the server asked for %s", lasted, wait, asked)
			}
			lasted, rounds = lasted+wait, rounds+1
		}
		if lasted != limit || rounds > 45 {
			t.Errorf("gave up after %s and %d rounds", lasted, rounds)
		}
	}
}
