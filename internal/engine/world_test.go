package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

const testNamespace = "ns"

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world stands in for the API server and the other controllers, and has the model judge each decision.
type world struct {
	t       failer
	config  Config
	engine  *Engine
	now     time.Time
	version int
	objects map[string]metav1.Object
	flights []*Decision
	refused []types.UID
	// judged counts the evictions whose minimality the model has checked.
	judged int
	// causesJudged counts the amounts in stored causes that the model has checked.
	causesJudged int
	hadPods      bool
	// wanted is the size of each elastic job's first pod set, by the name of its chain.
	wanted map[string]int32
	// shrinks counts the decisions of that kind that the model has checked.
	shrinks int
}

func newWorld(t failer, config Config) *world {
	return &world{t: t, config: config, engine: New(config), now: time.Unix(1e9, 0), objects: map[string]metav1.Object{}, wanted: map[string]int32{}}
}

func objectKey(obj metav1.Object) string { return fmt.Sprintf("%T/%s", obj, obj.GetName()) }

func get[T any, P interface {
	*T
	metav1.Object
}](w *world, name string) P {
	obj, _ := w.objects[fmt.Sprintf("%T/%s", P(nil), name)].(P)
	return obj
}

func all[T metav1.Object](w *world) []T {
	var found []T
	for _, obj := range w.objects {
		if obj, ok := obj.(T); ok {
			found = append(found, obj)
		}
	}
	slices.SortFunc(found, func(a, b T) int { return strings.Compare(a.GetName(), b.GetName()) })
	return found
}

// put stores an object, which must be a copy of its own, and shows it to the engine.
func (w *world) put(obj metav1.Object) {
	w.version++
	obj.SetResourceVersion(strconv.Itoa(w.version))
	if old := w.objects[objectKey(obj)]; old != nil {
		obj.SetUID(old.GetUID())
	} else {
		obj.SetUID(types.UID(fmt.Sprintf("%s-%d", obj.GetName(), w.version)))
		obj.SetCreationTimestamp(metav1.NewTime(w.now))
	}
	w.objects[objectKey(obj)] = obj
	w.engine.Observe(obj)
}

func (w *world) remove(obj metav1.Object) {
	delete(w.objects, objectKey(obj))
	w.engine.Forget(obj)
}

func (w *world) workload(name string) *kueue.Workload {
	w.t.Helper()
	wl := get[kueue.Workload](w, name)
	if wl == nil {
		w.fail("there is no Workload %s", name)
	}
	return wl
}

func (w *world) edit(name string, change func(*kueue.Workload)) {
	old := w.workload(name)
	wl := old.DeepCopy()
	change(wl)
	if !equality.Semantic.DeepEqual(old.Spec, wl.Spec) {
		wl.Generation++
	}
	w.put(wl)
}

func (w *world) finish(name string) {
	w.dropGrowthOf(name)
	w.edit(name, func(wl *kueue.Workload) { workload.Finish(wl, workload.ReasonSucceeded, "", w.now) })
}

// release does what a job's controller does once the pods of a leaving Workload are gone.
func (w *world) release(name string) {
	w.dropGrowthOf(name)
	w.edit(name, func(wl *kueue.Workload) { workload.Release(wl, workload.ReasonPending, "Stopped", w.now) })
}

func (w *world) current(d *Decision) bool {
	wl := get[kueue.Workload](w, d.Workload.Name)
	return wl != nil && wl.ResourceVersion == d.Workload.ResourceVersion
}

// decide runs a pass and reports whether it decided anything.
func (w *world) decide() bool {
	w.t.Helper()
	w.checkUpperBounds()
	decisions := w.engine.Decide(w.now)
	// The model knows only of admissions. TestChargesFollowLivePods has one for pods.
	if len(decisions) > 0 && !w.hadPods {
		w.judge(decisions)
	}
	w.flights = append(w.flights, decisions...)
	return len(decisions) > 0
}

