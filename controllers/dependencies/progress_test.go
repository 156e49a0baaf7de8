package dependencies

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

func TestAWorkloadIsFoundWithoutALookAtTheRestOfItsNamespace(t *testing.T) {
	c := &Controller{index: cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{})}
	add := func(namespace, job string) {
		wl := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: "of-" + job, OwnerReferences: []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: job}},
		}}
		if err := c.index.Add(wl); err != nil {
			t.Fatal(err)
		}
	}
	want := func(name, found string) {
		t.Helper()
		looks := 0
		wl := c.workloadOf(cache.NewObjectName("team", name), func(*kueue.Workload) bool {
			looks++
			return true
		})
		if wl == nil || wl.Namespace != "team" || wl.Name != found || looks != 1 {
			t.Errorf("%s: got %v after a look at %d", name, wl, looks)
		}
	}
	for i := range 100 {
		add("team", fmt.Sprint("job-", i))
		add("other", fmt.Sprint("job-", i))
	}
	want("job-7", "of-job-7")
	want("of-job-7", "of-job-7")
	add("team", "late")
	want("late", "of-late")
}
