package engine

// Memory is what an engine knows that no object says: who has preempted whom. It never changes.
type Memory struct{ history history }

// Memory returns a copy of it, with which another engine decides as this one would.
func (e *Engine) Memory() Memory { return Memory{e.history.clone()} }

// Recall takes over another engine's memory. It comes after the objects, since new quota wipes the memory.
func (e *Engine) Recall(m Memory) {
	e.refresh()
	e.history = m.history.clone()
}

func (h history) clone() history {
	cloned := make(history, len(h))
	for preemptor, victims := range h {
		cloned[preemptor] = victims.Clone()
	}
	return cloned
}
