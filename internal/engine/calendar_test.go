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
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/workload"
)

func (w *world) windowIn(from, until int64) sluice.Window {
	return sluice.Window{From: new(metav1.Unix(w.now.Unix()+from, 0)), Until: metav1.Unix(w.now.Unix()+until, 0)}
}

// addOverride reads quotas such as "q/f:cpu=8".
func (w *world) addOverride(name string, window sluice.Window, quotas ...string) {
	override := &sluice.QuotaOverride{ObjectMeta: named(name), Spec: sluice.QuotaOverrideSpec{Window: window}}
	for _, text := range quotas {
		parts := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("/:=", r) })
		override.Spec.Quotas = append(override.Spec.Quotas, sluice.OverriddenQuota{
			ClusterQueue: parts[0], Flavor: parts[1], Resource: corev1.ResourceName(parts[2]), NominalQuota: resource.MustParse(parts[3]),
		})
	}
	w.put(override)
}

func (w *world) addReservation(name string, window sluice.Window, nodeLabels map[string]string, localQueue string) {
	spec := sluice.NodeReservationSpec{Window: window, NodeSelector: metav1.LabelSelector{MatchLabels: nodeLabels}}
	if localQueue != "" {
		spec.LocalQueues = []string{testNamespace + "/" + localQueue}
	}
	w.put(&sluice.NodeReservation{ObjectMeta: named(name), Spec: spec})
}

func (s *script) window() sluice.Window {
	seconds := func(key string) int64 { return int64(must(time.ParseDuration(s.option(key, "0s"))).Seconds()) }
	return s.windowIn(seconds("from"), seconds("until"))
}

func (s *script) putOverride() {
	window := s.window()
	s.addOverride(s.words[0], window, s.words[1:]...)
}

func (s *script) putReservation() {
	window, local := s.window(), s.option("for", "")
	s.addReservation(s.words[0], window, *decodeInto(s, new(map[string]string)), local)
}

func (s *script) annotate() {
	s.edit(s.words[0], func(wl *kueue.Workload) {
		metav1.SetMetaDataAnnotation(&wl.ObjectMeta, "sluice.dev/"+s.words[1], strings.Join(s.words[2:], " "))
	})
}

// groupsAt is the model's view of QuotaOverrides: each that is open is written over the quotas, the first to begin first.
func (w *world) groupsAt(cq *kueue.ClusterQueue, at int64) kueue.ResourceGroups {
	groups, overrides := cq.DeepCopy().Spec.ResourceGroups, all[*sluice.QuotaOverride](w)
	slices.SortStableFunc(overrides, func(a, b *sluice.QuotaOverride) int { return a.Spec.From.Compare(b.Spec.From.Time) })
	for _, o := range overrides {
		for _, q := range o.Spec.Quotas {
			for _, group := range groups {
				for _, flavor := range group.Flavors {
					for i, r := range flavor.Resources {
						if o.Spec.From.Unix() <= at && at < o.Spec.Until.Unix() && q.ClusterQueue == cq.Name && q.Flavor == flavor.Name && q.Resource == r.Name {
							flavor.Resources[i].NominalQuota = q.NominalQuota
						}
					}
				}
			}
		}
	}
	return groups
}

// rackPlan plays gangs on three racks, under backfill, with reservations and overrides. Its model tries every time and every rack.
type rackPlan struct {
	*chaos
	// held has the place, and promised is the latest time at which it starts.
	held     string
	promised int64
	seen     map[string]int
}

// keptFrom returns the hosts that wl may not use between two times.
func (p *rackPlan) keptFrom(wl *kueue.Workload, start, end int64) (hosts []string) {
	for _, r := range all[*sluice.NodeReservation](p.world) {
		if start < r.Spec.Until.Unix() && end > r.Spec.From.Unix() && !slices.Contains(r.Spec.LocalQueues, testNamespace+"/"+wl.Spec.QueueName) {
			for _, node := range all[*placement.Node](p.world) {
				if !slices.ContainsFunc(slices.Collect(maps.Keys(r.Spec.NodeSelector.MatchLabels)), func(key string) bool { return node.Labels[key] != r.Spec.NodeSelector.MatchLabels[key] }) {
					hosts = append(hosts, node.Name)
				}
			}
		}
	}
	return hosts
}

func endIfStarted(wl *kueue.Workload, at int64) int64 {
	if left, limited := workload.RunTime(wl); limited && at != unlimited {
		return at + int64(left.Seconds())
	}
	return unlimited
}

func endOfRun(wl *kueue.Workload) int64 { return endIfStarted(wl, workload.RunStart(wl).Unix()) }

