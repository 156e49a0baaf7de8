package responder

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/kube/packed"
)

const (
	maxJobs = 50_000
	// maxReviewed bounds the access reviews that a list of one ClusterQueue's jobs takes: one for each namespace that uses the queue.
	maxReviewed = 100
	// largestAnswer is small enough that, in base64, it stays within the 3 MiB that the API server allows an object.
	largestAnswer = 2 << 20
)

func anyReport(*report) bool { return true }

// list computes an answer that grows with the cluster, which is why it is throttled.
func (r *Responder) list(ctx context.Context, answer func() ([]byte, error)) (data []byte, err error) {
	_, late := r.lists.run(ctx, func() { data, err = answer() })
	return data, cmp.Or(late, err)
}

// visibleNamespace returns NamespaceAll if the user asks for all namespaces and may list the resource in all. Otherwise it returns the
// namespace of the question.
func (a asker) visibleNamespace(ctx context.Context, resource string, question sluice.QueueReviewSpec) (string, error) {
	if question.AllNamespaces {
		if allowed, err := a.mayList(ctx, resource, metav1.NamespaceAll); allowed || err != nil {
			return metav1.NamespaceAll, err
		}
	}
	return a.namespace, nil
}

func (r *Responder) jobs(ctx context.Context, who asker, question sluice.QueueReviewSpec) ([]byte, error) {
	namespace, err := who.visibleNamespace(ctx, "workloads", question)
	if err != nil {
		return nil, err
	}
	latest, err := r.reports.get(ctx, anyReport)
	if err != nil {
		return nil, err
	}
	var others []string
	if q := latest.queues[question.ClusterQueue]; q != nil && question.AllNamespaces && namespace != metav1.NamespaceAll && len(q.namespaces) <= maxReviewed {
		for other := range q.namespaces {
			if other != namespace && who.mayRead(ctx, other) {
				others = append(others, other)
			}
		}
	}
	return r.list(ctx, func() ([]byte, error) { return packFirst(latest.jobs(namespace, question, others...)) })
}

// packFirst drops jobs from the end until the answer is small enough.
func packFirst(jobs *api.Jobs) ([]byte, error) {
	for {
		data, err := packed.Encode(jobs)
		if err != nil || len(data) <= largestAnswer {
			return data, err
		}
		kept := len(jobs.Items) * 9 / 10 * largestAnswer / len(data)
		jobs.Items, jobs.Omitted = jobs.Items[:kept], jobs.Omitted+len(jobs.Items)-kept
	}
}

// jobs lists those of a namespace, and of others that the user may read.
func (r *report) jobs(namespace string, question sluice.QueueReviewSpec, others ...string) *api.Jobs {
	jobs := &api.Jobs{Basis: r.basis, Items: []api.Job{}}
	if question.AllNamespaces && len(others) == 0 {
		jobs.OnlyNamespace = namespace
	}
	filter := api.Filter{ClusterQueue: question.ClusterQueue, LocalQueue: question.LocalQueue}
	limit := min(cmp.Or(int(question.Limit), maxJobs), maxJobs)
	for i := range r.rows {
		switch row := &r.rows[i]; {
		case row.Predecessor != "":
			// The row of its job shows it.
		case namespace != metav1.NamespaceAll && row.Workload.Namespace != namespace && !slices.Contains(others, row.Workload.Namespace):
			// A user who may not see all namespaces is told only how many other jobs share a ClusterQueue with this namespace.
			if q := r.queues[row.ClusterQueue]; question.AllNamespaces && q != nil && q.namespaces.Has(namespace) && filter.LocalQueue == "" && filter.Passes(row.ClusterQueue, "") {
				jobs.Hidden++
			}
		case !filter.Passes(row.ClusterQueue, row.Workload.Spec.QueueName):
		case len(jobs.Items) >= limit:
			jobs.Omitted++
		default:
			job := row.job()
			if q := r.queues[row.ClusterQueue]; q != nil && len(job.Flavors) == 0 {
				job.PossibleFlavors = q.flavorsFor(job.Requests, row)
			}
			jobs.Items = append(jobs.Items, job)
		}
	}
	return jobs
}

