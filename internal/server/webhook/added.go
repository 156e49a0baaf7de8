package webhook

import (
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
)

// Added returns the entries that a leader would add to the shipped ones if every enabled kind were installed.
// A takeover needs them before anyone leads.
func Added(shipped []registrationv1.MutatingWebhook, mutating bool, opts jobkind.Options, withDefault []string) ([]registrationv1.MutatingWebhook, error) {
	catalog, err := builtin.NewCatalog(opts)
	if err != nil || len(shipped) == 0 {
		return nil, err
	}
	w := wanted{namespaces: opts.Selector(), unlabelled: opts.ManageUnlabelled, withDefault: slices.Sorted(slices.Values(withDefault))}
	for _, kind := range catalog.Suspendable() {
		w.kinds = append(w.kinds, jobSubject(kind))
	}
	w.addGated(func(kind schema.GroupKind) bool { return catalog.Lookup(kind).Queued })
	return w.entries(shipped, mutating), nil
}

// addGated asks for those of the kinds without a suspend switch that are queued.
func (w *wanted) addGated(queued func(schema.GroupKind) bool) {
	for _, kind := range gatedpods.ParentKinds {
		if queued(kind.GVK.GroupKind()) {
			w.kinds, w.parented = append(w.kinds, parentSubject(kind)), true
		}
	}
	if queued(jobkind.PodKind) {
		w.kinds, w.parented = append(w.kinds, podSubject(standsAlone())), true
	}
}
