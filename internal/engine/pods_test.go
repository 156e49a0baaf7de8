package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/workload"
)

// startPod stores a live pod of a Workload's first pod set, with requests such as "cpu=1,gpu=2". The node may be empty.
func (w *world) startPod(name, wl, queue, requests, node string) {
	list := corev1.ResourceList{}
	for item := range strings.SplitSeq(requests, ",") {
		key, value, _ := strings.Cut(item, "=")
		list[corev1.ResourceName(key)] = resource.MustParse(value)
	}
	pod := &corev1.Pod{ObjectMeta: inNamespace(name), Spec: corev1.PodSpec{
		NodeName: node, NodeSelector: map[string]string{corev1.LabelHostname: node},
		Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: list}}},
	}}
	if bound := get[placement.Node](w, node); bound != nil {
		pod.Spec.NodeSelector["rack"] = bound.Labels["rack"]
	}
	pod.CreationTimestamp = metav1.NewTime(w.now)
	pod.Labels = map[string]string{workload.PodSetLabel: "set0", workload.LocalQueueLabel: queue}
	pod.Annotations = map[string]string{workload.NameAnnotation: wl}
	w.hadPods = true
	w.put(live.NewPod(pod))
}

func (w *world) terminatePod(name string) {
	pod := *get[live.Pod](w, name)
	pod.DeletionTimestamp = new(metav1.NewTime(w.now.Add(time.Minute)))
	w.put(&pod)
}

func (w *world) endPod(name string) { w.remove(get[live.Pod](w, name)) }

func (s *script) startPods() {
	node, queue := s.option("on", ""), s.option("local", "")
	if wl := get[kueue.Workload](s.world, s.words[0]); wl != nil {
		queue = wl.Spec.QueueName
	}
	for name := range strings.SplitSeq(s.words[1], ",") {
		s.startPod(name, s.words[0], queue, s.words[2], node)
	}
}

func describeUsage(report ClusterQueueReport) string {
	var parts []string
	for _, u := range report.Usage {
		parts = append(parts, fmt.Sprintf("%s:%s=%s/%s", u.Flavor, u.Resource, new(u.Reserved.Quantity(u.Resource)), new(u.Nominal.Quantity(u.Resource))))
	}
	return strings.Join(parts, " ")
}

// podWorld has one queue of podQuota CPUs, and jobs whose controllers may do anything with their pods.
type podWorld struct {
	*chaos
	made int
}

const podQuota = 8

// cpusOfPods counts the live pods of a Workload from scratch.
func (p *podWorld) cpusOfPods(wl string, counted func(*live.Pod) bool) (cpus float64) {
	for _, pod := range all[*live.Pod](p.world) {
		if list := pod.Requests.List(); pod.Workload().Name == wl && counted(pod) {
			cpus += list.Cpu().AsApproximateFloat64()
		}
	}
	return cpus
}

func anyPod(*live.Pod) bool         { return true }
func stayingPod(pod *live.Pod) bool { return !pod.Terminating() }

// charged is the rule: the larger of the admission and the live pods, and a deleted Workload's terminating pods.
func (p *podWorld) charged() (cpus float64) {
	workloads := p.model().workloads
	for _, wl := range workloads {
		reserved := 0.0
		if workload.HasQuota(wl) {
			reserved = reservedBy(wl)[FlavorResource{"f", corev1.ResourceCPU}] / 1000
		}
		cpus += max(reserved, p.cpusOfPods(wl.Name, anyPod))
	}
	for _, pod := range all[*live.Pod](p.world) {
		if list := pod.Requests.List(); workloads[pod.Workload().Name] == nil && pod.Terminating() {
			cpus += list.Cpu().AsApproximateFloat64()
		}
	}
	return cpus
}

// keptAtMost is the excess that running Workloads may keep for pods that are missing.
func (p *podWorld) keptAtMost() (cpus float64) {
	for _, wl := range all[*kueue.Workload](p.world) {
		staying := slices.DeleteFunc(all[*live.Pod](p.world), func(pod *live.Pod) bool { return pod.Workload().Name != wl.Name || pod.Terminating() })
		if allowed := workload.AmountsIn(wl, workload.ExcessAllowed)["f"]; state(wl) == "running" && len(staying) < int(wl.Spec.PodSets[0].Count) {
			cpus += allowed.Cpu().AsApproximateFloat64()
		}
	}
	return cpus
}

func (p *podWorld) onPod(act func(t *rapid.T, pod *live.Pod)) func(*rapid.T) {
	return func(t *rapid.T) {
		if pods := all[*live.Pod](p.world); len(pods) > 0 {
			act(t, pick(t, pods...))
		}
	}
}

