package jobs

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/metadata"
	"k8s.io/klog/v2"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// The writes to the pods of an elastic job. The plan goes on if one fails.
type (
	// ungatePods lifts the gates of pods for which wl has quota.
	ungatePods struct {
		wl   *kueue.Workload
		pods []*live.Pod
		ops  map[*live.Pod][]write.Op
	}
	// takePods makes the next write towards the end of each pod that a preemptor has taken from wl.
	takePods struct {
		wl   *kueue.Workload
		pods []*live.Pod
	}
)

// ungatings has the version of each pod that we have sent a patch for. Any later version shows whether that was stored.
type ungatings map[types.UID]string

func (s *syncer) unconfirmedUngatings(pods []*live.Pod) ungatings {
	stored, _ := s.ungatings.LoadAndDelete(s.key)
	sent, _ := stored.(ungatings)
	open := ungatings{}
	for _, pod := range pods {
		if len(sent) > 0 && sent[pod.UID] == pod.ResourceVersion {
			open[pod.UID] = pod.ResourceVersion
		}
	}
	if len(open) > 0 {
		s.ungatings.Store(s.key, open)
	}
	return open
}

// started reports whether a pod takes, or may take, some of its job's quota.
func (e *elasticFacts) started(pod *live.Pod) bool {
	return !pod.AwaitsRoom() || e.ungating[pod.UID] != ""
}

// planUngating starts as many gated pods as the current slice has room for. A job that has ended may still make pods in its fixed pod
// sets, as Ray does to clean up Redis. Those start as they would in any job, and are charged as pods that it has left.
func (f *facts) planUngating() (steps plan) {
	wl, e := f.wl, f.elastic
	ended := workload.Is(wl, workload.Finished) && workload.Is(wl, workload.Admitted) && !workload.Leaving(wl) && wl.Status.Admission != nil
	if !workload.MayRun(wl) && !ended || !slices.ContainsFunc(e.pods, (*live.Pod).AwaitsRoom) {
		return nil
	}
	flavors, ifMissing := f.FlavorsOf(f.ref(), wl)
	if ifMissing != nil {
		return ifMissing
	}
	ungating := ungatePods{wl: wl, ops: map[*live.Pod][]write.Op{}}
	granted, elasticity := workload.Granted(wl), workload.ElasticityOf(wl)
	for _, podSet := range wl.Spec.PodSets {
		declared, elastic := elasticity.PodSets[podSet.Name]
		if ended && (elastic || len(elasticity.PodSets) == 0) {
			continue
		}
		// Quota beyond the job's size is about to be given back.
		room := granted[podSet.Name]
		if wanted, known := e.wanted[podSet.Name]; known {
			room = min(room, wanted)
		}
		var add *jobkind.Injection
		next, wait := e.nextToStart(podSet.Name, room, declared, f.Now)
		if wait > 0 {
			steps = append(steps, workloadsync.SyncAfter{Delay: wait})
		}
		for _, pod := range next {
			var err error
			if add == nil {
				add = new(jobkind.Injection)
				if _, *add, err = workloadsync.SplitForElastic(podSet, wl, flavors, declared.AnyFlavor); err != nil {
					steps = append(steps, f.warn("FailedStart", "The pods stay gated: "+err.Error()))
					break
				}
			}
			if ungating.ops[pod], err = ungate(pod, *add); err != nil {
				steps = append(steps, f.warn("FailedStart", "Pod "+pod.Name+" stays gated until it is deleted: "+err.Error()))
			} else {
				ungating.pods = append(ungating.pods, pod)
			}
		}
	}
	if len(ungating.pods) == 0 {
		return steps
	}
	return append(steps, ungating)
}

// creationSkew is how long a pod waits for one with a lower index to be made. A job's controller makes several at once, and in no order.
const creationSkew = 5 * time.Second

