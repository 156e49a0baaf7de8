package engine

import "github.com/sluice/sluice/internal/workload"

// mayRegrow reports whether there are quota and nodes for the reclaimable pods that w asks to have back.
func (e *Engine) mayRegrow(w *entry) bool {
	// One that scales up never asks for more than was admitted.
	return !w.outgrown && (workload.ScalesUp(w.obj) || w.admittedAll(false)) && w.couldRegrow() && e.couldRetakeNodes(w)
}

// postponeScaleUp lets w run on at its present size.
func (e *Engine) postponeScaleUp(w *entry) {
	e.unanswered.Delete(w)
	e.scalingUp.Insert(w)
	if needsSecondPass(w.obj) {
		e.secondPass(w)
	}
}

// retryScaleUps asks again for those that have room now. There are few, so each pass looks at all.
func (e *Engine) retryScaleUps() {
	for w := range e.scalingUp {
		switch {
		case w.role != running || w.busy() || !workload.ScalesUp(w.obj):
			// It returns through putHolder, if it still has to.
			e.scalingUp.Delete(w)
		case e.mayRegrow(w):
			e.scalingUp.Delete(w)
			e.unanswered.Insert(w)
		}
	}
}