// stopPods does what the controllers do for an evicted Workload: delete its pods, and release it once they have gone.
func (p *podWorld) stopPods(_ *rapid.T, name string) {
	if !workload.Is(p.workload(name), workload.Evicted) {
		return
	}
	for _, pod := range all[*live.Pod](p.world) {
		if pod.Workload().Name == name && !pod.Terminating() {
			p.terminatePod(pod.Name)
		}
	}
	if p.cpusOfPods(name, anyPod) == 0 && state(p.workload(name)) == "leaving" {
		p.release(name)
	}
}

func (p *podWorld) check(*rapid.T) {
	for before := p.charged(); p.decide(); before = p.charged() {
		if after := p.charged(); after > max(before, podQuota) {
			p.fail("decisions took the charge from %v to %v", before, after)
		}
		for len(p.flights) > 0 {
			p.land(0)
		}
	}
	report, _ := p.engine.View().ClusterQueue("q")
	if got := report.Usage[0].Reserved.Units(corev1.ResourceCPU); got < p.charged() || got > p.charged()+p.keptAtMost() {
		p.fail("the queue reports %v CPUs, but admissions and pods make %v", got, p.charged())
	}
	// Pods that nobody has been told to stop are within the quota.
	staying := 0.0
	for _, wl := range all[*kueue.Workload](p.world) {
		if !workload.Is(wl, workload.Evicted) {
			staying += p.cpusOfPods(wl.Name, stayingPod)
		}
	}
	if staying > podQuota {
		p.fail("pods of %v CPUs run on", staying)
	}
}

func TestChargesFollowLivePods(t *testing.T) {
	evictions := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		p := &podWorld{chaos: &chaos{world: newWorld(t, Config{})}}
		cq := newClusterQueue("q", "", fmt.Sprint("f:cpu=", podQuota))
		cq.Spec.Preemption = &kueue.ClusterQueuePreemption{WithinClusterQueue: kueue.PreemptLowerPriority}
		p.put(&kueue.ResourceFlavor{ObjectMeta: named("f")})
		p.put(cq)
		p.put(newLocalQueue("q", "q"))
		start := p.on(func(t *rapid.T, name string) {
			p.made++
			p.startPod(fmt.Sprint("p", p.made), name, "q", pick(t, "cpu=1", "cpu=2", "cpu=3"), "")
		}, "running", "finished")
		t.Repeat(map[string]func(*rapid.T){
			"submit": func(t *rapid.T) {
				p.submitted++
				p.put(newWorkload(fmt.Sprint("w", p.submitted), "q", pick[int32](t, 0, 1, 2), newPodSet("set0", pick[int32](t, 1, 2), "cpu=2", nil)))
				p.check(t)
			},
			"start": start, "start another": start,
			"terminate": p.onPod(func(_ *rapid.T, pod *live.Pod) { p.terminatePod(pod.Name) }),
			"end":       p.onPod(func(_ *rapid.T, pod *live.Pod) { p.endPod(pod.Name) }),
			"stop":      p.on(p.stopPods, "leaving", "finished"),
			"finish":    p.on(func(t *rapid.T, name string) { p.check(t); p.finish(name) }, "running"),
			"delete":    p.on(func(_ *rapid.T, name string) { p.remove(p.workload(name)) }, "running", "finished"),
			"check":     p.check,
			"crash": func(t *rapid.T) {
				p.check(t)
				p.restart(rapid.Permutation(p.keys()).Draw(t, "order"))
				p.check(t)
			},
		})
		p.check(t)
		for _, wl := range all[*kueue.Workload](p.world) {
			if workload.Is(wl, workload.Evicted) {
				evictions[workload.Condition(wl, workload.Evicted).Reason]++
			}
		}
		for _, pod := range all[*live.Pod](p.world) {
			p.endPod(pod.Name)
		}
		for _, wl := range all[*kueue.Workload](p.world) {
			p.remove(wl)
		}
		p.check(t)
		if pods := p.engine.pods; len(pods.allowed)+len(pods.byName)+len(pods.byWorkload)+len(pods.strays)+len(pods.exceeding)+len(pods.extras.current) > 0 {
			p.fail("something is remembered of pods that have gone: %+v", pods)
		}
	})
	if got := slices.Sorted(maps.Keys(evictions)); !slices.Equal(got, []string{workload.ReasonPodsExceedAdmission, workload.ReasonPreempted}) {
		t.Errorf("the runs had only these evictions: %v", evictions)
	}
}
