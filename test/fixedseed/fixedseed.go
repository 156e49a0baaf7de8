// Package fixedseed makes the property tests that import it try the same cases in every run.
// To try others, pass -rapid.seed=0.
package fixedseed

import (
	"flag"

	_ "pgregory.net/rapid" // It defines the flag.
)

func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}
