package jobkind

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Listing returns what is known of a kind now.
func (r *Registry) Listing(kind schema.GroupKind) Listing {
	builtin, external := r.builtin[kind], slices.Contains(r.external, kind)
	if store := r.Store(kind); store != nil && !builtin.enabled {
		return Listing{Kind: store.Kind, Queued: true, Custom: true}
	}
	return builtin.listing(external)
}

func (k builtinKind) listing(external bool) Listing {
	if k.framework == "" {
		return Listing{External: external}
	}
	return Listing{Kind: k.Kind, Framework: k.framework, Queued: k.enabled, External: external}
}

// Known returns the built-in kinds, enabled or not, and those that a JobKind describes, by name.
func (r *Registry) Known() (kinds []*Kind) {
	for _, builtin := range r.builtin {
		if builtin.framework != "" {
			kinds = append(kinds, builtin.Kind)
		}
	}
	for _, store := range r.Stores() {
		kinds = append(kinds, store.Kind)
	}
	slices.SortFunc(kinds, func(a, b *Kind) int { return strings.Compare(a.name(), b.name()) })
	return slices.CompactFunc(kinds, func(a, b *Kind) bool { return a.name() == b.name() })
}
