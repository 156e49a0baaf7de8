package engine

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// TestScenarios plays the scripts in testdata, whose language testdata/README.md describes.
func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no scripts: %v", err)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, scenario := range strings.Split("\n"+string(text), "\n== ")[1:] {
			title, body, _ := strings.Cut(scenario, "\n")
			t.Run(strings.TrimSuffix(filepath.Base(file), ".txt")+"/"+title, func(t *testing.T) {
				w := play(t, body)
				w.checkRebuild(w.keys())
			})
		}
	}
}

// script is a world and the line that is being played.
type script struct {
	*world
	test *testing.T
	line string
	// words are the line up to any YAML, less the command.
	words  []string
	yaml   string
	paused bool
}

func (s *script) Helper() {}

func (s *script) Fatalf(format string, args ...any) {
	s.test.Fatalf("at %q: %s", s.line, fmt.Sprintf(format, args...))
}

func play(t *testing.T, body string) *world {
	s := &script{test: t}
	s.world = newWorld(s, Config{})
	commands := s.commands()
	for s.line = range strings.Lines(body) {
		s.line = strings.TrimSpace(s.line)
		if s.line == "" || strings.HasPrefix(s.line, "#") {
			continue
		}
		plain, _, _ := strings.Cut(s.line, "{")
		words := strings.Fields(plain)
		s.words, s.yaml = words[1:], s.line[len(plain):]
		if commands[words[0]] == nil {
			s.Fatalf("unknown command")
		}
		commands[words[0]]()
		if !s.paused {
			s.settle()
		}
	}
	s.line = "the end"
	return s.world
}

func (s *script) commands() map[string]func() {
	each := func(act func(string)) func() {
		return func() {
			for _, name := range s.words {
				act(name)
			}
		}
	}
	commands := map[string]func(){
		"config": s.configure, "queue": s.putQueue, "cohort": s.putCohort, "local": s.putLocal, "policy": s.putPolicy, "submit": s.submit, "delete": s.delete,
		"flavor":    func() { s.put(decodeInto(s, &kueue.ResourceFlavor{ObjectMeta: named(s.words[0])})) },
		"check":     func() { s.put(decodeInto(s, &kueue.AdmissionCheck{ObjectMeta: named(s.words[0])})) },
		"limits":    func() { s.put(decodeInto(s, &corev1.LimitRange{ObjectMeta: inNamespace(s.words[0])})) },
		"runtime":   func() { s.put(decodeInto(s, &nodev1.RuntimeClass{ObjectMeta: named(s.words[0])})) },
		"namespace": func() { s.put(decodeInto(s, &corev1.Namespace{ObjectMeta: named(testNamespace)})) },
		"override":  s.putOverride, "reserve": s.putReservation, "annotate": s.annotate,
		"topology": s.putTopology, "nodes": s.putNodes, "pod": s.putPod, "fail": s.failNode,
		"start": s.startPods, "terminate": each(s.terminatePod), "end": each(s.endPod),
		"edit":    func() { s.edit(s.words[0], func(wl *kueue.Workload) { decodeInto(s, wl) }) },
		"mark":    func() { s.edit(s.words[0], s.mark) },
		"grow":    s.grow,
		"scale":   func() { s.resize(s.words[0], s.words[1:]...) },
		"finish":  each(s.finish),
		"release": each(s.release),
		"pause":   func() { s.paused = true },
		"go":      func() { s.paused = false },
		"decide":  func() { s.decide() },
		"land":    each(func(name string) { s.land(s.flightOf(name)) }),
		"refuse":  each(func(name string) { s.refuse(s.flightOf(name)) }),
		"resume":  s.resume,
		"restart": func() { s.storeUsage(); s.restart(s.keys()) },
		"wait":    func() { s.now = s.now.Add(must(time.ParseDuration(s.words[0]))) },
		"want":    s.want,
	}
	for _, wanted := range []string{"running", "leaving", "earmarked"} {
		commands[wanted] = func() {
			if got := s.namesIn(wanted); !slices.Equal(got, slices.Sorted(slices.Values(s.words))) {
				s.fail("%s are %v", wanted, got)
			}
		}
	}
	return commands
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func decodeInto[T any](s *script, into *T) *T {
	if err := yaml.UnmarshalStrict([]byte(s.yaml), into); err != nil {
		s.Fatalf("%v", err)
	}
	return into
}

// option removes the word key=value and returns the value.
func (s *script) option(key, fallback string) string {
	for i, word := range s.words {
		if value, found := strings.CutPrefix(word, key+"="); found {
			s.words = slices.Delete(s.words, i, i+1)
			return value
		}
	}
	return fallback
}

func (s *script) number(key string, fallback int) int32 {
	return int32(must(strconv.Atoi(s.option(key, strconv.Itoa(fallback)))))
}

func (s *script) configure() {
	decodeInto(s, &s.config)
	if halfLife := s.option("halfLife", ""); halfLife != "" {
		s.config.UsageSharing = &UsageSharing{HalfLife: must(time.ParseDuration(halfLife)), Interval: must(time.ParseDuration(s.option("interval", "")))}
	}
	s.restart(s.keys())
}

func (s *script) putQueue() {
	cohort := s.option("in", "")
	policies := kueue.ClusterQueuePreemption{WithinClusterQueue: kueue.PreemptionPolicy(s.option("own", "Never")), ReclaimWithinCohort: kueue.PreemptionPolicy(s.option("reclaim", "Never"))}
	cq := newClusterQueue(s.words[0], cohort, s.words[1:]...)
	cq.Spec.Preemption = &policies
	decodeInto(s, &cq.Spec)
	for _, group := range cq.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			if get[kueue.ResourceFlavor](s.world, flavor.Name) == nil {
				s.put(&kueue.ResourceFlavor{ObjectMeta: named(flavor.Name)})
			}
		}
	}
	s.put(cq)
	s.put(newLocalQueue(cq.Name, cq.Name))
}

