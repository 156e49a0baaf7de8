package loop

// namespaced is a key that is, or embeds, a cache.ObjectName.
type namespaced interface {
	Parts() (namespace, name string)
}

// turns orders the keys of a loop: namespaces take turns, and each one's keys keep their order. So a flood in
// one namespace delays another's key by one sync, and not by the whole backlog. The workqueue locks it.
type turns[K comparable] struct {
	// next has each namespace that has keys, once.
	next []string
	keys map[string][]K
	size int
}

func (t *turns[K]) Push(key K) {
	var namespace string
	if key, ok := any(key).(namespaced); ok {
		namespace, _ = key.Parts()
	}
	if len(t.keys[namespace]) == 0 {
		t.next = append(t.next, namespace)
	}
	t.keys[namespace] = append(t.keys[namespace], key)
	t.size++
}

func (t *turns[K]) Pop() K {
	namespace := t.next[0]
	keys := t.keys[namespace]
	key := keys[0]
	clear(keys[:1])
	if t.next = t.next[1:]; len(keys) > 1 {
		t.keys[namespace], t.next = keys[1:], append(t.next, namespace)
	} else {
		delete(t.keys, namespace)
	}
	t.size--
	return key
}

func (t *turns[K]) Len() int { return t.size }

// Touch leaves a key that is added again in its place.
func (t *turns[K]) Touch(K) {}
