// Package simulate says what would happen if some files were applied to an empty cluster or to a live one. It stands in for the API server
// and the webhooks, makes the Workloads with the operator's own code, and leaves the rest to a forecast. It writes nothing.
package simulate

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/cli-runtime/pkg/resource"
	kubescheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/explain/forecast"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
)

// Options say what is simulated.
type Options struct {
	Files resource.FilenameOptions
	Stdin io.Reader
	// ConfigFile is the operator's configuration. It may be empty.
	ConfigFile string
	// Cluster is configured as for a dynamic client. It is nil for files alone.
	Cluster rest.Interface
	// Server is the release of the cluster. If it is nil, pods are defaulted as by the oldest supported Kubernetes.
	Server *version.Info
	// Namespace is for the objects that name none. Of the cluster's jobs, only its own are reported unless AllNamespaces is set.
	Namespace     string
	AllNamespaces bool
	// Now is when the files are applied. A cluster is read at Present, and played forward if that is set and earlier.
	Now, Present time.Time
}

// ForbiddenError means that the user may not read the cluster's state. Objects are those of the files, which the operator may still try.
type ForbiddenError struct {
	error
	Objects []*unstructured.Unstructured
}

// Run simulates. If the cluster would refuse any of the files, it fails with all such problems.
func Run(ctx context.Context, opts Options) (*Report, error) {
	opts.Now = opts.Now.Truncate(time.Second)
	w := &world{opts: opts, scheme: runtime.NewScheme(), definitions: map[schema.GroupVersionKind]*definition{}, byKey: map[key]*document{}, listedPods: map[string][][]byte{}}
	if err := errors.Join(kubescheme.AddToScheme(w.scheme), kueue.AddToScheme(w.scheme), sluice.AddToScheme(w.scheme)); err != nil {
		return nil, err
	}
	w.report = Report{Time: metav1.NewTime(opts.Now), Jobs: []Job{}, Warnings: []Warning{}}
	files, err := read(opts.Files, opts.Stdin)
	switch {
	case err != nil:
		return nil, err
	case len(files) == 0 && (opts.Cluster == nil || len(opts.Files.Filenames) > 0):
		return nil, errors.New("there is no object in the files")
	}
	others, err := w.configure(ctx, slices.Clone(files))
	if err == nil && opts.Cluster != nil {
		err = w.readCluster(ctx)
	}
	if apierrors.IsForbidden(err) {
		forbidden := &ForbiddenError{error: err}
		for _, doc := range files {
			forbidden.Objects = append(forbidden.Objects, doc.Unstructured)
		}
		return nil, forbidden
	} else if err != nil {
		return nil, err
	}
	if opts.Cluster != nil && !opts.Present.IsZero() && opts.Now.After(opts.Present) {
		if err := w.playForward(ctx); err != nil {
			return nil, err
		}
	}
	var without *forecast.Forecast
	if opts.Cluster != nil && len(files) > 0 {
		input, err := w.baseline(ctx, opts.Now)
		if err == nil {
			without, err = forecast.Play(ctx, input)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := w.load(ctx, others); err != nil {
		return nil, err
	}
	submissions, err := w.submit(ctx)
	if err != nil {
		return nil, err
	}
	input, uids, err := w.wholeInput(ctx, submissions)
	if err != nil {
		return nil, err
	}
	result, err := forecast.Play(ctx, input)
	if err != nil {
		return nil, err
	}
	w.reportJobs(result, submissions, uids)
	w.warnOfBacklogs(result, submissions, uids)
	if without != nil {
		w.reportChanges(without, result)
	}
	return &w.report, nil
}

// wholeInput is input with the nodes, pods and devices.
func (w *world) wholeInput(ctx context.Context, submissions []submission) (forecast.Input, []types.UID, error) {
	nodesAndPods, err := w.nodesAndPods(ctx)
	if err != nil {
		return forecast.Input{}, nil, err
	}
	devices := w.devices(nodesAndPods)
	input, uids := w.input(submissions)
	input.Objects = slices.Concat(input.Objects, nodesAndPods, devices)
	return input, uids, nil
}

// input returns the forecast's input, and the UID that each submission's Workload has in it.
func (w *world) input(submissions []submission) (forecast.Input, []types.UID) {
	in := forecast.Input{Config: w.cluster.Config, Now: w.opts.Now}
	var stored []*kueue.Workload
	byJob := map[key]int{}
	for _, doc := range w.documents {
		if wl, ok := doc.typed.(*kueue.Workload); ok && doc.fromCluster && !workload.Is(wl, workload.Finished) && wl.DeletionTimestamp == nil {
			w.applyPriorityClass(wl)
			byJob[jobKey(wl)], stored = len(stored), append(stored, wl)
		} else if ok && doc.fromCluster || doc.typed != nil && stateKinds[doc.GroupVersionKind()].observed {
			// A Workload that has ended is among these, since it is charged for any pods that are left.
			in.Objects = append(in.Objects, doc.typed)
		}
	}
	uids := make([]types.UID, len(submissions))
	for i, s := range submissions {
		if s.wl == nil {
			continue
		}
		if s.doc.typed != nil && s.doc.fromCluster {
			uids[i] = s.wl.UID
			continue
		}
		w.warnAll(s.doc, w.cluster.InNewWorkload(s.wl))
		if at, exists := byJob[jobKey(s.wl)]; exists && stored[at] != nil {
			stored[at] = edited(stored[at], s.wl)
			if stored[at] != nil {
				uids[i] = stored[at].UID
				if !workload.Elastic(s.wl) || !workload.HasQuota(stored[at]) {
					continue
				}
				// The answer is about the growth, if the file asks for one. It takes the place of any that is stored.
				if other := slices.IndexFunc(stored, func(wl *kueue.Workload) bool { return wl != nil && workload.Replaces(wl, stored[at]) }); other >= 0 {
					stored[other] = nil
				}
				s.wl = growthTo(s.wl, stored[at])
				if s.wl == nil {
					continue
				}
				submissions[i].wl, submissions[i].part = s.wl, api.ObjectOf(s.wl).Part
			}
		}
		arrival := *s.wl
		arrival.UID, arrival.CreationTimestamp = w.newUID(), metav1.NewTime(w.opts.Now)
		uids[i], in.Arrivals = arrival.UID, append(in.Arrivals, &arrival)
	}
	for _, wl := range slices.DeleteFunc(stored, func(wl *kueue.Workload) bool { return wl == nil }) {
		in.Objects = append(in.Objects, wl)
	}
	return in, uids
}

// applyPriorityClass gives a stored Workload the value that its class has in the files.
func (w *world) applyPriorityClass(wl *kueue.Workload) {
	if ref := wl.Spec.PriorityClassRef; ref != nil && ref.Kind == workload.WorkloadPriorityClassKind {
		kind := kueue.SchemeGroupVersion.WithKind(ref.Kind).GroupKind()
		if class := w.byKey[key{kind: kind, name: ref.Name}]; class != nil && class.source != nil {
			wl.Spec.Priority = new(class.typed.(*kueue.WorkloadPriorityClass).Value)
		}
	}
}

// edited returns a stored Workload as it would be once its job is changed to need wanted. It returns nil if the job would be stopped and
// queued with a new Workload.
func edited(stored, wanted *kueue.Workload) *kueue.Workload {
	wl := *stored
	wl.Spec.Priority, wl.Spec.PriorityClassRef = wanted.Spec.Priority, wanted.Spec.PriorityClassRef
	if !workload.HasQuota(stored) {
		wl.Spec.QueueName, wl.Spec.PodSets, wl.Spec.MaximumExecutionTimeSeconds = wanted.Spec.QueueName, wanted.Spec.PodSets, wanted.Spec.MaximumExecutionTimeSeconds
		wl.Annotations = withDefaults(wl.Annotations, nil)
		for _, key := range workload.AfterAnnotations {
			wl.Annotations[key] = wanted.Annotations[key]
		}
		return &wl
	}
	request := wanted.Spec
	if workload.Elastic(stored) && workload.Elastic(wanted) && len(request.PodSets) == len(wl.Spec.PodSets) {
		wl.Spec.PodSets, request.PodSets = slices.Clone(wl.Spec.PodSets), slices.Clone(request.PodSets)
		for i := range request.PodSets {
			count := min(request.PodSets[i].Count, wl.Spec.PodSets[i].Count)
			request.PodSets[i].Count, wl.Spec.PodSets[i].Count = count, count
		}
	}
	if stored.Spec.QueueName != request.QueueName || !workloadsync.Fits(request, &wl, gatedpods.SameShape) {
		return nil
	}
	return &wl
}

// growthTo returns the growth that takes the current slice of an elastic job to the size that is wanted, or nil if that needs none.
func growthTo(wanted, current *kueue.Workload) *kueue.Workload {
	granted := workload.Granted(current)
	if !slices.ContainsFunc(wanted.Spec.PodSets, func(podSet kueue.PodSet) bool { return podSet.Count > granted[podSet.Name] }) {
		return nil
	}
	return workloadsync.NewGrowth(current, current.Name+"-growth", wanted.Spec.PodSets)
}