func (s *script) putCohort() {
	parent := s.option("in", "")
	cohort := &kueue.Cohort{ObjectMeta: named(s.words[0]), Spec: kueue.CohortSpec{ParentName: parent, ResourceGroups: resourceGroups(s.words[1:]...)}}
	decodeInto(s, &cohort.Spec)
	s.put(cohort)
}

func (s *script) putLocal() {
	lq := newLocalQueue(s.words[0], s.words[1])
	decodeInto(s, &lq.Spec)
	s.put(lq)
}

func (s *script) putPolicy() {
	policy := &sluice.QueuePolicy{ObjectMeta: named(s.words[0])}
	decodeInto(s, &policy.Spec)
	s.put(policy)
}

func (s *script) submit() {
	limit := int32(must(time.ParseDuration(s.option("limit", "0s"))).Seconds())
	priority, least, group := s.number("priority", 0), s.number("min", 0), s.option("group", "")
	user, class := s.option("user", ""), s.option("class", "")
	request, elastic := s.topologyRequest(group), s.elasticPodSet()
	extra := *decodeInto(s, &map[string]any{})
	var podSets []kueue.PodSet
	for i, text := range s.words[2:] {
		count, requests, found := strings.Cut(text, "*")
		if !found {
			count, requests = "1", text
		}
		podSet := newPodSet(fmt.Sprint("set", i), int32(must(strconv.Atoi(count))), requests, extra)
		podSet.TopologyRequest = request
		podSets = append(podSets, podSet)
	}
	podSets[0].MinCount = orNil(&least, least > 0)
	for name := range strings.SplitSeq(s.words[0], ",") {
		s.now = s.now.Add(time.Second)
		wl := newWorkload(name, s.words[1], priority, podSets...)
		wl.Spec.MaximumExecutionTimeSeconds = orNil(&limit, limit > 0)
		if user != "" {
			metav1.SetMetaDataAnnotation(&wl.ObjectMeta, workload.UserAnnotation, user)
		}
		wl.Spec.PriorityClassRef = orNil(&kueue.PriorityClassRef{Name: class}, class != "")
		if elastic != nil {
			markSlice(wl, *elastic)
		}
		s.put(wl)
		if !s.paused {
			s.settle()
		}
	}
}

func (s *script) delete() {
	name := s.words[0] + "/" + s.words[1]
	obj := cmp.Or(s.objects["*v1beta2."+name], s.objects["*v1alpha1."+name], s.objects["*placement."+name])
	if obj == nil {
		s.Fatalf("no such object")
	}
	s.remove(obj)
}

func (s *script) mark(wl *kueue.Workload) {
	reason := s.option("reason", "Scripted")
	conditionType, value, _ := strings.Cut(s.words[1], "=")
	workload.SetCondition(wl, conditionType, value == string(metav1.ConditionTrue), reason, "", s.now)
}

func (s *script) flightOf(name string) int {
	i := slices.IndexFunc(s.flights, func(d *Decision) bool { return d.Workload.Name == name })
	if i < 0 {
		s.fail("no decision about %s is in flight", name)
	}
	return i
}

