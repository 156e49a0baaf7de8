package admission

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podresources "k8s.io/component-helpers/resource"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cost"
	_ "github.com/sluice/sluice/test/fixedseed"
	"github.com/sluice/sluice/test/integration/harness"
)

const (
	device    = "example.com/gpu"
	hugePages = "hugepages-2Mi"
)

// ladders has the amounts that are drawn for each resource, from small to large. There are few, so that they often meet.
var ladders = map[corev1.ResourceName][]string{
	"cpu":     {"100m", "500100u", "1", "1100m", "2", "4", "16"},
	"memory":  {"64Mi", "100M", "256Mi", "1Gi", "1.1Gi", "4Gi", "16Gi"},
	device:    {"1", "1", "1", "2", "2", "4", "8"},
	hugePages: {"2Mi", "2Mi", "4Mi", "4Mi", "8Mi", "16Mi", "64Mi"},
}

const topRung = 6

// oddities are amounts and names at the edge of what Kubernetes accepts, on either side.
var oddities = []string{
	"cpu=0", "memory=0", "memory=100m", "ephemeral-storage=1Gi", device + "=0", device + "=500m", hugePages + "=3Mi", "hugepages-1Gi=1Gi", "hugepages-0=1",
	"hugepages-x=1", "gpu=1", "storage=1", "kubernetes.io/widget=500m", "requests.example.com/gpu=1", "example.com/a/b=1", "Example.com/gpu=1",
}

// dice draws evenly. rapid's own generators favour small values, with which nearly every pod would be refused.
type dice struct{ *rapid.T }

func (d dice) roll(sides int) (value int) {
	for _, bit := range rapid.SliceOfN(rapid.Bool(), 8, 8).Draw(d.T, "roll") {
		value *= 2
		if bit {
			value++
		}
	}
	return value * sides / 256
}

// oneIn shrinks to false.
func (d dice) oneIn(n int) bool { return d.roll(n) == n-1 }

// put sets an amount from between two rungs in one case of n.
func (d dice) put(list *corev1.ResourceList, name corev1.ResourceName, n, low, high int) {
	if !d.oneIn(n) {
		return
	}
	if *list == nil {
		*list = corev1.ResourceList{}
	}
	(*list)[name] = resource.MustParse(ladders[name][low+d.roll(high-low+1)])
}

// resources draws those of a container from the lowest rung on, and those of a pod from a higher one.
func (d dice) resources(low, deviceOdds int) (r corev1.ResourceRequirements) {
	for _, name := range []corev1.ResourceName{"cpu", "memory"} {
		d.put(&r.Requests, name, 2, low, low+2)
		d.put(&r.Limits, name, 2, low+2, min(low+4, topRung))
	}
	for _, name := range []corev1.ResourceName{device, hugePages} {
		d.put(&r.Limits, name, map[corev1.ResourceName]int{device: deviceOdds, hugePages: 6}[name], low, low+2)
		d.put(&r.Requests, name, 20, low, low+2)
	}
	if d.oneIn(16) {
		r.Limits = harness.Resources(oddities[d.roll(len(oddities))])
	} else if d.oneIn(30) {
		r.Requests = harness.Resources(oddities[d.roll(len(oddities))])
	}
	return r
}

// pod draws a pod that may name one of the RuntimeClasses.
func (d dice) pod(classes []*nodev1.RuntimeClass) *corev1.PodSpec {
	spec := &corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever}
	for i := range 1 + d.roll(2) {
		spec.Containers = append(spec.Containers, corev1.Container{Name: fmt.Sprint("main", i), Image: "busybox", Resources: d.resources(0, 5)})
	}
	for i := range max(d.roll(5)-1, 0) {
		spec.InitContainers = append(spec.InitContainers, corev1.Container{Name: fmt.Sprint("init", i), Image: "busybox", Resources: d.resources(0, 5)})
		if d.oneIn(2) {
			spec.InitContainers[i].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		}
	}
	if d.oneIn(2) {
		spec.Resources = new(d.resources(2+d.roll(3), 30))
	}
	if d.oneIn(3) {
		spec.RuntimeClassName = &classes[d.roll(len(classes))].Name
		if d.oneIn(3) {
			spec.NodeSelector = map[string]string{"sandbox": []string{"yes", "no"}[d.roll(2)]}
		}
	} else if d.oneIn(30) {
		spec.RuntimeClassName = new("absent")
	}
	if d.oneIn(15) {
		spec.Overhead = harness.Resources("cpu=250m")
	}
	return spec
}

