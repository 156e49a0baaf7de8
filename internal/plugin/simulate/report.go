package simulate

import (
	"fmt"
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

// Report is the result of a simulation. Its JSON is a promise: fields and values may be added, but none
// is removed or changes its meaning. What is not known is absent.
type Report struct {
	// Time is when the files are applied.
	Time metav1.Time `json:"time"`
	// Jobs are those of the files in their order, and then the cluster's.
	Jobs        []Job     `json:"jobs"`
	Warnings    []Warning `json:"warnings"`
	Assumptions []string  `json:"assumptions"`
	// Workloads are those that the jobs of the files would get.
	Workloads []*kueue.Workload `json:"-"`
}

// Object names a job or a queue.
type Object = api.Object

// NotQueued is the outcome of a job that gets no Workload because it needs none.
const NotQueued forecast.Outcome = "NotQueued"

// Job is the future of one job.
type Job struct {
	Object
	// Source is absent for a job of the cluster, and Workload for one that does not exist yet.
	Source       *Source             `json:"source,omitempty"`
	Workload     string              `json:"workload,omitempty"`
	LocalQueue   string              `json:"localQueue,omitempty"`
	ClusterQueue string              `json:"clusterQueue,omitempty"`
	Priority     *int32              `json:"priority,omitempty"`
	Requests     corev1.ResourceList `json:"requests,omitempty"`

	Outcome        forecast.Outcome `json:"outcome"`
	EstimatedStart *metav1.Time     `json:"estimatedStart,omitempty"`
	Cause          string           `json:"cause,omitempty"`
	Blocker        *Object          `json:"blocker,omitempty"`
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
	Reason    string  `json:"reason"`
	Preemptor *Object `json:"preemptor,omitempty"`
}

// Warning is a likely mistake. One about the configuration has no object and no source.
type Warning struct {
	Code    lint.Code `json:"code"`
	Message string    `json:"message"`
	Object  *Object   `json:"object,omitempty"`
	Source  *Source   `json:"source,omitempty"`
}

// The codes of what only a simulation finds.
const (
	duplicateObject lint.Code = "DuplicateObject"
	configuration   lint.Code = "Configuration"
	noEffect        lint.Code = "NoEffect"
	tooManyWaiting  lint.Code = "TooManyWaiting"
)

func (d *document) object(part string) Object {
	return Object{APIVersion: d.GetAPIVersion(), Kind: d.GetKind(), Namespace: d.GetNamespace(), Name: d.GetName(), Part: part}
}

// warn says a thing once, however many Workloads of a document it is true of.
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

func listed(names []string) string {
	const most = 8
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// names has what the files call the Workloads that they lead to.
type names map[types.UID]Object

func (n names) of(wl *kueue.Workload) *Object {
	if wl == nil {
		return nil
	}
	job, inFiles := n[wl.UID]
	if !inFiles {
		job = api.ObjectOf(wl)
	}
	return &job
}

// tell fills in the jobs of the report.
func (w *world) tell(played *forecast.Forecast, submissions []submission, uids []types.UID) {
	w.report.Assumptions = append(played.Assumptions, w.report.Assumptions...)
	estimates, called := map[types.UID]forecast.Estimate{}, names{}
	for _, e := range played.Estimates {
		estimates[e.Workload.UID] = e
	}
	for i, s := range submissions {
		if s.wl != nil && s.doc.typed == nil {
			called[uids[i]], w.report.Workloads = s.doc.object(s.part), append(w.report.Workloads, s.wl)
		}
	}
	for i, s := range submissions {
		job := Job{Object: s.doc.object(s.part), Outcome: s.outcome, Cause: s.cause}
		if e, untold := estimates[uids[i]]; untold {
			job = called.describe(e)
			delete(estimates, uids[i])
		} else if s.wl != nil {
			continue // It has finished, or both it and its job are in the files.
		}
		job.Source = s.doc.source
		w.report.Jobs = append(w.report.Jobs, job)
	}
	for _, e := range played.Estimates {
		evicted := !workload.Leaving(e.Workload) && slices.ContainsFunc(e.Runs, func(run forecast.Run) bool { return run.Eviction != nil })
		if _, untold := estimates[e.Workload.UID]; untold && (w.opts.AllNamespaces || e.Workload.Namespace == w.opts.Namespace || evicted) {
			w.report.Jobs = append(w.report.Jobs, called.describe(e))
		}
	}
}

func (n names) describe(e forecast.Estimate) Job {
	job := Job{
		Object: *n.of(e.Workload), LocalQueue: e.Workload.Spec.QueueName, ClusterQueue: e.ClusterQueue, Priority: new(workload.Priority(e.Workload)),
		Requests: api.TotalRequests(e.Requests), Outcome: e.Outcome, EstimatedStart: api.TimeOrNil(e.Start), Cause: e.Cause, Blocker: n.of(e.Blocker),
	}
	if !strings.HasPrefix(string(e.Workload.UID), madeUp) {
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
