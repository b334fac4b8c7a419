package pace

import (
	"math"
	"testing"
	"time"
)

func TestABackoffDoublesUpToItsMaxAndStartsAgainAfterAReset(t *testing.T) {
	b := Backoff{First: time.Second, Max: 5 * time.Second}
	for range 2 {
		for i, seconds := range []int{1, 2, 4, 5, 5} {
			next, want := b.Next(), time.Duration(seconds)*time.Second
			if next != want || b.Delay(i+1) != want || b.Tries() != i+1 {
				t.Errorf("try %d: Next gave %s and Delay %s, want %s", b.Tries(), next, b.Delay(i+1), want)
			}
		}
		b.Reset()
	}
	if b.Delay(0) != b.First || b.Delay(math.MaxInt) != b.Max {
		t.Errorf("the extremes gave %s and %s", b.Delay(0), b.Delay(math.MaxInt))
	}
}

func TestJitterSpreadsAPauseWithinItsFraction(t *testing.T) {
	seen := map[time.Duration]bool{}
	for range 100 {
		got := Jitter(time.Second, 0.25)
		if got < time.Second || got > 1250*time.Millisecond {
			t.Fatalf("got %s", got)
		}
		seen[got] = true
	}
	if len(seen) == 1 {
		t.Error("every pause was the same")
	}
}
