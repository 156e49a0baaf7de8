package loop

import (
	"fmt"

	"k8s.io/client-go/tools/cache"
)

// Watch calls changed for every event of informer, whose objects are of type *T. The old object is nil
// for an add and the current one for a delete. An object that was deleted and created again while the
// watch was down arrives as one call with two UIDs.
func Watch[T any](informer cache.SharedInformer, changed func(old, cur *T)) (cache.ResourceEventHandlerRegistration, error) {
	registration, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { changed(nil, obj.(*T)) },
		UpdateFunc: func(old, cur any) { changed(old.(*T), cur.(*T)) },
		DeleteFunc: func(obj any) {
			if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
				obj = tombstone.Obj
			}
			// A tombstone is empty only if no handler was ever given the object, so there is nothing to undo.
			if old, ok := obj.(*T); ok {
				changed(old, nil)
			}
		},
	})
	if err != nil {
		return nil, fmt.Errorf("watching %T: %w", new(T), err)
	}
	return registration, nil
}

// WatchEach calls touched with each version of an object that an event of informer carries: the old one,
// then the current one.
func WatchEach[T any](informer cache.SharedInformer, touched func(*T)) error {
	_, err := Watch(informer, func(old, cur *T) {
		if old != nil {
			touched(old)
		}
		if cur != nil {
			touched(cur)
		}
	})
	return err
}
