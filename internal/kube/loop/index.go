package loop

import "k8s.io/client-go/tools/cache"

// Indexed returns the cached objects that have a value in an index, which must exist.
func Indexed[T any](indexer cache.Indexer, index, value string) []T {
	objects, _ := indexer.ByIndex(index, value) // It fails only for an index that was never added.
	typed := make([]T, len(objects))
	for i, obj := range objects {
		typed[i] = obj.(T)
	}
	return typed
}

// Cached returns the object of that name in an informer's store, or nil.
func Cached[T any](store cache.Store, name cache.ObjectName) *T {
	obj, _, _ := store.GetByKey(name.String()) // An informer's store never fails.
	typed, _ := obj.(*T)
	return typed
}
