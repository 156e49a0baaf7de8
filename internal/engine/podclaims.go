package engine

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/device"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/workload"
)

// A live pod is charged for the devices that it was really given, and not for its template's. So a template that was made
// again, or a claim that a webhook added, is an excess like any other.

// podClaims is the allocated claims of one pod, as they were when it was counted. It is never changed.
type podClaims struct {
	// key is the same for pods whose claims cost the same. It is empty only for a pod that names none.
	key string
	all []podClaim
}

type podClaim struct {
	// source is the template, or the claim itself if it is shared.
	source   device.Key
	charge   device.Amounts
	unpriced bool
}

var noClaims = new(podClaims)

func (g *workloadPods) claimsOf(pod *live.Pod) *podClaims { return cmp.Or(g.claims[pod], noClaims) }

func keyOfClaim(pod *live.Pod, claim live.Claim) device.Key {
	return device.Key{Namespace: pod.Namespace, Name: claim.Name}
}

func (cat *catalog) claimsOf(pod *live.Pod) *podClaims {
	c := new(podClaims)
	for _, named := range pod.Claims {
		claim := cat.claims[keyOfClaim(pod, named)]
		if claim == nil || !claim.Allocated {
			continue
		}
		source := device.Key{Namespace: pod.Namespace, Name: cmp.Or(named.Template, named.Name), Template: named.Template != ""}
		c.all = append(c.all, podClaim{source, claim.Charge, claim.Unpriced})
	}
	c.key = fmt.Sprint(c.all)
	return c
}

// addClaims is for a pod that is about to be counted, and dropClaims for one that no longer is.
func (e *Engine) addClaims(g *workloadPods, pod *live.Pod) {
	if len(pod.Claims) == 0 {
		return
	}
	if g.claims == nil {
		g.claims = map[*live.Pod]*podClaims{}
	}
	g.claims[pod] = e.catalog.claimsOf(pod)
	for _, named := range pod.Claims {
		key := keyOfClaim(pod, named)
		if e.pods.byClaim[key] == nil {
			e.pods.byClaim[key] = sets.New[*live.Pod]()
		}
		e.pods.byClaim[key].Insert(pod)
	}
}

func (e *Engine) dropClaims(g *workloadPods, pod *live.Pod) {
	delete(g.claims, pod)
	for _, named := range pod.Claims {
		if key := keyOfClaim(pod, named); e.pods.byClaim[key].Delete(pod).Len() == 0 {
			delete(e.pods.byClaim, key)
		}
	}
}

// recountPod is for a pod one of whose claims has changed.
func (e *Engine) recountPod(pod *live.Pod) {
	g := e.pods.byWorkload[pod.Workload()]
	if claims := e.catalog.claimsOf(pod); claims.key != g.claims[pod].key {
		e.countPod(g, pod, -1)
		g.claims[pod] = claims
		e.countPod(g, pod, 1)
		g.matchLater(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
	}
}

// priceClass sets what each pod of a class is charged, and what it takes of its node.
func (cat *catalog) priceClass(class *podClass) {
	list := class.requests.List()
	class.perPod = cat.config.Cost.Charge(list)
	class.perPod[corev1.ResourcePods] = 1
	for _, claim := range class.claims.all {
		if claim.source.Template {
			addTo(class.perPod, claim.charge)
		}
	}
	class.onNode = placement.SizeOf(list)
	class.onNode.HasDevices = class.claims.key != ""
	for name := range list {
		if _, backed := cat.config.Cost.Backed[name]; backed {
			class.onNode.HasDevices = true
		}
	}
}

// sharedClaims yields once each claim that the counted pods of g share, with the first class that has it.
func (g *workloadPods) sharedClaims(counted func(*podClass) int32) iter.Seq2[podClaim, *podClass] {
	return func(yield func(podClaim, *podClass) bool) {
		var seen []device.Key
		for _, class := range g.classes {
			for _, claim := range class.claims.all {
				if claim.source.Template || counted(class) == 0 || slices.Contains(seen, claim.source) {
					continue
				}
				seen = append(seen, claim.source)
				if !yield(claim, class) {
					return
				}
			}
		}
	}
}

// flavorOfShared returns the flavor in which a shared claim was admitted, which is that of the first pod set to name it. It is empty if there is none.
func (cat *catalog) flavorOfShared(wl *kueue.Workload, claim device.Key, name corev1.ResourceName) (flavor string) {
	for _, podSet := range cat.shapes.shapeOf(wl).PodSets {
		if podSet.names(claim) {
			flavor = cmp.Or(flavor, assignmentFor(wl.Status.Admission, podSet.Name).Flavors[name])
		}
	}
	return flavor
}

// unpaidClaim returns why w must stop, if a claim that it names has been replaced by one for which its queue cannot be charged at all. That
// would be no excess, since it is in no account. Pods that ran before this engine led are left alone: it is the configuration that may have changed.
func (e *Engine) unpaidClaim(w *entry) *cause.Cause {
	g := e.pods.of(w)
	if g == nil || !workload.HasQuota(w.obj) || workload.Leaving(w.obj) || !workload.EvictableForExcess(w.obj) || w.queue == nil || w.queue.obj == nil {
		return nil
	}
	for _, class := range g.classes {
		for _, claim := range class.claims.all {
			unpaid := claim.unpriced
			for name, amount := range claim.charge {
				flavors := assignmentFor(w.obj.Status.Admission, class.podSet).Flavors
				unpaid = unpaid || amount > 0 && !e.config.IgnoreUndeclared && e.catalog.flavorFor(w.queue, flavors, name, class.example) == ""
			}
			if !unpaid || !class.seenLeading || class.staying == 0 {
				continue
			}
			if s := e.catalog.shapes.shapeOf(w.obj); s.names(claim.source) {
				return cause.UnpaidClaim(claim.source, w.queue.name)
			}
		}
	}
	return nil
}

// evictForUnpaidClaims keeps a Workload on the list until its eviction is stored.
func (e *Engine) evictForUnpaidClaims() {
	if len(e.pods.unpaid) == 0 {
		return
	}
	for _, w := range slices.SortedFunc(maps.Keys(e.pods.unpaid), victimOrder) {
		if why := e.unpaidClaim(w); why == nil {
			e.pods.unpaid.Delete(w)
		} else if w.role == running && !w.busy() {
			e.issue(w, Decision{Action: Evict, Cause: why})
		}
	}
}
