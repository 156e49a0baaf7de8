package engine

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/device"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/workload"
)

// livePods is what really runs. A Workload is charged the larger of its admission and its live pods, so the engine
// keeps the pods by the name of the Workload that they were started under, whether or not that exists.
type livePods struct {
	byName     map[types.NamespacedName]*live.Pod
	byWorkload map[types.NamespacedName]*workloadPods
	// byClaim has the pods that name each ResourceClaim.
	byClaim map[device.Key]sets.Set[*live.Pod]
	// admitted are the Workloads that have a stored admission, finished ones too. Pods are charged to them.
	admitted map[types.NamespacedName]*entry
	// changed are the groups whose charges must be worked out again, which the next refresh does.
	changed sets.Set[*workloadPods]
	// strays are the groups that were last found to have no admitted Workload.
	strays sets.Set[*workloadPods]
	// exceeding run pods beyond their admission, and have yet to be allowed that or evicted.
	exceeding sets.Set[*entry]
	// unpaid have devices for which their queue has no quota at all, and are to be evicted.
	unpaid sets.Set[*entry]
	// allowed has what the pods of a Workload last took, if that was more than its admission and it was allowed that.
	allowed map[*entry]charges
	extras  extras
}

func newLivePods() livePods {
	return livePods{
		byName: map[types.NamespacedName]*live.Pod{}, byWorkload: map[types.NamespacedName]*workloadPods{}, admitted: map[types.NamespacedName]*entry{},
		changed: sets.New[*workloadPods](), strays: sets.New[*workloadPods](), exceeding: sets.New[*entry](), unpaid: sets.New[*entry](),
		allowed: map[*entry]charges{}, extras: extras{current: map[*entry]charges{}}, byClaim: map[device.Key]sets.Set[*live.Pod]{},
	}
}

// workloadPods is the live pods that name one Workload.
type workloadPods struct {
	name types.NamespacedName
	pods sets.Set[*live.Pod]
	// classes count the pods, so that working out a charge costs the same for one pod as for thousands.
	classes []*podClass
	// claims are those of the pods that have any.
	claims map[*live.Pod]*podClaims
	// released is the last version of the Workload that had an admission, if it lost that while these pods were live.
	released *kueue.Workload
	// stray is charged for the pods while no admitted Workload is. It may be nil.
	stray *entry
	nodes podsOnNodes
	// newest is when the last of the pods, past or present, was created.
	newest time.Time
}

// podClass is the pods of a group that have one pod set and one size.
type podClass struct {
	podSet   string
	requests live.Requests
	claims   *podClaims
	// example is one of them, past or present. Its node selector tells their flavor where no admission does.
	example *live.Pod
	// perPod is what each is charged, and onNode what each takes of its node.
	perPod requests
	onNode placement.Size

	staying, terminating int32
	// seenLeading means that the first of the pods came, or got its devices, while this engine was deciding.
	seenLeading bool
}

// nameOf returns the name by which pods refer to wl.
func nameOf(wl *kueue.Workload) types.NamespacedName {
	return types.NamespacedName{Namespace: wl.Namespace, Name: workload.RunName(wl)}
}

// setLivePod stores the pod of that name, or forgets it if it is nil.
func (e *Engine) setLivePod(name types.NamespacedName, pod *live.Pod) {
	old := e.pods.byName[name]
	if pod != nil {
		e.addLivePod(name, pod)
	} else if old != nil {
		delete(e.pods.byName, name)
		e.nodes.setPod(name, nil)
	}
	if old == nil || old == pod {
		return
	}
	g := e.pods.byWorkload[old.Workload()]
	g.pods.Delete(old)
	g.nodes.release(old)
	e.countPod(g, old, -1)
	e.dropClaims(g, old)
	// A replica that does not lead may never refresh, and must not collect groups for ever.
	if len(g.pods) == 0 {
		e.pods.changed.Delete(g)
		e.chargeWorkloadPods(g)
	}
}

func (e *Engine) addLivePod(name types.NamespacedName, pod *live.Pod) {
	if e.pods.byName[name] == pod {
		return
	}
	g := e.pods.byWorkload[pod.Workload()]
	if g == nil {
		g = &workloadPods{name: pod.Workload(), pods: sets.New[*live.Pod]()}
		e.pods.byWorkload[g.name] = g
	}
	e.pods.byName[name] = pod
	g.pods.Insert(pod)
	if pod.CreationTimestamp.After(g.newest) {
		g.newest = pod.CreationTimestamp.Time
	}
	e.addClaims(g, pod)
	e.countPod(g, pod, 1)
	g.matchLater(name)
}

// matchLater is for a pod that has come or changed, and must be matched with the room on its node.
func (g *workloadPods) matchLater(name types.NamespacedName) {
	g.nodes.unmatched = append(g.nodes.unmatched, name)
	// Beyond this it is as quick to look at all pods, and the list stays bounded on a replica that never refreshes.
	if len(g.nodes.unmatched) > 2*len(g.pods) {
		g.nodes = podsOnNodes{}
	}
}

func (e *Engine) countPod(g *workloadPods, pod *live.Pod, delta int32) {
	class := g.classOf(pod)
	if class == nil {
		class = &podClass{podSet: pod.PodSet, requests: pod.Requests, claims: g.claimsOf(pod), example: pod, seenLeading: e.leading}
		e.catalog.priceClass(class)
		g.classes = append(g.classes, class)
	}
	if pod.Terminating() {
		class.terminating += delta
	} else {
		class.staying += delta
	}
	e.pods.changed.Insert(g)
}

