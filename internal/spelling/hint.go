// Package spelling suggests the name that was probably meant.
package spelling

import (
	"fmt"
	"slices"
)

// Hint returns ` (did you mean "x"?)` for the known name that is closest to name, or nothing if none is close.
func Hint(name string, known []string) string {
	if closest := Meant(name, known); closest != "" {
		return fmt.Sprintf(" (did you mean %q?)", closest)
	}
	return ""
}

// Meant returns the known name that is closest to name, or "" if none is close enough to be a slip.
func Meant(name string, known []string) string { return Closest(name, known, min(len(name)/3+1, 3)) }

// Closest returns the known name that is the fewest edits away from name, or "" if each takes more than maxEdits.
func Closest(name string, known []string, maxEdits int) (closest string) {
	for _, candidate := range slices.Sorted(slices.Values(known)) {
		if edits := distance(name, candidate); edits <= maxEdits {
			closest, maxEdits = candidate, edits-1
		}
	}
	return closest
}

// distance counts the insertions, deletions and substitutions that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
