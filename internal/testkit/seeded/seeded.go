// Package seeded makes property tests repeatable.
package seeded

import (
	"flag"
	"strconv"

	_ "pgregory.net/rapid" // It defines the flags.
)

// Rapid fixes rapid's seed and its number of checks. Call it from TestMain,
// before flags are parsed, so that -rapid.seed and -rapid.checks can still ask
// for a wider search.
func Rapid(checks int) {
	for name, value := range map[string]string{"seed": "1", "checks": strconv.Itoa(checks), "nofailfile": "true"} {
		if err := flag.Set("rapid."+name, value); err != nil {
			panic(err)
		}
	}
}