func (p *rackPlan) fitsAt(m *model, wl *kueue.Workload, at int64) bool {
	stays := func(other *kueue.Workload) bool { return state(other) == "running" && endOfRun(other) > at }
	needed := cpusOf(wl.Spec.PodSets[0]) * int(wl.Spec.PodSets[0].Count)
	for _, other := range m.workloads {
		if stays(other) {
			needed += cpusOf(other.Spec.PodSets[0]) * int(other.Spec.PodSets[0].Count)
		}
	}
	free := p.freeCPUs(m, stays)
	for _, host := range p.keptFrom(wl, at, endIfStarted(wl, at)) {
		free[host] = 0
	}
	return p.groupsAt(m.queues["q"], at)[0].Flavors[0].Resources[0].NominalQuota.CmpInt64(int64(needed)) >= 0 && p.rackHolds(wl, free)
}

// times returns now and all later times at which anything changes, in order.
func (p *rackPlan) times(m *model) []int64 {
	times := []int64{p.now.Unix(), unlimited}
	for _, wl := range m.workloads {
		if state(wl) == "running" {
			times = append(times, endOfRun(wl))
		}
	}
	for _, r := range all[*sluice.NodeReservation](p.world) {
		times = append(times, r.Spec.Until.Unix())
	}
	for _, o := range all[*sluice.QuotaOverride](p.world) {
		times = append(times, o.Spec.From.Unix(), o.Spec.Until.Unix())
	}
	slices.Sort(times)
	return times[slices.Index(times, p.now.Unix()):]
}

func (p *rackPlan) earliest(m *model, wl *kueue.Workload) int64 {
	times := p.times(m)
	if i := slices.IndexFunc(times, func(at int64) bool { return p.fitsAt(m, wl, at) }); i >= 0 {
		return times[i]
	}
	return unlimited
}

// promise finds the job that has the place, and keeps the earliest time that it was given since it took that.
func (p *rackPlan) promise(m *model) *kueue.Workload {
	empty := *m
	empty.workloads = nil
	for _, wl := range slices.SortedFunc(maps.Values(m.workloads), arrivalOrder) {
		hasQuota := func(at int64) bool {
			return p.groupsAt(m.queues["q"], at)[0].Flavors[0].Resources[0].NominalQuota.CmpInt64(int64(cpusOf(wl.Spec.PodSets[0]))*int64(wl.Spec.PodSets[0].Count)) >= 0
		}
		if state(wl) == "waiting" && slices.ContainsFunc(p.times(m), hasQuota) && p.rackHolds(wl, p.freeCPUs(&empty, anybody)) {
			if at := p.earliest(m, wl); p.held != wl.Name || at < p.promised {
				p.held, p.promised = wl.Name, at
			}
			return wl
		}
	}
	p.held = ""
	return nil
}

func (p *rackPlan) judgeStart(m *model, started *kueue.Workload) {
	now, held := p.now.Unix(), p.promise(m)
	for _, host := range p.keptFrom(started, now, endOfRun(started)) {
		if cpusByHost(started)[host] > 0 {
			p.fail("%s is placed on %s, and would cross its reservation", started.Name, host)
		}
	}
	m.workloads[started.Name] = started
	switch {
	case held == nil || arrivalOrder(started, held) < 0:
	case held.Name == started.Name && now > p.promised:
		p.fail("%s starts %d s after its place", held.Name, now-p.promised)
	case held.Name == started.Name:
		p.seen["starts from a place"]++
	case p.earliest(m, held) > p.promised:
		p.fail("%s on %s delays %s", started.Name, describeSites(started), held.Name)
	case endOfRun(started) > p.promised:
		p.seen["long jobs beside a place"]++
	}
}

func (p *rackPlan) pass() {
	for m := p.model(); p.decide(); m = p.model() {
		for _, d := range p.flights {
			switch want := d.Apply(p.now); d.Action {
			case Admit:
				p.judgeStart(m, want)
			case Extend:
				held := p.promise(m)
				m.workloads[want.Name] = want
				if held != nil && p.earliest(m, held) > p.promised {
					p.fail("more time for %s delays %s", want.Name, held.Name)
				}
				p.seen[workload.Condition(want, workload.Extended).Reason]++
			default:
				m.workloads[want.Name], p.held = want, ""
				p.seen["evictions"]++
			}
		}
		for len(p.flights) > 0 {
			p.land(0)
		}
		for _, name := range p.namesIn("leaving") {
			p.release(name)
		}
	}
	p.settle()
	m, now := p.model(), p.now.Unix()
	held := p.promise(m)
	for _, wl := range m.workloads {
		if state(wl) == "waiting" && p.fitsAt(m, wl, now) && (wl == held || endIfStarted(wl, now) <= min(p.promised, unlimited-1)) {
			p.fail("%s waits although it fits and would delay nobody", wl.Name)
		}
		if slices.ContainsFunc(p.keptFrom(wl, now, now+1), func(host string) bool { return cpusByHost(wl)[host] > 0 }) {
			p.fail("%s runs on nodes whose reservation is open", wl.Name)
		}
	}
}

