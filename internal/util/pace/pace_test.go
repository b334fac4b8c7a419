package pace

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

func waited(t *testing.T, p *Pacer, key string) time.Duration {
	t.Helper()
	start := time.Now()
	if err := p.Wait(t.Context(), key); err != nil {
		t.Fatal(err)
	}
	return time.Since(start)
}

func TestEachKeyHasItsBurstAndThenItsPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(time.Second, 2)
		for _, key := range []string{"a", "b"} {
			for i, want := range []time.Duration{0, 0, time.Second, time.Second} {
				got := waited(t, p, key)
				if got != want {
					t.Errorf("call %d for %s waited %s, want %s", i, key, got, want)
				}
			}
		}
	})
}

func TestAnAbandonedWaitGivesItsTurnBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(4*time.Second, 1)
		waited(t, p, "a")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := p.Wait(ctx, "a"); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
		got := waited(t, p, "a")
		if got != 3*time.Second {
			t.Errorf("waited %s, want 3s", got)
		}
	})
}

func TestOnlyIdleKeysAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(time.Second, 1)
		for i := range 10 * minSweep {
			waited(t, p, strconv.Itoa(i))
			got := waited(t, p, strconv.Itoa(i))
			if got != time.Second {
				t.Fatalf("key %d waited %s, want 1s", i, got)
			}
		}
		if len(p.keys) > minSweep {
			t.Errorf("%d keys are kept", len(p.keys))
		}
	})
}