// storeUsage does what the queues' controller does with the usage in a report.
func (s *script) storeUsage() {
	for _, lq := range all[*kueue.LocalQueue](s.world) {
		if report, _ := s.engine.View().LocalQueue(types.NamespacedName{Namespace: testNamespace, Name: lq.Name}); report.Consumed != nil {
			lq = lq.DeepCopy()
			lq.Status.FairSharing = &kueue.LocalQueueFairSharingStatus{AdmissionFairSharingStatus: report.Consumed}
			s.put(lq)
		}
	}
}

func (s *script) want() {
	fact, subject := s.words[0], s.words[1]
	wanted := strings.TrimSpace(strings.SplitN(s.line, " ", 4)[3])
	got := s.fact(fact, subject)
	if got != wanted && (!slices.Contains([]string{"cause", "active", "why", "admitted", "evicted", "refusal"}, fact) || !strings.Contains(got, wanted)) {
		s.fail("%s of %s is %q", fact, subject, got)
	}
}

func (s *script) fact(fact, subject string) string {
	view := s.engine.View()
	queue, _ := view.ClusterQueue(subject)
	switch fact {
	case "cause":
		reserved := workload.Condition(s.workload(subject), workload.QuotaReserved)
		return reserved.Reason + ": " + reserved.Message
	case "preempted":
		return workload.Condition(s.workload(subject), workload.Preempted).Reason
	case "evictions":
		return compact(s.workload(subject).Status.SchedulingStats)
	case "admission":
		return describeAdmission(s.workload(subject))
	case "hosts":
		return describeSites(s.workload(subject))
	case "why":
		why, _ := view.Why(s.workload(subject).UID)
		return why.Message()
	case "admitted", "evicted":
		condition := workload.Condition(s.workload(subject), strings.ToUpper(fact[:1])+fact[1:])
		if condition == nil {
			return "unset"
		}
		return condition.Reason + ": " + condition.Message
	case "condition":
		conditionType := s.words[2]
		if condition := workload.Condition(s.workload(subject), conditionType); condition != nil {
			return conditionType + " " + condition.Message
		}
		return conditionType + " unset"
	case "kept":
		domains, _ := view.KeptDomains(s.workload(subject).UID, "set0")
		return fmt.Sprint(slices.DeleteFunc(slices.Clone(domains), func(d workload.Domain) bool { return d.Count == 0 }))
	case "usage":
		return describeUsage(queue)
	case "active":
		return queue.Reason + ": " + queue.Message
	case "counts":
		return fmt.Sprintf("pending=%d reserving=%d admitted=%d", queue.Pending, queue.Reserving, queue.Admitted)
	case "runtime":
		if length, limited := workload.RunTime(s.workload(subject)); limited {
			return length.String()
		}
		return "endless"
	case "refusal":
		return cmp.Or(workload.ExtensionOf(s.workload(subject)).Refusal, "none")
	case "wake":
		if at, due := s.engine.NextWake(); due {
			return at.Sub(s.now).String()
		}
		return "never"
	case "share":
		return fmt.Sprint(*queue.WeightedShare)
	case "consumed":
		local, _ := view.LocalQueue(types.NamespacedName{Namespace: testNamespace, Name: subject})
		return compact(local.Consumed.ConsumedResources)
	case "cpu":
		n := s.engine.forest.cohorts[subject]
		if n == nil {
			n = s.engine.forest.clusterQueues[subject].node
		}
		account := n.accounts[keyOf("f", corev1.ResourceCPU)]
		return fmt.Sprintf("quota=%d used=%d free=%d ceiling=%d", account.Quota()/1000, account.Used(quota.Reserved)/1000, account.Free(quota.Reserved)/1000, account.Ceiling()/1000)
	}
	s.Fatalf("unknown fact")
	return ""
}

// describeAdmission returns text such as "2*f1:cpu=4 1*f2:cpu=1,g:gpu=1", followed by any checks.
func describeAdmission(wl *kueue.Workload) string {
	if wl.Status.Admission == nil {
		return "none"
	}
	var parts []string
	for _, assigned := range wl.Status.Admission.PodSetAssignments {
		var items []string
		for name, flavor := range assigned.Flavors {
			items = append(items, fmt.Sprintf("%s:%s=%s", flavor, name, new(assigned.ResourceUsage[name])))
		}
		slices.Sort(items)
		parts = append(parts, fmt.Sprintf("%d*%s", *assigned.Count, strings.Join(items, ",")))
	}
	for _, check := range wl.Status.AdmissionChecks {
		parts = append(parts, "check:"+check.Name)
	}
	return strings.Join(parts, " ")
}
