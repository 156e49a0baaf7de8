package spelling

import "testing"

func TestHint(t *testing.T) {
	known := []string{"low", "high", "production", "highs"}
	for name, want := range map[string]string{
		"hihg":      ` (did you mean "high"?)`,
		"prodction": ` (did you mean "production"?)`,
		"higha":     ` (did you mean "high"?)`,
		"urgent":    "",
		"x":         "",
	} {
		if got := Hint(name, known); got != want {
			t.Errorf("Hint(%q) = %q, want %q", name, got, want)
		}
	}
}