func (d dice) limitRanges() (ranges []*corev1.LimitRange) {
	for i := range d.roll(4) {
		each, whole := corev1.LimitRangeItem{Type: corev1.LimitTypeContainer}, corev1.LimitRangeItem{Type: corev1.LimitTypePod}
		for _, name := range []corev1.ResourceName{"cpu", "memory"} {
			d.put(&each.Min, name, 8, 0, 1)
			d.put(&each.DefaultRequest, name, 3, 1, 2)
			d.put(&each.Default, name, 4, 2, 4)
			d.put(&each.Max, name, 8, 4, 5)
			d.put(&whole.Min, name, 10, 0, 2)
			d.put(&whole.Max, name, 10, 5, topRung)
		}
		d.put(&each.Default, device, 12, 0, 3)
		d.put(&each.Default, hugePages, 12, 0, 3)
		d.put(&whole.Max, hugePages, 25, 4, 5)
		for _, item := range []*corev1.LimitRangeItem{&each, &whole} {
			if (item.Min == nil || item.Max == nil) && d.oneIn(8) {
				item.MaxLimitRequestRatio = harness.Resources("cpu=" + []string{"1100m", "2", "4", "20"}[d.roll(4)])
			}
		}
		ranges = append(ranges, &corev1.LimitRange{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("range-", i)}, Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{each, whole}},
		})
	}
	return ranges
}

// oracle asks the API server which pod it would store.
type oracle struct {
	*harness.Env
	classes []*nodev1.RuntimeClass
	ranges  []*corev1.LimitRange
	// changes counts the calls of awaitLimitRanges.
	changes int64
}

func newOracle(t *testing.T) *oracle {
	o := &oracle{Env: suite.Parallel(t)}
	for i, class := range []nodev1.RuntimeClass{
		{},
		{Overhead: &nodev1.Overhead{PodFixed: harness.Resources("cpu=250m")}},
		{Overhead: &nodev1.Overhead{PodFixed: harness.Resources("cpu=1 memory=120Mi")}, Scheduling: &nodev1.Scheduling{NodeSelector: map[string]string{"sandbox": "yes"}}},
	} {
		class.Name, class.Handler = o.Name(fmt.Sprint("class", i)), "handler"
		o.classes = append(o.classes, harness.Create(o.Env, o.Kube.NodeV1().RuntimeClasses(), &class))
	}
	harness.Create(o.Env, o.Kube.CoreV1().LimitRanges(o.Namespace), &corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Name: "marker"}, Spec: o.marker()})
	o.Eventually("the namespace to take pods", func() error {
		_, err := o.dryRun(&harness.NewJob("probe", "").Spec.Template.Spec)
		return err
	})
	return o
}

func (o *oracle) marker() corev1.LimitRangeSpec {
	least := corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(o.changes+1, resource.DecimalSI)}
	return corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypePersistentVolumeClaim, Min: least}}}
}

func (o *oracle) setLimitRanges(ranges []*corev1.LimitRange) {
	client := o.Kube.CoreV1().LimitRanges(o.Namespace)
	for _, old := range o.ranges {
		harness.Delete(o.Env, client, old.Name)
	}
	o.ranges = nil
	for _, limitRange := range ranges {
		stored := harness.Create(o.Env, client, limitRange)
		o.ranges = append(o.ranges, &corev1.LimitRange{ObjectMeta: limitRange.ObjectMeta, Spec: stored.Spec})
	}
	o.awaitLimitRanges()
}

