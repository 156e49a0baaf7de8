package placement

import (
	"iter"

	corev1 "k8s.io/api/core/v1"

	"github.com/sluice/sluice/internal/engine/quota"
)

// This file shows what placement reads of nodes and pods to those who count them for people, so that both count alike.

func (as amounts) all() iter.Seq2[corev1.ResourceName, quota.Amount] {
	return func(yield func(corev1.ResourceName, quota.Amount) bool) {
		for _, a := range as {
			if !yield(a.name, a.value) {
				return
			}
		}
	}
}

// Allocatable returns what the node has for pods.
func (n *Node) Allocatable() iter.Seq2[corev1.ResourceName, quota.Amount] { return n.allocatable.all() }

// Unusable says why no pod can go to the node, such as "cordoned", or returns "".
func (n *Node) Unusable() string { return n.unusable() }

// Requests returns what a pod from NewPod takes of its node.
func (p *Pod) Requests() iter.Seq2[corev1.ResourceName, quota.Amount] { return p.requests.all() }

// PathOf returns a node's value at each level, and whether the node is in scope.
func (s *Scope) PathOf(node *Node) (path []string, inScope bool) {
	path = s.pathOf(node)
	return path, path != nil
}
