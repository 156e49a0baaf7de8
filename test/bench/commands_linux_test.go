package main

import "testing"

// The scenario itself checks each answer, and that a member of one team is told of no other.
func TestEveryCommandAndViewAnswers(t *testing.T) {
	p := small("commands")
	p.seed = 1
	all, err := p.execute(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if want := 2 * len(callsOf(new(viewer), &siteFiller{site: newSite(p.seed)}, "", 0)); len(all) != want {
		t.Errorf("got %d figures, want %d", len(all), want)
	}
}
