package forecast

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/workload"
)

// GoneBy returns when a terminating pod stops counting at the latest: at the end of its grace period or, if that has
// passed without a word from its node, when it is written off.
func GoneBy(pod *live.Pod, now time.Time) time.Time {
	if pod.DeletionTimestamp.After(now) {
		return pod.DeletionTimestamp.Time
	}
	return live.WrittenOff(&pod.ObjectMeta)
}

// addPod is for a live pod that exists when the forecast begins.
func (p *play) addPod(pod *live.Pod) {
	p.pods[pod.Workload()] = append(p.pods[pod.Workload()], pod)
	if pod.Terminating() {
		p.setTimer(nil, GoneBy(pod, p.now), func() { p.engine.Forget(pod) })
	}
}

func runOf(wl *kueue.Workload) types.NamespacedName {
	return types.NamespacedName{Namespace: wl.Namespace, Name: workload.RunName(wl)}
}

func (p *play) podsOf(wl *kueue.Workload) []*live.Pod {
	if !workload.HasPods(wl) {
		return nil
	}
	return p.pods[runOf(wl)]
}

// removePods ends the pods that a Workload had at the start.
func (p *play) removePods(wl *kueue.Workload) {
	for _, pod := range p.podsOf(wl) {
		p.engine.Forget(pod)
	}
	if workload.HasPods(wl) {
		delete(p.pods, runOf(wl))
	}
}

// stoppedBy returns when the job of wl, which has to stop, has no pods left.
func (p *play) stoppedBy(j *job, wl *kueue.Workload) time.Time {
	at, pods := p.now, p.podsOf(wl)
	// Pods that are not known are taken to exist, unless the job had been told to stop before the forecast.
	toldEarlier := j.wl == nil && workload.Leaving(j.Workload)
	staying := len(pods) == 0 && workload.Is(wl, workload.Admitted) && !toldEarlier
	for _, pod := range pods {
		if !pod.Terminating() {
			staying = true
		} else if gone := GoneBy(pod, p.now); gone.After(at) {
			at = gone
		}
	}
	if end := p.now.Add(workload.Grace(wl)); staying && end.After(at) {
		at = end
	}
	return at
}

// enterEnding adds a Workload that has finished or is being deleted. It gets no estimate, but its pods are charged until
// they have gone. Those that a finished job has left do not go by themselves.
func (p *play) enterEnding(wl *kueue.Workload) *job {
	j := &job{Estimate: Estimate{Workload: wl}, ending: true}
	p.dependencies.add(j)
	if wl.Status.Admission == nil || len(p.podsOf(wl)) == 0 {
		p.engine.Forget(wl)
		return j
	}
	p.jobs[wl.UID] = j
	p.store(j, wl)
	p.endless = append(p.endless, jobPhase{j, 0})
	return j
}

// followEnding removes such a Workload once its pods have stopped, if they have been told to.
func (p *play) followEnding(j *job, wl *kueue.Workload) {
	if j.phase == 0 && (workload.Is(wl, workload.Evicted) || wl.DeletionTimestamp != nil) {
		j.phase++
		p.setTimer(j, p.stoppedBy(j, wl), func() { p.finish(j) })
	}
}
