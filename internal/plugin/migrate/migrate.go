// Package migrate hands a cluster over from a running Kueue to Sluice, and back.
//
// It may be interrupted at any point, and two rules keep that safe. First, the incoming operator's webhooks are stored before the outgoing
// one's are deleted. Every API server learns of both changes in that order, through one watch, so no new job escapes both. Second, the
// incoming operator cannot lead until the outgoing one has stopped, because the migration keeps its Lease. Each step can be repeated, and a
// ConfigMap records which are done.
package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/sluice/sluice/internal/kube/write"
)

// Options say what is handed over.
type Options struct {
	Cluster        *rest.Config
	KueueNamespace string
	// Back hands the cluster to Kueue again.
	Back bool
	// Manifests install Sluice. Image, unless it is empty, replaces theirs.
	Manifests []*unstructured.Unstructured
	Image     string
	// Configuration, unless it is nil, is carried over in place of Kueue's file.
	Configuration []byte
	// Timeout is how long each wait may take.
	Timeout time.Duration
}

// Report is what a migration would change. Its JSON is stable: fields are only ever added.
type Report struct {
	Findings []Finding `json:"findings"`
	Steps    []Step    `json:"steps"`
	// Configuration is the file that Sluice gets.
	Configuration string `json:"configuration,omitempty"`
}

// Step is one part of a migration.
type Step struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Done        bool   `json:"done"`

	take func(context.Context) error
}

// Migration is one direction of the handover. It continues from wherever an earlier run stopped.
type Migration struct {
	opts    Options
	kube    kubernetes.Interface
	dynamic dynamic.Interface
	writer  *write.Writer

	kueue  *installation
	sluice *bundle // nil on the way back
	record *record

	findings []Finding
	// claimForms has the results of formUnknownToKueue by template, since many jobs share one.
	claimForms map[cache.ObjectName]string
}

// Plan reads the installations, and changes nothing.
func Plan(ctx context.Context, opts Options) (*Migration, error) {
	opts.Cluster = rest.CopyConfig(opts.Cluster)
	// Warnings would be about our probe Job, or about other people's objects that we only patch.
	opts.Cluster.WarningHandler, opts.Cluster.WarningHandlerWithContext = nil, rest.NoWarnings{}
	kube, kubeErr := kubernetes.NewForConfig(opts.Cluster)
	client, err := dynamic.NewForConfig(opts.Cluster)
	if err := cmp.Or(kubeErr, err); err != nil {
		return nil, err
	}
	m := &Migration{opts: opts, kube: kube, dynamic: client, writer: write.New(write.Options{FieldManager: fieldManager}), findings: []Finding{}}
	m.claimForms = map[cache.ObjectName]string{}
	if m.kueue, err = m.findKueue(ctx); err != nil {
		return nil, err
	}
	if m.record, err = m.readRecord(ctx); err != nil {
		return nil, err
	}
	if m.record.Back != opts.Back {
		m.record.Back, m.record.Done = opts.Back, nil
	}
	if opts.Back {
		if m.record.version == "" {
			return nil, fmt.Errorf("there is no takeover to undo: namespace %s has no ConfigMap %s", opts.KueueNamespace, recordName)
		}
		return m, nil
	}
	if m.sluice, err = m.prepare(); err != nil {
		return nil, err
	}
	if m.Finished() && (*m.kueue.deployment.Spec.Replicas > 0 || len(m.kueue.callers) > 0) {
		m.record.Done = nil // Something has brought Kueue back.
		if opts.Configuration == nil {
			m.block("Kueue is back, and a second takeover would replace Sluice's configuration with Kueue's: give the one that Sluice has now with --config",
				"Deployment "+m.sluice.Namespace+"/"+m.sluice.Deployment)
		}
	}
	if m.Begun() && !m.Finished() && m.record.Sluice != m.sluice.operatorRef {
		return nil, fmt.Errorf("the takeover began with Sluice in namespace %s: give the same manifests again, or undo it with --back", m.record.Sluice.Namespace)
	}
	return m, nil
}

// Begun reports whether an earlier run has taken steps in this direction.
func (m *Migration) Begun() bool { return len(m.record.Done) > 0 }

// Finished reports whether there is nothing left to do.
func (m *Migration) Finished() bool {
	return !slices.ContainsFunc(m.Steps(), func(s Step) bool { return !s.Done })
}

// Steps returns all steps in order, including those that are done.
func (m *Migration) Steps() []Step {
	steps := m.stepsBack()
	if !m.opts.Back {
		steps = m.stepsForward()
	}
	for i := range steps {
		steps[i].Done = slices.Contains(m.record.Done, steps[i].Name)
	}
	return steps
}

// Report inspects every queue and job, and changes nothing.
func (m *Migration) Report(ctx context.Context) (*Report, error) {
	inspect, report := m.inspectForBack, &Report{Steps: m.Steps()}
	if !m.opts.Back {
		inspect, report.Configuration = m.inspect, string(m.sluice.configuration)
	}
	err := inspect(ctx)
	report.Findings = m.findings
	return report, err
}

// Apply takes the steps that are left, and calls begin before each.
func (m *Migration) Apply(ctx context.Context, begin func(Step)) error {
	steps := m.Steps()
	if !m.opts.Back && m.sluice.placeholder && !slices.Contains(m.record.Done, installStep) {
		return errors.New("no image of Sluice is published: push one to your registry, and name it with --image")
	}
	for i, step := range steps {
		if step.Done {
			continue
		}
		begin(step)
		err := step.take(ctx)
		// The last step of the way back deletes the record, which must not be written again.
		m.record.Done = append(m.record.Done, step.Name)
		if err == nil && (!m.opts.Back || i < len(steps)-1) {
			err = m.writeRecord(ctx)
		}
		if err != nil {
			return fmt.Errorf("step %s: %w\n  Run the same command again to go on", step.Name, err)
		}
	}
	return nil
}
