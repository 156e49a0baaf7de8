package migrate

import (
	"context"
	"errors"
	"slices"
)

// stepsBack undo a takeover that has come any part of the way.
func (m *Migration) stepsBack() []Step {
	r := m.record
	return []Step{
		{Name: "stop-admitting", take: inOrder(m.editSluicesEntries(m.exempt), func(ctx context.Context) error { return m.hold(ctx, r.Sluice.Lease) }),
			Description: "Take Sluice's Lease. Its webhooks go on holding new jobs"},
		{Name: "restore-crds", take: m.restoreCRDs,
			Description: "Put Kueue's CRDs back in place"},
		{Name: "start-kueue", take: m.startKueue,
			Description: "Start Deployment " + r.Kueue.Namespace + "/" + r.Kueue.Deployment + ", which cannot lead yet"},
		{Name: "return-jobs", take: inOrder(m.returnWorkloads, m.returnJobs, m.returnPods),
			Description: "Give Kueue's field manager the status of each Workload, and pods what Kueue puts on them"},
		{Name: "restore-webhooks", take: inOrder(m.restoreWebhooks, m.awaitWebhooks),
			Description: "Put Kueue's webhooks back"},
		// Sluice gates new pods in its own way until it has stopped. From then on an API server that has not learnt of
		// Kueue's webhooks still calls Sluice's, in vain, so an answer is Kueue's.
		{Name: "stop-sluice", take: inOrder(m.stopSluice, m.awaitWebhooks, m.returnPods),
			Description: "Remove Sluice's webhooks, scale its Deployment to 0, and put Kueue's APIServices back"},
		{Name: "start-admitting", take: inOrder(m.promoteKueue, m.deleteRecord),
			Description: "Let Kueue lead"},
	}
}

func (m *Migration) restoreCRDs(ctx context.Context) error {
	return m.replace(ctx, slices.DeleteFunc(ofKind(m.record.Objects, crdKind), func(saved *document) bool {
		return slices.ContainsFunc(m.kueue.crds, func(live *document) bool { return live.GetName() == saved.GetName() })
	})...)
}

func (m *Migration) startKueue(ctx context.Context) error {
	if err := m.copyKubeconfigs(ctx, m.record.Sluice, m.record.Kueue); err != nil {
		return err
	}
	if _, err := m.scale(ctx, m.record.Kueue, m.record.Replicas); err != nil {
		return err
	}
	return m.awaitAvailable(ctx, m.record.Kueue)
}

func (m *Migration) restoreWebhooks(ctx context.Context) error {
	saved := ofKind(m.record.Objects, mutatingKind, validatingKind)
	if err := m.replace(ctx, saved...); err != nil {
		return err
	}
	return m.awaitCAs(ctx, saved)
}

func (m *Migration) stopSluice(ctx context.Context) error {
	callers, err := m.callersOfSluice(ctx)
	if err == nil {
		err = m.delete(ctx, callers...)
	}
	if err != nil {
		return err
	}
	return errors.Join(m.stop(ctx, m.record.Sluice), m.replace(ctx, ofKind(m.record.Objects, apiServiceKind)...), m.delete(ctx, guard()...))
}

// promoteKueue frees Sluice's Lease too, which would otherwise keep a later installation from ever leading.
func (m *Migration) promoteKueue(ctx context.Context) error {
	return errors.Join(m.letGo(ctx, m.record.Kueue.Lease), m.letGo(ctx, m.record.Sluice.Lease))
}
