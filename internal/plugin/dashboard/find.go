package dashboard

import (
	"context"
	"net/http"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sluice/sluice/internal/explain/api"
)

// maxFound bounds how many Jobs of one name are explained, since each takes several requests.
const maxFound = 20

// find explains the Jobs of one name, also those that have no Workload and so are in no list.
func (s *source) find(ctx context.Context, r *http.Request) ([]*api.Why, error) {
	named := fields.OneTermEqualSelector(metav1.ObjectNameField, r.PathValue("name"))
	list, err := s.client.Kube.BatchV1().Jobs(s.scope.Listed()).List(ctx, metav1.ListOptions{FieldSelector: named.String()})
	if err != nil {
		return nil, err
	}
	found := []*api.Why{}
	for i := range min(len(list.Items), maxFound) {
		job := new(unstructured.Unstructured)
		if job.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(&list.Items[i]); err != nil {
			return nil, err
		}
		job.SetGroupVersionKind(batchv1.SchemeGroupVersion.WithKind("Job"))
		why, err := s.client.Why(ctx, job)
		if err != nil {
			return nil, err
		}
		found = append(found, why)
	}
	return found, nil
}