func (g *workloadPods) classOf(pod *live.Pod) *podClass {
	for _, class := range g.classes {
		if class.podSet == pod.PodSet && class.requests == pod.Requests && class.claims.key == g.claimsOf(pod).key {
			return class
		}
	}
	return nil
}

// count returns how many pods of a pod set are not terminating, and how many there are in all. The group may be nil.
func (g *workloadPods) count(podSet string) (staying, all int32) {
	if g == nil {
		return 0, 0
	}
	for _, class := range g.classes {
		if class.podSet == podSet {
			staying, all = staying+class.staying, all+class.staying+class.terminating
		}
	}
	return staying, all
}

func (g *workloadPods) allTerminating() bool {
	for _, class := range g.classes {
		if class.staying > 0 {
			return false
		}
	}
	return true
}

// of returns the live pods that w is charged for, or nil if there are none.
func (p *livePods) of(w *entry) *workloadPods {
	if len(p.byWorkload) == 0 || w.obj.Status.Admission == nil {
		return nil
	}
	g := p.byWorkload[nameOf(w.obj)]
	if g == nil || len(g.pods) == 0 || g.stray != w && p.admitted[g.name] != w {
		return nil
	}
	return g
}

// paysForPods is false for an admission that is still stored after somebody has set QuotaReserved to False.
func paysForPods(wl *kueue.Workload) bool {
	return wl.Status.Admission != nil && (workload.HasQuota(wl) || workload.Is(wl, workload.Finished))
}

// noteAdmission keeps track of the Workloads that pods can be charged to. The new version is nil if w is forgotten.
func (p *livePods) noteAdmission(w *entry, old, cur *kueue.Workload) {
	had, has := paysForPods(old), cur != nil && paysForPods(cur)
	if !had && !has && cur != nil {
		return
	}
	if !has {
		delete(p.allowed, w)
	}
	name := nameOf(old)
	if has {
		p.admitted[name] = w
	} else if p.admitted[name] == w {
		delete(p.admitted, name)
	}
	if g := p.byWorkload[name]; g != nil {
		if had && !has {
			g.released = old
		}
		p.changed.Insert(g)
	}
}

// chargePods brings the charges and the nodes up to date with the pods that have changed.
func (e *Engine) chargePods() {
	for g := range e.pods.changed {
		e.chargeWorkloadPods(g)
	}
	e.pods.changed = sets.New[*workloadPods]()
}

func (e *Engine) chargeWorkloadPods(g *workloadPods) {
	g.classes = slices.DeleteFunc(g.classes, func(class *podClass) bool { return class.all() == 0 })
	w := e.pods.admitted[g.name]
	if w != nil {
		e.dropStray(g)
		if !e.runsWithinAdmission(w) {
			grew := e.podsGrew(w)
			e.update(w, func() { w.podsGrew = grew })
		}
		if len(g.claims) > 0 && e.unpaidClaim(w) != nil {
			e.pods.unpaid.Insert(w)
		}
	} else {
		w = e.chargeStray(g)
	}
	e.matchPodsToRoom(g, e.nodes.placed[w])
	if len(g.pods) == 0 {
		delete(e.pods.byWorkload, g.name)
	}
}

// runsWithinAdmission reports whether w is charged just its admission, and will be with the pods that it has now.
// That is so for nearly every change of a pod, which then costs nothing more.
func (e *Engine) runsWithinAdmission(w *entry) bool {
	if !workload.HasQuota(w.obj) || e.nodes.placed[w] != nil || e.pods.extras.current[w] != nil || w.podsReturn != e.pods.keepComing(w) {
		return false
	}
	g := e.pods.of(w)
	return g == nil || w.charges.covers(e.catalog.chargesOfPods(g, w.queue, w.obj, (*podClass).all))
}

// returnsAfter is how long after an eviction a new pod shows that the job's controller has not been stopped.
const returnsAfter = time.Minute

// keepComing reports whether something replaces the pods of w although it was evicted, as a Deployment does that a
// deleted job has left. Its quota will not come back, so preemptors must not wait for it.
func (p *livePods) keepComing(w *entry) bool {
	if w.role != stopping || !workload.Is(w.obj, workload.Evicted) {
		return false
	}
	g := p.of(w)
	return g != nil && g.stray != w && g.newest.After(workload.Condition(w.obj, workload.Evicted).LastTransitionTime.Add(returnsAfter))
}

// rechargeStale is for a rebuild of the stale trees or of all. The resources that a queue covers and the nodes that matter may have changed.
func (p *livePods) rechargeStale(all bool) {
	for _, g := range p.byWorkload {
		if w := p.admitted[g.name]; all || w == nil || w.queue == nil || w.queue.stale() {
			g.nodes = podsOnNodes{}
			p.changed.Insert(g)
		}
	}
}

// exampleOf returns a pod of a pod set, or any pod if that has none.
func (g *workloadPods) exampleOf(podSet string) *live.Pod {
	i := slices.IndexFunc(g.classes, func(class *podClass) bool { return class.podSet == podSet })
	return g.classes[max(i, 0)].example
}
