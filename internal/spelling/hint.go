// Package spelling suggests the name that was probably meant.
package spelling

import (
	"fmt"
	"slices"
)

// Hint returns ` (did you mean "x"?)` for the known name that is closest to name, or nothing if none is close.
func Hint(name string, known []string) string {
	hint, least := "", min(len(name)/3+1, 3)+1
	for _, candidate := range slices.Sorted(slices.Values(known)) {
		if edits := distance(name, candidate); edits < least {
			hint, least = fmt.Sprintf(" (did you mean %q?)", candidate), edits
		}
	}
	return hint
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