// awaitLimitRanges returns once the API server's cache has every change so far. It knows that by a later change to the
// LimitRange "marker", which bounds only volume claims.
func (o *oracle) awaitLimitRanges() {
	tooSmall := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "probe"}, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, Resources: corev1.VolumeResourceRequirements{Requests: o.marker().Limits[0].Min},
	}}
	o.changes++
	harness.Update(o.Env, o.Kube.CoreV1().LimitRanges(o.Namespace), "marker", func(limitRange *corev1.LimitRange) { limitRange.Spec = o.marker() })
	o.Eventually("the LimitRanges to apply", func() error {
		_, err := o.Kube.CoreV1().PersistentVolumeClaims(o.Namespace).Create(o.Ctx, tooSmall, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if apierrors.IsForbidden(err) {
			return nil
		}
		return errors.Join(err, errors.New("the claim is not forbidden"))
	})
}

func (o *oracle) dryRun(spec *corev1.PodSpec) (*corev1.Pod, error) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "probe"}, Spec: *spec}
	return o.Kube.CoreV1().Pods(o.Namespace).Create(o.Ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

// stored returns the pod, or the API server's refusal.
func (o *oracle) stored(spec *corev1.PodSpec) (pod *corev1.Pod, refusal error) {
	pod, err := o.dryRun(spec)
	if !apierrors.IsInvalid(err) && !apierrors.IsForbidden(err) {
		o.Must(err)
	}
	return pod, err
}

func requestsOf(pod *corev1.Pod) corev1.ResourceList {
	return podresources.PodRequests(pod, podresources.PodResourcesOptions{})
}

// resourcesOf returns every list of amounts in a pod.
func resourcesOf(pod *corev1.Pod) []corev1.ResourceList {
	lists := []corev1.ResourceList{pod.Spec.Overhead}
	if whole := pod.Spec.Resources; whole != nil {
		lists = append(lists, whole.Requests, whole.Limits)
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		lists = append(lists, c.Resources.Requests, c.Resources.Limits)
	}
	return lists
}

func permutations[T any](items []T) (all [][]T) {
	if len(items) < 2 {
		return [][]T{items}
	}
	for i, first := range items {
		for _, rest := range permutations(slices.Delete(slices.Clone(items), i, i+1)) {
			all = append(all, append([]T{first}, rest...))
		}
	}
	return all
}

func asYAML(values ...any) string {
	text, err := yaml.Marshal(values)
	return fmt.Sprint(string(text), err)
}

func TestStoredPodIsTheAPIServers(t *testing.T) {
	o := newOracle(t)
	server, err := o.Kube.Discovery().ServerVersion()
	o.Must(err)
	var accepted, refused int
	rapid.Check(t, func(t *rapid.T) {
		o.setLimitRanges(dice{t}.limitRanges())
		for range 25 {
			spec := dice{t}.pod(o.classes)
			around := cost.Surroundings{LatePodLevelDefaults: cost.DefaultsPodLevelLate(server)}
			for _, class := range o.classes {
				if spec.RuntimeClassName != nil && *spec.RuntimeClassName == class.Name {
					around.RuntimeClass = class
				}
			}
			stored, refusal := o.stored(spec)

			// The API server applies the LimitRanges in any order, and we charge for the worst that it accepts.
			var matched bool
			var most corev1.ResourceList
			for _, around.LimitRanges = range permutations(o.ranges) {
				predicted, err := cost.StoredPod(spec, around)
				if err != nil {
					matched = matched || refusal != nil
					continue
				}
				matched = matched || refusal == nil && equality.Semantic.DeepEqual(resourcesOf(predicted), resourcesOf(stored))
				most = larger(most, requestsOf(predicted))
			}
			requests, err := cost.Requests(spec, around)
			if !matched || (err != nil) != (most == nil) || err == nil && !equality.Semantic.DeepEqual(requests, most) {
				t.Fatalf("The LimitRanges and the template are:\n%s\nKubernetes says %v, and stores:\n%s\nWe say %v, and charge:\n%s",
					asYAML(o.ranges, spec), refusal, asYAML(resourcesOf(stored)), err, asYAML(requests))
			}
			if refusal == nil {
				accepted++
			} else {
				refused++
			}
		}
	})
	t.Logf("Kubernetes %s accepted %d pods and refused %d", server, accepted, refused)
	if min(accepted, refused) < (accepted+refused)/5 {
		t.Error("too few pods were of one kind for the comparison to mean much")
	}
}

func larger(a, b corev1.ResourceList) corev1.ResourceList {
	most := maps.Clone(b)
	for name, amount := range a {
		if amount.Cmp(b[name]) >= 0 {
			most[name] = amount
		}
	}
	return most
}

func TestWorkloadsByHandCostWhatTheirPodsWould(t *testing.T) {
	for seed := range 4 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			o := newOracle(t)
			o.Queue("main", "cpu=1M memory=1Pi example.com/gpu=1M hugepages-2Mi=1Pi hugepages-1Gi=1Pi kubernetes.io/widget=1M")
			// Nothing gets past this LimitRange. When the operator sees it go, it has seen the others come.
			ranges := o.Kube.CoreV1().LimitRanges(o.Namespace)
			harness.Create(o.Env, ranges, &corev1.LimitRange{
				ObjectMeta: metav1.ObjectMeta{Name: "barrier"},
				Spec:       corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypePod, Min: harness.Resources("cpu=1k")}}},
			})
			// The probe fits no quota, so it cannot be admitted before the operator sees the barrier.
			o.BareWorkload("probe", "main", 0, harness.Requests("cpu=1 example.com/gpu=2M"))
			// With one LimitRange, the API server has no order to choose.
			limitRange := rapid.Custom(func(t *rapid.T) []*corev1.LimitRange { return dice{t}.limitRanges() }).
				Filter(func(ranges []*corev1.LimitRange) bool { return len(ranges) > 0 }).Example(seed)[:1]
			o.WantCondition("probe", harness.Condition{Type: "QuotaReserved", Text: `"barrier"`})
			harness.Delete(o.Env, o.Workloads, "probe")

			specs := make([]*corev1.PodSpec, 25)
			for i := range specs {
				specs[i] = rapid.Custom(func(t *rapid.T) *corev1.PodSpec { return dice{t}.pod(o.classes) }).Example(seed*len(specs) + i)
				o.BareWorkload(fmt.Sprint("w", i), "main", 0, func(job *batchv1.Job) { job.Spec.Template.Spec = *specs[i] })
			}
			o.setLimitRanges(limitRange)
			harness.Delete(o.Env, ranges, "barrier")
			o.awaitLimitRanges()
			for i, spec := range specs {
				stored, refusal := o.stored(spec)
				o.Eventually(fmt.Sprintf("the verdict %v on %s", refusal, asYAML(o.ranges, spec)), func() error {
					return sameVerdict(harness.Get(o.Env, o.Workloads, fmt.Sprint("w", i)), stored, refusal)
				})
			}
		})
	}
}

// sameVerdict returns nil if a Workload of one pod has been refused like that pod, or is charged what it requests.
func sameVerdict(wl *kueue.Workload, stored *corev1.Pod, refusal error) error {
	if refusal != nil || wl.Status.Admission == nil {
		cause := meta.FindStatusCondition(wl.Status.Conditions, "QuotaReserved")
		if refusal == nil || cause == nil || !strings.Contains(cause.Message, "could not be created") || strings.Contains(cause.Message, "barrier") {
			return fmt.Errorf("the condition is %v", cause)
		}
		return nil
	}
	// Quota counts CPU in thousandths and all else in whole units, and the suite excludes scratch space.
	inUnits := func(list corev1.ResourceList) map[corev1.ResourceName]int64 {
		units := map[corev1.ResourceName]int64{}
		for name, amount := range list {
			if name == corev1.ResourceCPU {
				units[name] = amount.MilliValue()
			} else if name != corev1.ResourceEphemeralStorage {
				units[name] = amount.Value()
			}
		}
		return units
	}
	return harness.Differ(inUnits(wl.Status.Admission.PodSetAssignments[0].ResourceUsage), inUnits(requestsOf(stored)))
}
