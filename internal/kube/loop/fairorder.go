package loop

// namespaced is a key that is, or embeds, a cache.ObjectName.
type namespaced interface {
	Parts() (namespace, name string)
}

// fairOrder orders the keys of a queue: namespaces take turns, and each one's keys keep their order. So a flood in
// one namespace delays another's key by one sync, and not by the whole backlog.
type fairOrder[K comparable] struct {
	// next lists the namespaces that have keys, each once, in the order of their turns.
	next []string
	keys map[string][]K
	size int
}

func (o *fairOrder[K]) push(key K) {
	var namespace string
	if key, ok := any(key).(namespaced); ok {
		namespace, _ = key.Parts()
	}
	if len(o.keys[namespace]) == 0 {
		o.next = append(o.next, namespace)
	}
	o.keys[namespace] = append(o.keys[namespace], key)
	o.size++
}

func (o *fairOrder[K]) pop() K {
	namespace := o.next[0]
	o.next = o.next[1:]
	keys := o.keys[namespace]
	key := keys[0]
	clear(keys[:1])
	if len(keys) > 1 {
		o.keys[namespace], o.next = keys[1:], append(o.next, namespace)
	} else {
		delete(o.keys, namespace)
	}
	o.size--
	return key
}
