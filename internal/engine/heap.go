package engine

import "container/heap"

// ranking yields items from the first in its order to the last, and lets the first change its key.
type ranking[T any] struct{ heap heapOf[T] }

func rank[T any](items []T, compare func(a, b T) int) ranking[T] {
	r := ranking[T]{heapOf[T]{items, compare}}
	r.reorder()
	return r
}

func (r *ranking[T]) empty() bool { return len(r.heap.items) == 0 }
func (r *ranking[T]) first() T    { return r.heap.items[0] }
func (r *ranking[T]) dropFirst()  { heap.Pop(&r.heap) }
func (r *ranking[T]) fixFirst()   { heap.Fix(&r.heap, 0) }
func (r *ranking[T]) reorder()    { heap.Init(&r.heap) }

type heapOf[T any] struct {
	items   []T
	compare func(a, b T) int
}

func (h *heapOf[T]) Len() int           { return len(h.items) }
func (h *heapOf[T]) Less(i, j int) bool { return h.compare(h.items[i], h.items[j]) < 0 }
func (h *heapOf[T]) Swap(i, j int)      { h.items[i], h.items[j] = h.items[j], h.items[i] }
func (h *heapOf[T]) Push(item any)      { h.items = append(h.items, item.(T)) }

func (h *heapOf[T]) Pop() any {
	h.items = h.items[:len(h.items)-1]
	return nil
}