// flavorsFor returns the flavors that a waiting job's pods can run on, and in which the queue can get some of each resource that they need there.
func (q *clusterQueue) flavorsFor(requests corev1.ResourceList, row *row) (flavors []string) {
	var lacking []string
	for _, room := range q.rooms {
		switch request := requests[room.Resource]; {
		case request.IsZero() && len(requests) > 0, row.Unusable[room.Flavor] != "":
		case room.Ceiling == 0 && !request.IsZero():
			lacking = append(lacking, room.Flavor)
		default:
			flavors = append(flavors, room.Flavor)
		}
	}
	return slices.DeleteFunc(slices.Compact(flavors), func(flavor string) bool { return slices.Contains(lacking, flavor) })
}

func (r *Responder) queues(ctx context.Context, who asker, question sluice.QueueReviewSpec) ([]byte, error) {
	namespace, localErr := who.visibleNamespace(ctx, "localqueues", question)
	everyQueue, clusterErr := who.mayList(ctx, "clusterqueues", metav1.NamespaceAll)
	if err := cmp.Or(localErr, clusterErr); err != nil {
		return nil, err
	}
	latest, err := r.present.get(ctx, anyReport)
	everyUser := false
	if err == nil && latest.hasBudgetOfUserBeside(who.user.Username) {
		everyUser, err = who.mayList(ctx, "workloads", metav1.NamespaceAll)
	}
	if err != nil {
		return nil, err
	}
	return r.list(ctx, func() ([]byte, error) {
		queues := latest.queueTree(namespace, everyQueue)
		queues.Budgets = latest.budgetsOf(queues.Items, func(user string) bool { return everyUser || user == who.user.Username })
		latest.addCalendar(queues)
		if question.AllNamespaces {
			queues.OnlyNamespace = namespace
		}
		return packed.Encode(queues)
	})
}

// queueTree lists a namespace's LocalQueues with their ClusterQueues and cohorts. everyQueue adds all other queues and cohorts.
func (r *report) queueTree(namespace string, everyQueue bool) *api.Queues {
	var queues []api.Queue
	for name, local := range r.locals {
		if namespace == metav1.NamespaceAll || name.Namespace == namespace {
			q := newQueue(api.LocalQueue, name.Name, []string{local.Object.Spec.ClusterQueue}, local.Activity, local.jobCounts, nil)
			q.Namespace = name.Namespace
			for _, used := range local.Usage {
				if used.Reserved > 0 {
					q.Quotas = append(q.Quotas, api.Quota{Flavor: used.Flavor, Resource: used.Resource, Used: used.Reserved.Quantity(used.Resource)})
				}
			}
			queues = append(queues, q)
		}
	}
	shown, below := sets.New[string](), map[string]jobCounts{}
	for name, q := range r.queues {
		for _, cohort := range q.Cohorts {
			below[cohort] = jobCounts{below[cohort].running + q.running, below[cohort].waiting + q.waiting}
		}
		if everyQueue || q.namespaces.Has(namespace) || namespace == metav1.NamespaceAll && len(q.namespaces) > 0 {
			shown.Insert(q.Cohorts...)
			queue := newQueue(api.ClusterQueue, name, q.Cohorts, q.Activity, q.jobCounts, q.rooms)
			queue.WeightedShare = q.WeightedShare
			if q.Policy != nil {
				queue.PerUser = q.Policy.Spec.PerUser
			}
			queues = append(queues, queue)
		}
	}
	for _, c := range r.cohorts {
		if everyQueue || shown.Has(c.name) {
			queue := newQueue(api.Cohort, c.name, c.above, engine.Activity{Active: true}, below[c.name], c.rooms)
			queue.WeightedShare = c.share
			queues = append(queues, queue)
		}
	}
	return &api.Queues{Basis: api.Basis{Time: r.basis.Time}, Items: api.InTreeOrder(queues)}
}

func newQueue(kind, name string, above []string, activity engine.Activity, count jobCounts, rooms []engine.Room) api.Queue {
	q := api.Queue{Kind: kind, Name: name, Running: count.running, Waiting: count.waiting}
	if len(above) > 0 {
		q.Parent = above[0]
	}
	if !activity.Active {
		q.Inactive = activity.Message
	}
	for _, room := range rooms {
		name := room.Resource
		if room.OnHold {
			room.Free = 0
		}
		q.Quotas = append(q.Quotas, api.Quota{
			Flavor: room.Flavor, Resource: name, Nominal: new(room.Quota.Quantity(name)), Used: room.Used.Quantity(name),
			Borrowed: new(room.Borrowed.Quantity(name)), Free: new(room.Free.Quantity(name)), Allowed: new(room.Ceiling.Quantity(name)), OnHold: room.OnHold,
		})
	}
	return q
}
