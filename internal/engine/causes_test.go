package engine

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/workload"
)

// This file reads messages as a person would. It shares no code with package cause, so that a fault there cannot hide itself.

var (
	flavorClause  = regexp.MustCompile(`flavor "(\w+)" ((?:has too little|can give at most) [^;]*)`)
	tooLittleFree = regexp.MustCompile(`has too little (\S+) free \((\S+) needed\)`)
	tooLittleEver = regexp.MustCompile(`can give at most (\S+) (\S+) \((\S+) needed\)`)
	anyShortages  = regexp.MustCompile(`has too little \S+ free \([^)]*\)( and has too little \S+ free \([^)]*\))*`)
)

// saysNoMoreThan reports whether two messages are the same, but for shortages that only the second names.
func saysNoMoreThan(kept, fresh string) bool {
	if kept == fresh || anyShortages.ReplaceAllString(kept, "…") != anyShortages.ReplaceAllString(fresh, "…") {
		return kept == fresh
	}
	named := anyShortages.FindAllString(fresh, -1)
	for i, shortages := range anyShortages.FindAllString(kept, -1) {
		if !sets.New(strings.Split(named[i], " and ")...).HasAll(strings.Split(shortages, " and ")...) {
			return false
		}
	}
	return true
}

// checkStoredCauses asks the model about each amount in the stored cause of each line's head. Those further back may lag.
func (w *world) checkStoredCauses() {
	w.t.Helper()
	m := w.model()
	for _, name := range w.namesIn("waiting") {
		wl := m.workloads[name]
		cq, stored, e := m.queueOf(wl), workload.Condition(wl, workload.QuotaReserved), w.engine.entries[wl.UID]
		if cq == nil || stored == nil || e.line == nil || e.line.head != e {
			continue
		}
		now, later := m.usage()
		m.addBlocks(now, cq)
		for _, clause := range flavorClause.FindAllStringSubmatch(stored.Message, -1) {
			for _, said := range tooLittleFree.FindAllStringSubmatch(clause[2], -1) {
				need := load{{clause[1], corev1.ResourceName(said[1])}: units(resource.MustParse(said[2]))}
				if m.fits(cq.Name, need, now) && m.fits(cq.Name, need, later) {
					w.fail("%s says %q, but that much is free", name, said[0])
				}
				w.causesJudged++
			}
			for _, said := range tooLittleEver.FindAllStringSubmatch(clause[2], -1) {
				most := m.free(cq.Name, FlavorResource{clause[1], corev1.ResourceName(said[2])}, nil)
				if most != units(resource.MustParse(said[1])) || most >= units(resource.MustParse(said[3])) {
					w.fail("%s says %q, but the flavor can give %v thousandths", name, said[0], most)
				}
				w.causesJudged++
			}
		}
	}
}