// nextToStart returns the gated pods of a pod set that fit beside those which have started, terminating ones too. They go by index,
// and a replica of several pods starts only if there is quota for all of them. If a pod waits for lower ones, wait says for how long.
func (e *elasticFacts) nextToStart(podSet string, granted int32, declared workload.ElasticPodSet, now time.Time) (next []*live.Pod, wait time.Duration) {
	var gated []*live.Pod
	room, replicas := int(granted), sets.New[int]()
	for _, pod := range e.pods {
		switch {
		case pod.PodSet != podSet, pod.Terminating() && (!e.started(pod) || !now.Before(live.WrittenOff(&pod.ObjectMeta))):
			continue
		case !e.started(pod):
			gated = append(gated, pod)
			continue
		case pod.AwaitsRoom() && !pod.Terminating():
			// The patch is sent again, unless it is known to have been stored.
			next = append(next, pod)
		}
		room--
		if replica, numbered := pod.Index(declared.IndexLabel); numbered && declared.Step > 1 && !pod.Terminating() {
			replicas.Insert(replica)
		}
	}
	if room <= 0 {
		return next, 0
	}
	missing := int(e.wanted[podSet]) - (int(granted) - room) - len(gated)
	contested := missing > 0 && granted < e.wanted[podSet]
	live.SortByIndex(gated, declared.IndexLabel)
	for _, pod := range gated {
		replica, numbered := pod.Index(declared.IndexLabel)
		if left := pod.CreationTimestamp.Add(creationSkew).Sub(now); contested && numbered && replica >= int(granted/max(declared.Step, 1)) && left > 0 {
			return next, left
		}
		if numbered && declared.Step > 1 && !replicas.Has(replica) {
			if replicas.Len() >= int(granted/declared.Step) || room < int(declared.Step) {
				continue
			}
			replicas.Insert(replica)
		}
		room--
		if room >= 0 {
			next = append(next, pod)
		}
	}
	return next, 0
}

// ungate returns the operations that give a pod what its template lacks of its slice, and lift its gate.
func ungate(pod *live.Pod, add jobkind.Injection) (ops []write.Op, _ error) {
	gates := []int32{pod.ElasticGate}
	if pod.AwaitsDomain() && !add.Placed {
		gates = append(gates, pod.TopologyGate)
	}
	slices.Sort(gates)
	for _, gate := range slices.Backward(gates) {
		ops = append(ops, write.Op{Op: "remove", Path: fmt.Sprint("/spec/schedulingGates/", gate)})
	}
	if !pod.HasSelector() && len(add.NodeSelector) > 0 {
		ops = append(ops, write.Op{Op: "add", Path: "/spec/nodeSelector", Value: map[string]string{}})
	}
	for key, want := range add.NodeSelector {
		if has, set := pod.Selects(key); set && has != want {
			return nil, fmt.Errorf("its node selector has %s=%s, but the admission needs %s", key, has, want)
		}
	}
	for path, values := range map[string]map[string]string{"/spec/nodeSelector": add.NodeSelector, "/metadata/labels": add.Labels, "/metadata/annotations": add.Annotations} {
		for key, value := range values {
			ops = append(ops, write.Op{Op: "add", Path: jsondoc.ParsePointer(path).Child(key).String(), Value: value})
		}
	}
	if !pod.HasTolerations && len(add.Tolerations) > 0 {
		return append(ops, write.Op{Op: "add", Path: "/spec/tolerations", Value: add.Tolerations}), nil
	}
	for _, toleration := range add.Tolerations {
		ops = append(ops, write.Op{Op: "add", Path: "/spec/tolerations/-", Value: toleration})
	}
	return ops, nil
}

func (s *syncer) ungatePods(ctx context.Context, step ungatePods) error {
	sent := s.elastic.ungating
	for _, pod := range step.pods {
		sent[pod.UID] = pod.ResourceVersion
	}
	s.ungatings.Store(s.key, sent)
	return write.Each(ctx, step.pods, func(pod *live.Pod) error {
		if s.runner.Writer.Outdated(pod) {
			return nil
		}
		err := s.patchPod(ctx, pod, write.Spec, step.ops[pod], write.Then(func() { s.opts.Ungated(workload.ElasticGate, step.wl) }))
		if err != nil {
			s.runner.WarnIfRefused(s.ref(), "FailedStart", err)
		}
		return err
	})
}

func (s *syncer) patchPod(ctx context.Context, pod *live.Pod, part write.Part, ops []write.Op, effects ...write.Effect) error {
	_, err := write.Patch(ctx, s.runner.Writer, s.podClient(pod.Namespace), pod, part, ops, effects...)
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("writing pod %s: %w", klog.KObj(pod), err)
	}
	return nil
}

func (s *syncer) podClient(namespace string) metadata.ResourceInterface {
	return s.opts.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(namespace)
}
