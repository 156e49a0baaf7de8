package simulate

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/explain/forecast"
	"github.com/sluice/sluice/internal/explain/lint"
	"github.com/sluice/sluice/internal/workload"
)

// Report is the result of a simulation. Its JSON is stable: fields and values may be added, but none is removed or changes its meaning. A
// field whose value is not known is absent.
type Report struct {
	// Time is when the files are applied.
	Time metav1.Time `json:"time"`
	// Jobs are those of the files in their order, and then the cluster's.
	Jobs        []Job     `json:"jobs"`
	Warnings    []Warning `json:"warnings"`
	Assumptions []string  `json:"assumptions"`
	// Changes are given for files that are applied to a live cluster. They are of all namespaces.
	Changes []Change `json:"changes,omitempty"`
	// Workloads are those that the jobs of the files would get.
	Workloads []*kueue.Workload `json:"-"`
}

// NotQueued is the outcome of a job that gets no Workload because it needs none.
const NotQueued forecast.Outcome = "NotQueued"

// Job is the future of one job.
type Job struct {
	api.Object
	// Source is absent for a job that is only in the cluster. Workload is absent if the Workload does not exist yet.
	Source       *Source             `json:"source,omitempty"`
	Workload     string              `json:"workload,omitempty"`
	LocalQueue   string              `json:"localQueue,omitempty"`
	ClusterQueue string              `json:"clusterQueue,omitempty"`
	Priority     *int32              `json:"priority,omitempty"`
	Requests     corev1.ResourceList `json:"requests,omitempty"`

	Outcome        forecast.Outcome `json:"outcome"`
	EstimatedStart *metav1.Time     `json:"estimatedStart,omitempty"`
	Cause          string           `json:"cause,omitempty"`
	Blocker        *api.Object      `json:"blocker,omitempty"`
	Runs           []Span           `json:"runs,omitempty"`
}

// Span is one run of a job.
type Span struct {
	Start    metav1.Time  `json:"start"`
	End      *metav1.Time `json:"end,omitempty"`
	PodSets  []PodSet     `json:"podSets"`
	Eviction *Eviction    `json:"eviction,omitempty"`
}

// PodSet is what one pod set is given.
type PodSet struct {
	Name    string                         `json:"name"`
	Count   *int32                         `json:"count,omitempty"`
	Flavors map[corev1.ResourceName]string `json:"flavors,omitempty"`
	// Domains are absent unless the pods are placed by topology.
	Domains []Domain `json:"domains,omitempty"`
}

// Domain is a node, or a value for each level of a Topology that does not end with the hostname.
type Domain struct {
	Values []string `json:"values"`
	Count  int32    `json:"count"`
}

// Eviction says why a run ends early. The reason is that of a Workload's Evicted condition.
type Eviction struct {
	Reason    string      `json:"reason"`
	Preemptor *api.Object `json:"preemptor,omitempty"`
}

// Warning is a likely mistake. One about the configuration has no object and no source.
type Warning struct {
	Code    lint.Code   `json:"code"`
	Message string      `json:"message"`
	Object  *api.Object `json:"object,omitempty"`
	Source  *Source     `json:"source,omitempty"`
}

// These are the codes of the warnings that only a simulation gives.
const (
	duplicateObject lint.Code = "DuplicateObject"
	configuration   lint.Code = "Configuration"
	noEffect        lint.Code = "NoEffect"
	tooManyWaiting  lint.Code = "TooManyWaiting"
)

func (d *document) object(part string) api.Object {
	return api.Object{APIVersion: d.GetAPIVersion(), Kind: d.GetKind(), Namespace: d.GetNamespace(), Name: d.GetName(), Part: part}
}

// warn adds a warning about a document once, even if it is true of several of its Workloads.
func (w *world) warn(doc *document, code lint.Code, message string) {
	if !slices.Contains(doc.warnings, message) {
		doc.warnings = append(doc.warnings, message)
		w.report.Warnings = append(w.report.Warnings, Warning{Code: code, Message: message, Object: new(doc.object("")), Source: doc.source})
	}
}

func (w *world) warnAll(doc *document, found []lint.Mistake) {
	for _, mistake := range found {
		w.warn(doc, mistake.Code, mistake.Message)
	}
}

// jobNames maps the Workloads that the files lead to, by UID, to the objects in the files.
type jobNames map[types.UID]api.Object

func (n jobNames) of(wl *kueue.Workload) *api.Object {
	if wl == nil {
		return nil
	}
	job, inFiles := n[wl.UID]
	if !inFiles {
		job = api.ObjectOf(wl)
	}
	return &job
}

// reportJobs fills in the jobs of the report.
func (w *world) reportJobs(result *forecast.Forecast, submissions []submission, uids []types.UID) {
	w.report.Assumptions = append(result.Assumptions, w.report.Assumptions...)
	estimates, names := map[types.UID]forecast.Estimate{}, jobNames{}
	for _, e := range result.Estimates {
		estimates[e.Workload.UID] = e
	}
	for i, s := range submissions {
		if s.wl != nil && s.doc.typed == nil {
			names[uids[i]], w.report.Workloads = s.doc.object(s.part), append(w.report.Workloads, s.wl)
		}
	}
	for i, s := range submissions {
		job := Job{Object: s.doc.object(s.part), Outcome: s.outcome, Cause: s.cause}
		if e, unreported := estimates[uids[i]]; unreported {
			job = names.describe(e)
			delete(estimates, uids[i])
		} else if s.wl != nil {
			continue // It has finished, or both it and its job are in the files.
		}
		job.Source = s.doc.source
		w.report.Jobs = append(w.report.Jobs, job)
	}
	for _, e := range result.Estimates {
		evicted := !workload.Leaving(e.Workload) && slices.ContainsFunc(e.Runs, func(run forecast.Run) bool { return run.Eviction != nil })
		if _, unreported := estimates[e.Workload.UID]; unreported && (w.opts.AllNamespaces || e.Workload.Namespace == w.opts.Namespace || evicted) {
			w.report.Jobs = append(w.report.Jobs, names.describe(e))
		}
	}
}

func (n jobNames) describe(e forecast.Estimate) Job {
	job := Job{
		Object: *n.of(e.Workload), LocalQueue: e.Workload.Spec.QueueName, ClusterQueue: e.ClusterQueue, Priority: new(workload.Priority(e.Workload)),
		Requests: api.TotalRequests(e.Requests), Outcome: e.Outcome, EstimatedStart: api.TimeOrNil(e.Start), Cause: e.Cause, Blocker: n.of(e.Blocker),
	}
	if !strings.HasPrefix(string(e.Workload.UID), newUIDPrefix) {
		job.Workload = e.Workload.Name
	}
	for _, run := range e.Runs {
		span := Span{Start: metav1.NewTime(run.Start), End: api.TimeOrNil(run.End)}
		for _, given := range run.Admission.PodSetAssignments {
			podSet := PodSet{Name: given.Name, Count: given.Count, Flavors: given.Flavors}
			for _, domain := range workload.DecodeTopology(given.TopologyAssignment) {
				podSet.Domains = append(podSet.Domains, Domain(domain))
			}
			span.PodSets = append(span.PodSets, podSet)
		}
		if run.Eviction != nil {
			span.Eviction = &Eviction{Reason: run.Eviction.Reason, Preemptor: n.of(run.Eviction.Preemptor)}
		}
		job.Runs = append(job.Runs, span)
	}
	return job
}
