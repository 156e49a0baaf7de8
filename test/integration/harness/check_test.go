package harness

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
)

// The histories below are made up, with one flavor and only CPUs.

func everything(string, string) bool { return true }

func names() *Env { return &Env{Namespace: "ns"} }

func conditions(types ...string) (all []metav1.Condition) {
	for _, t := range types {
		all = append(all, metav1.Condition{Type: t, Status: metav1.ConditionTrue})
	}
	return all
}

func stored(objects ...metav1.Object) (changes []change) {
	for _, object := range objects {
		changes = append(changes, change{object: object})
	}
	return changes
}

// queue makes an active ClusterQueue and LocalQueue that report some CPUs in use.
func queue(name, quota, reported string, opts ...QueueOption) []change {
	flavor, total := names().Name("f"), Resources("cpu=" + reported)[corev1.ResourceCPU]
	usage := []kueue.FlavorUsage{{Name: flavor, Resources: []kueue.ResourceUsage{{Name: "cpu", Total: total}}}}
	localUsage := []kueue.LocalQueueFlavorUsage{{Name: flavor, Resources: []kueue.LocalQueueResourceUsage{{Name: "cpu", Total: total}}}}
	return stored(
		&kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: flavor}},
		&kueue.ClusterQueue{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       queueSpec(append([]QueueOption{names().Quota("f", "cpu="+quota)}, opts...)),
			Status:     kueue.ClusterQueueStatus{Conditions: conditions("Active"), FlavorsReservation: usage, FlavorsUsage: usage},
		},
		&kueue.LocalQueue{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name},
			Spec:       kueue.LocalQueueSpec{ClusterQueue: name},
			Status:     kueue.LocalQueueStatus{Conditions: conditions("Active"), FlavorsReservation: localUsage, FlavorsUsage: localUsage},
		})
}

func cohort(name string, opts ...QueueOption) []change {
	spec := queueSpec(opts)
	return stored(&kueue.Cohort{
		ObjectMeta: metav1.ObjectMeta{Name: names().Name(name)},
		Spec:       kueue.CohortSpec{ParentName: spec.CohortName, ResourceGroups: spec.ResourceGroups},
	})
}

// waiting makes a Workload of one-CPU pods, owned by the Job of the same name.
func waiting(name, queue string, pods int32, edits ...func(*kueue.Workload)) []change {
	template, _ := json.Marshal(NewJob(name, "").Spec.Template)
	workload := &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, OwnerReferences: []metav1.OwnerReference{{UID: types.UID(name)}}},
		Spec:       kueue.WorkloadSpec{QueueName: queue, PodSets: []kueue.PodSet{{Name: "main", Count: pods, Template: runtime.RawExtension{Raw: template}}}},
		Status:     kueue.WorkloadStatus{Conditions: []metav1.Condition{{Type: quotaReserved, Status: metav1.ConditionFalse, Message: "no room"}}},
	}
	for _, edit := range edits {
		edit(workload)
	}
	return stored(workload)
}

func running(name, queue string, pods int32, edits ...func(*kueue.Workload)) []change {
	return waiting(name, queue, pods, append([]func(*kueue.Workload){func(w *kueue.Workload) {
		usage := Resources("cpu=1")[corev1.ResourceCPU]
		usage.Mul(int64(pods))
		w.Status.Conditions = conditions(quotaReserved, admitted)
		w.Status.Admission = &kueue.Admission{ClusterQueue: queue, PodSetAssignments: []kueue.PodSetAssignment{{
			Name: "main", Count: &pods, ResourceUsage: corev1.ResourceList{"cpu": usage},
			Flavors: map[corev1.ResourceName]string{"cpu": names().Name("f")},
		}}}
	}}, edits...)...)
}

func with(types ...string) func(*kueue.Workload) {
	return func(w *kueue.Workload) { w.Status.Conditions = conditions(types...) }
}

