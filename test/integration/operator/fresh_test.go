package operator_test

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	"github.com/sluice/sluice/internal/kube/leader"
	"github.com/sluice/sluice/test/integration/harness"
)

// The store is filled by hand from a real watch, so that it lags by exactly one event.
func TestANewLeaderWaitsForEveryEarlierChange(t *testing.T) {
	e := suite.Parallel(t)
	// Nothing else in this package writes a PodTemplate.
	resource, templates := corev1.SchemeGroupVersion.WithResource("podtemplates"), e.Kube.CoreV1().PodTemplates(e.Namespace)
	client, err := metadata.NewForConfig(e.Cluster.Config)
	e.Must(err)
	empty, err := templates.List(e.Ctx, metav1.ListOptions{})
	e.Must(err)
	store := cache.NewStore(cache.MetaNamespaceKeyFunc)
	e.Must(store.Replace(nil, empty.ResourceVersion))
	events, err := templates.Watch(e.Ctx, metav1.ListOptions{ResourceVersion: empty.ResourceVersion})
	e.Must(err)
	defer events.Stop()
	catchUp := func(patience time.Duration) error {
		ctx, cancel := context.WithTimeout(e.Ctx, patience)
		defer cancel()
		return leader.CatchUp(ctx, client, resource, store)
	}
	create := func(name string) {
		harness.Create(e, templates, &corev1.PodTemplate{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Template:   corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "none"}}}},
		})
	}

	for i, change := range []func(){
		func() { create("a") },
		func() { create("b") },
		func() {
			harness.Update(e, templates, "a", func(a *corev1.PodTemplate) { a.Labels = map[string]string{"changed": ""} })
		},
		func() { harness.Delete(e, templates, "b") },
		func() { harness.Delete(e, templates, "a") },
	} {
		change()
		// A write to another resource takes the version of a list beyond any that the store will see.
		harness.Create(e, e.Kube.CoreV1().ConfigMaps(e.Namespace), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "other-"}})
		if err := catchUp(500 * time.Millisecond); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("change %d is missing from the store, yet catching up gave %v", i, err)
		}
		if event := <-events.ResultChan(); event.Type == watch.Deleted {
			e.Must(store.Delete(event.Object))
		} else {
			e.Must(store.Update(event.Object))
		}
		e.Must(catchUp(30 * time.Second))
	}
}