// land stores the i-th decision in flight, unless its Workload has changed since.
func (w *world) land(i int) {
	d := w.flights[i]
	w.flights = slices.Delete(w.flights, i, i+1)
	if w.current(d) {
		w.put(d.Apply(w.now))
	}
	if stored := get[kueue.Workload](w, d.Workload.Name); stored != nil && stored.UID == d.Workload.UID {
		w.engine.Settle(d, stored)
	}
}

func (w *world) refuse(i int) {
	d := w.flights[i]
	w.flights = slices.Delete(w.flights, i, i+1)
	w.engine.Refuse(d, errors.New("not today"))
	w.refused = append(w.refused, d.Workload.UID)
}

func (w *world) resume() {
	for _, uid := range w.refused {
		w.engine.Resume(uid)
	}
	w.refused = nil
}

// settle stores decisions until there are none, and then the causes.
func (w *world) settle() {
	w.t.Helper()
	for passes := 0; w.decide() || len(w.flights) > 0 || w.followAll(); passes++ {
		if passes > 200 {
			w.fail("the engine does not come to rest")
		}
		for len(w.flights) > 0 {
			w.land(0)
		}
	}
	w.explain()
}

// explain stores the causes that have changed, and returns for which Workloads.
func (w *world) explain() (changed []string) {
	unexplained := w.engine.Unexplained()
	w.checkShortcuts()
	for _, uid := range slices.Sorted(slices.Values(unexplained)) {
		if d := w.engine.Explain(uid); d != nil {
			if want := d.Apply(w.now); !equality.Semantic.DeepEqual(want.Status, d.Workload.Status) {
				w.put(want)
				changed = append(changed, want.Name)
			}
		}
	}
	return changed
}

// restart loses all that is not stored. The new engine sees the objects in the order of keys.
func (w *world) restart(keys []string) {
	w.engine, w.flights, w.refused = New(w.config), nil, nil
	w.engine.SetDate(w.now)
	for _, key := range keys {
		w.engine.Observe(w.objects[key])
	}
}

func (w *world) keys() []string { return slices.Sorted(maps.Keys(w.objects)) }

// state names where a Workload is in its life.
func state(wl *kueue.Workload) string {
	switch {
	case workload.Is(wl, workload.Finished):
		return "finished"
	case workload.HasQuota(wl) && workload.Leaving(wl):
		return "leaving"
	case workload.HasQuota(wl):
		return "running"
	case workload.EarmarkOf(wl) != nil:
		return "earmarked"
	}
	return "waiting"
}

func (w *world) namesIn(wanted string) []string {
	var names []string
	for _, wl := range all[*kueue.Workload](w) {
		if state(wl) == wanted {
			names = append(names, wl.Name)
		}
	}
	return names
}

// fail ends the test, and shows the quotas and the Workloads.
func (w *world) fail(format string, args ...any) {
	w.t.Helper()
	text := fmt.Sprintf(format, args...)
	for _, cohort := range all[*kueue.Cohort](w) {
		text += fmt.Sprintf("\ncohort %s: %s", cohort.Name, compact(cohort.Spec))
	}
	for _, cq := range all[*kueue.ClusterQueue](w) {
		text += fmt.Sprintf("\nqueue %s: %s", cq.Name, compact(cq.Spec))
	}
	for _, wl := range all[*kueue.Workload](w) {
		text += fmt.Sprintf("\n%s %s in %s, priority %d: ", state(wl), wl.Name, wl.Spec.QueueName, workload.Priority(wl))
		switch {
		case workload.HasQuota(wl):
			text += fmt.Sprint(wl.Status.Admission.ClusterQueue, reservedBy(wl))
		case workload.Condition(wl, workload.QuotaReserved) != nil:
			text += compact(wl.Status.ResourceRequests) + " " + workload.Condition(wl, workload.QuotaReserved).Message
		}
	}
	w.t.Fatalf("%s", text)
}

func compact(value any) string {
	encoded, _ := json.Marshal(value)
	return strings.NewReplacer(`"`, "", "name:", "", "nominalQuota:", "", "resources:", "").Replace(string(encoded))
}
