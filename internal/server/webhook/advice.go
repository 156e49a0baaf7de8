package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"hash/maphash"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/kubernetes"
	clientcache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/internal/explain/lint"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
)

const (
	// A flavor's nodes are read for a warning only if there are no more than this.
	maxNodes = 200
	// The live reads of one review end after this long, because a warning must not make the call time out.
	readTimeout = time.Second
	// Findings are cached briefly, since many similar jobs are often submitted together.
	adviceMaxAge    = 5 * time.Second
	adviceCacheSize = 256
)

// adviser finds the mistakes that kubectl prints as warnings.
type adviser struct {
	cached lint.Cluster
	kube   kubernetes.Interface
	ours   versioned.Interface
	// nodes caches the nodes of flavors by their selector, and faultless the digests of requests that had no mistake.
	nodes, faultless *cache.LRUExpireCache
	seed             maphash.Seed
}

func newAdviser(opts Options) adviser {
	return adviser{
		cached: opts.Cluster, kube: opts.Kube, ours: opts.Kueue,
		nodes: cache.NewLRUExpireCache(adviceCacheSize), faultless: cache.NewLRUExpireCache(adviceCacheSize), seed: maphash.MakeSeed(),
	}
}

// cluster returns the cached objects, with live reads for nodes and for what may be too new to be cached.
func (a *adviser) cluster(ctx context.Context, namespace string) lint.Cluster {
	c, deadline := a.cached, time.Now().Add(readTimeout)
	c.Now = time.Now()
	c.Nodes = liveNodes(func(selector labels.Selector) []*corev1.Node {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		return a.listNodes(ctx, selector)
	})
	c.Stored = func(kind, name string) bool {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		var err error
		api, get := a.ours.KueueV1beta2(), metav1.GetOptions{}
		switch kind {
		case "LocalQueue":
			// A cluster-scoped object names the namespace too.
			other, name, _ := clientcache.SplitMetaNamespaceKey(name)
			_, err = api.LocalQueues(cmp.Or(other, namespace)).Get(ctx, name, get)
		case "ClusterQueue":
			_, err = api.ClusterQueues().Get(ctx, name, get)
		case "Cohort":
			_, err = api.Cohorts().Get(ctx, name, get)
		case "ResourceFlavor":
			_, err = api.ResourceFlavors().Get(ctx, name, get)
		case "AdmissionCheck":
			_, err = api.AdmissionChecks().Get(ctx, name, get)
		case "WorkloadPriorityClass":
			_, err = api.WorkloadPriorityClasses().Get(ctx, name, get)
		case "PriorityClass":
			_, err = a.kube.SchedulingV1().PriorityClasses().Get(ctx, name, get)
		default:
			return false
		}
		return err == nil
	}
	return c
}

type liveNodes func(labels.Selector) []*corev1.Node

func (list liveNodes) List(selector labels.Selector) ([]*corev1.Node, error) {
	return list(selector), nil
}

// listNodes returns what the nodes can allocate, or nothing if they cannot all be read.
func (a *adviser) listNodes(ctx context.Context, selector labels.Selector) (nodes []*corev1.Node) {
	if kept, found := a.nodes.Get(selector.String()); found {
		return kept.([]*corev1.Node)
	}
	list, err := a.kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: selector.String(), Limit: maxNodes})
	if err == nil && list.Continue == "" {
		for i := range list.Items {
			nodes = append(nodes, &corev1.Node{Status: corev1.NodeStatus{Allocatable: list.Items[i].Status.Allocatable}})
		}
	}
	a.nodes.Add(selector.String(), nodes, adviceMaxAge)
	return nodes
}

// advise answers the entries that fail open. It never refuses, so what it cannot read gets no warning.
func (h *Hooks) advise(ctx context.Context, request *admissionv1.AdmissionRequest) verdict {
	var queue metav1.Object
	kind := schema.GroupVersionKind(request.Kind)
	switch kind {
	case kueue.SchemeGroupVersion.WithKind("ClusterQueue"):
		queue = new(kueue.ClusterQueue)
	case kueue.SchemeGroupVersion.WithKind("Cohort"):
		queue = new(kueue.Cohort)
	case kueue.SchemeGroupVersion.WithKind("LocalQueue"):
		queue = new(kueue.LocalQueue)
	case sluice.SchemeGroupVersion.WithKind("QueuePolicy"):
		queue = new(sluice.QueuePolicy)
	case sluice.SchemeGroupVersion.WithKind("QuotaOverride"):
		queue = new(sluice.QuotaOverride)
	case sluice.SchemeGroupVersion.WithKind("NodeReservation"):
		queue = new(sluice.NodeReservation)
	default:
		doc, err := decode(request, request.Object.Raw)
		if err != nil {
			return verdict{}
		}
		return verdict{warnings: messages(lint.InLabels(doc, h.kinds.Listing(kind.GroupKind()), h.kinds.Queues(jobkind.PodKind)))}
	}
	if json.Unmarshal(request.Object.Raw, queue) != nil {
		return verdict{}
	}
	// The warning about a default queue comes from reviewQueue, which knows whether jobs in its namespace are queued.
	found := slices.DeleteFunc(h.adviser.cluster(ctx, request.Namespace).InQueue(queue), func(m lint.Mistake) bool { return m.Code == lint.DefaultQueue })
	return verdict{warnings: messages(found)}
}

// inJob returns the warnings for a job that joins a queue.
func (a *adviser) inJob(ctx context.Context, job metav1.Object, desired workloadsync.Desired) []string {
	c := a.cluster(ctx, job.GetNamespace())
	found := lint.InKeys(job)
	if !desired.Prebuilt {
		found = slices.Concat(found, c.InPriority(desired), a.inRequest(c, job.GetNamespace(), desired.Spec))
	}
	return messages(found)
}

// inRequest finds the mistakes in what a job requests. Decoding its pod templates is most of the cost, so that is
// skipped if the same templates had no mistake a moment ago.
func (a *adviser) inRequest(c lint.Cluster, namespace string, spec kueue.WorkloadSpec) []lint.Mistake {
	var digest maphash.Hash
	digest.SetSeed(a.seed)
	maphash.WriteComparable(&digest, [2]string{namespace, spec.QueueName})
	maphash.WriteComparable(&digest, ptr.Deref(spec.MaximumExecutionTimeSeconds, 0))
	for _, podSet := range spec.PodSets {
		maphash.WriteComparable(&digest, ptr.Deref(podSet.MinCount, podSet.Count))
		_, _ = digest.Write(podSet.Template.Raw) // It never fails.
	}
	if _, known := a.faultless.Get(digest.Sum64()); known {
		return nil
	}
	wl := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}, Spec: spec}
	found := c.InNewWorkload(wl)
	if len(found) == 0 {
		a.faultless.Add(digest.Sum64(), nil, adviceMaxAge)
	}
	return found
}

func messages(found []lint.Mistake) (texts []string) {
	for _, mistake := range found {
		texts = append(texts, mistake.Message)
	}
	return texts
}