// started makes a suspended Job, and then has someone unsuspend it.
func started(name, by string) []change {
	before := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name)}, Spec: batchv1.JobSpec{Suspend: new(true)}}
	after := before.DeepCopy()
	after.Spec.Suspend = new(false)
	after.ManagedFields = []metav1.ManagedFieldsEntry{
		{Manager: cluster.UserAgent, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:template":{}}}`)},
		{Manager: by, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:suspend":{}}}`)},
	}
	return stored(before, after)
}

func TestClosingChecks(t *testing.T) {
	type story = [][]change
	const over, unadmitted, left = "over quota", "without an admitted Workload", "left waiting"
	team, root := names().InCohort("team"), names().InCohort("root")
	reclaimed := func(w *kueue.Workload) { w.Status.ReclaimablePods = []kueue.ReclaimablePod{{Name: "main", Count: 2}} }
	tiny := func(w *kueue.Workload) {
		w.Spec.PodSets[0].Template.Raw = []byte(`{"spec": {"containers": [{"resources": {"requests": {"cpu": "1e-999"}}}]}}`)
	}
	urgent := func(w *kueue.Workload) { w.Spec.Priority = new(int32(1)) }
	for name, c := range map[string]struct {
		story story
		want  string
	}{
		"full queue":                  {story{queue("q", "4", "4"), running("a", "q", 4), waiting("b", "q", 1)}, ""},
		"over quota for a moment":     {story{queue("q", "4", "2"), running("a", "q", 3), running("b", "q", 2), running("a", "q", 3, with(quotaReserved, finished))}, over},
		"finished quota is reused":    {story{queue("q", "4", "2"), running("a", "q", 3), running("a", "q", 3, with(quotaReserved, finished)), running("b", "q", 2)}, ""},
		"deleted quota is reused":     {story{queue("q", "4", "2"), running("a", "q", 3), {{running("a", "q", 3)[0].object, true}}, running("b", "q", 2)}, ""},
		"reclaimed quota is reused":   {story{queue("q", "4", "4"), running("a", "q", 4), running("a", "q", 4, reclaimed), running("b", "q", 2)}, ""},
		"more than was reclaimed":     {story{queue("q", "4", "5"), running("a", "q", 4, reclaimed), running("b", "q", 3)}, over},
		"quota lowered afterwards":    {story{queue("q", "4", "4"), running("a", "q", 4), queue("q", "1", "4")}, ""},
		"quota raised too late":       {story{queue("q", "1", "4"), running("a", "q", 4), queue("q", "4", "4")}, over},
		"borrowing":                   {story{queue("q", "1", "5", team), queue("r", "4", "0", team), running("a", "q", 5)}, ""},
		"past a borrowing limit":      {story{queue("q", "1", "3", team, BorrowingLimit("cpu=1")), queue("r", "4", "0", team), running("a", "q", 3)}, over},
		"past a lending limit":        {story{queue("q", "1", "3", team), queue("r", "4", "0", team, LendingLimit("cpu=1")), running("a", "q", 3)}, over},
		"own quota that is lent out":  {story{queue("q", "1", "5", team), queue("r", "4", "1", team), running("a", "q", 5), running("b", "r", 1)}, over},
		"from a parent cohort":        {story{cohort("root", names().Quota("f", "cpu=4")), cohort("team", root), queue("q", "0", "4", team), running("a", "q", 4)}, ""},
		"past a cohort's limit":       {story{cohort("root", names().Quota("f", "cpu=4")), cohort("team", root, names().Quota("f", "cpu=0"), BorrowingLimit("cpu=3")), queue("q", "0", "4", team), running("a", "q", 4)}, over},
		"reserved below a cycle":      {story{cohort("root", team), cohort("team", root), queue("q", "4", "1", team), running("a", "q", 1)}, over},
		"waiting below a cycle":       {story{cohort("root", team), cohort("team", root), queue("q", "4", "0", team), waiting("a", "q", 1)}, ""},
		"started once admitted":       {story{queue("q", "4", "1"), running("a", "q", 1), started("a", "sluice")}, ""},
		"started before admission":    {story{queue("q", "4", "1"), started("a", "sluice"), running("a", "q", 1)}, unadmitted},
		"started when only reserved":  {story{queue("q", "4", "1"), running("a", "q", 1, with(quotaReserved)), started("a", "sluice"), running("a", "q", 1)}, unadmitted},
		"started on another's quota":  {story{queue("q", "4", "1"), running("a", "q", 1), started("b", "sluice")}, unadmitted},
		"started by the test":         {story{started("a", cluster.UserAgent)}, ""},
		"ClusterQueue status is off":  {story{queue("q", "4", "2"), running("a", "q", 1)}, "ClusterQueue q reports"},
		"LocalQueue status is off":    {story{queue("q", "4", "1"), running("a", "q", 1), queue("q", "4", "0")[2:]}, "LocalQueue q reports"},
		"reserved counted as running": {story{queue("q", "4", "1"), running("a", "q", 1, with(quotaReserved))}, "ClusterQueue q reports"},
		"no cause":                    {story{queue("q", "1", "0"), waiting("a", "q", 2, with())}, "no cause"},
		"fits":                        {story{queue("q", "4", "3"), running("a", "q", 3), waiting("b", "q", 1)}, left},
		"a refused exponent":          {story{queue("q", "4", "0"), waiting("a", "q", 1, tiny)}, ""},
		"fits by borrowing":           {story{queue("q", "1", "0", team), queue("r", "4", "0", team), waiting("a", "q", 5)}, left},
		"fits behind a large one":     {story{queue("q", "4", "0"), waiting("a", "q", 5, urgent), waiting("b", "q", 1)}, left},
		"behind a strict head":        {story{queue("q", "4", "0", StrictFIFO), waiting("a", "q", 5, urgent), waiting("b", "q", 1)}, ""},
		"a strict head fits":          {story{queue("q", "4", "0", StrictFIFO), waiting("a", "q", 5), waiting("b", "q", 1, urgent)}, left},
		"held for a preemptor":        {story{queue("q", "4", "3"), running("a", "q", 3, with(quotaReserved, admitted, evicted)), waiting("b", "q", 1)}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			changes := slices.Concat(c.story...)
			err := check(changes, everything)
			if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
			if err := check(changes, func(string, string) bool { return false }); err != nil {
				t.Errorf("another test is blamed: %v", err)
			}
		})
	}
}

func TestSilence(t *testing.T) {
	now := time.Now()
	if err := checkSilence(cluster.Writes{{At: now.Add(-2 * shortTimer)}}, now.Add(-shortTimer)); err != nil {
		t.Errorf("an old write is reported: %v", err)
	}
	if checkSilence(cluster.Writes{{At: now.Add(-shortTimer / 2)}}, now.Add(-shortTimer)) == nil {
		t.Error("a recent write is not reported")
	}
}

func TestHistoryIsInStoredOrder(t *testing.T) {
	var h history
	for _, version := range []string{"100", "99", "101"} {
		h.add(&kueue.Workload{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}}, false)
	}
	var got []string
	for _, c := range h.changes() {
		got = append(got, c.object.GetResourceVersion())
	}
	if want := []string{"99", "100", "101"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