// advance moves on by that much, or to the next end of a job or wake-up of the engine.
func (p *rackPlan) advance(seconds int64) {
	next := p.now.Unix() + seconds
	if wake, due := p.engine.NextWake(); due {
		next = min(next, wake.Unix())
	}
	for _, name := range p.namesIn("running") {
		next = min(next, endOfRun(p.workload(name)))
	}
	p.moveTo(next)
}

func (p *rackPlan) moveTo(at int64) {
	p.now = time.Unix(at, 0)
	for _, name := range p.namesIn("running") {
		if endOfRun(p.workload(name)) <= at {
			p.remove(p.workload(name))
		}
	}
}

func (p *rackPlan) arrive(t *rapid.T) {
	if len(p.namesIn("waiting")) > 8 {
		return
	}
	p.submitted++
	podSet := newPodSet("set0", pick[int32](t, 1, 2, 4), pick(t, "cpu=1", "cpu=2", "cpu=4"), nil)
	podSet.TopologyRequest = pick(t, nil, &kueue.PodSetTopologyRequest{Required: "rack"})
	wl := newWorkload(fmt.Sprintf("w%03d", p.submitted), pick(t, "q", "q", "team"), pick[int32](t, 0, 0, 0, 1), podSet)
	if !oneIn(t, 10) {
		wl.Spec.MaximumExecutionTimeSeconds = new(pick[int32](t, 10, 30, 60, 200))
	}
	p.put(wl)
}

func TestNoJobDelaysAPlaceOrCrossesAReservation(t *testing.T) {
	t.Parallel()
	seen := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		p := &rackPlan{chaos: &chaos{world: newWorld(t, Config{})}, seen: seen}
		p.addTopology("f", "rack", "host")
		for i := range 6 {
			p.put(placement.NewNode(newNode(fmt.Sprint("r", i/2), fmt.Sprint("n", i), "4")))
		}
		p.put(newClusterQueue("q", "", pick(t, "f:cpu=24", "f:cpu=40", "f:cpu=12")))
		p.put(newLocalQueue("q", "q"))
		p.put(newLocalQueue("team", "q"))
		p.put(&sluice.QueuePolicy{ObjectMeta: named("q"), Spec: sluice.QueuePolicySpec{Backfill: true}})
		window := func(t *rapid.T) sluice.Window {
			p.held = ""
			from := pick[int64](t, 0, 15, 40)
			return p.windowIn(from, from+pick[int64](t, 20, 70))
		}
		t.Repeat(map[string]func(*rapid.T){
			"arrive":    p.arrive,
			"burst":     func(t *rapid.T) { p.arrive(t); p.arrive(t); p.arrive(t) },
			"time":      func(t *rapid.T) { p.advance(pick[int64](t, 1, 10, 30)) },
			"more time": func(*rapid.T) { p.advance(100) },
			"end early": p.on(func(_ *rapid.T, name string) { p.remove(p.workload(name)) }, "running"),
			"extend": p.on(func(t *rapid.T, name string) {
				p.edit(name, func(wl *kueue.Workload) {
					metav1.SetMetaDataAnnotation(&wl.ObjectMeta, workload.MoreTimeAnnotation, fmt.Sprint(pick(t, 5, 50), " ", p.version))
				})
			}, "running"),
			"announce": func(t *rapid.T) {
				switch pick(t, "nothing", "reservation", "override") {
				case "reservation":
					selector := pick(t, map[string]string{"rack": "r0"}, map[string]string{corev1.LabelHostname: "n3"}, map[string]string{"pool": "p"})
					p.addReservation(pick(t, "a", "b"), window(t), selector, pick(t, "", "team"))
				case "override":
					p.addOverride(pick(t, "a", "b"), window(t), pick(t, "q/f:cpu=6", "q/f:cpu=20"))
				}
			},
			"crash": func(t *rapid.T) {
				if oneIn(t, 4) {
					p.held = ""
					p.moveTo(p.now.Unix() + 25)
				}
				p.restart(p.keys())
			},
			"": func(*rapid.T) { p.pass() },
		})
	})
	t.Log(seen)
	if len(seen) < 5 {
		t.Error("the runs show too little")
	}
}
