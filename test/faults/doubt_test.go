package faults

import (
	"net/http"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// Two Jobs want the same CPU, and neither the reply nor the watch tells the operator that it has admitted one.
func TestWritesInDoubt(t *testing.T) {
	r := begin(t)
	r.Flavor("default", kueue.ResourceFlavorSpec{})
	r.ClusterQueue("main", r.Quota("default", "cpu=1"))
	stories := []func(){func() {
		r.until("the LocalQueue to be created", func() error {
			queue := &kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Name: "main"}, Spec: kueue.LocalQueueSpec{ClusterQueue: r.Name("main")}}
			_, err := r.Kueue.LocalQueues(r.Namespace).Create(r.Ctx, queue, metav1.CreateOptions{})
			return err
		})
	}}
	for _, name := range []string{"one", "other"} {
		job := r.Job(name, "main", sleeps(0))
		r.WantWaiting(name, "main")
		stories = append(stories, func() { r.awaitWorkload(job, "finished", concluded) })
	}
	r.play(func(request request) fault {
		if request.method == http.MethodGet || !partOfLife(request.resource) || request.nth > 1 {
			return fault{}
		}
		return fault{kind: loseReply, watch: base(request.resource), stall: 700 * time.Millisecond}
	}, len(stories), stories...)
	if lost := r.faults.count(); lost < 4 {
		t.Errorf("only %d replies were lost, but each Job is admitted and started", lost)
	}
}
