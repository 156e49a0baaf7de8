package api

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

// This test is not parallel, since it takes a rule out of the CRD for a moment.
func TestAStoredQueueWithACheckForAMissingFlavorCanBeEdited(t *testing.T) {
	const groups = "resourceGroups: [{coveredResources: [cpu], flavors: [{name: %s, resources: [{name: cpu, nominalQuota: %d}]}]}]"
	crds := apiextensionsclient.NewForConfigOrDie(server.Config).CustomResourceDefinitions()
	const name = "clusterqueues.kueue.x-k8s.io"
	shipped, err := crds.Get(t.Context(), name, metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	lax := shipped.DeepCopy()
	for _, version := range lax.Spec.Versions {
		spec := version.Schema.OpenAPIV3Schema.Properties["spec"]
		spec.XValidations = slices.DeleteFunc(spec.XValidations, func(r apiextensionsv1.ValidationRule) bool { return strings.Contains(r.Message, "onFlavors") })
		version.Schema.OpenAPIV3Schema.Properties["spec"] = spec
	}
	var queue object
	for _, crd := range []*apiextensionsv1.CustomResourceDefinition{lax, shipped} {
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			stored, err := crds.Get(t.Context(), name, metav1.GetOptions{})
			if err == nil {
				stored.Spec = crd.Spec
				_, err = crds.Update(t.Context(), stored, metav1.UpdateOptions{})
			}
			return err
		})
		if err == nil {
			err = wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
				made, err := tryCreate(t, "ClusterQueue", "spec: {admissionChecksStrategy: {admissionChecks: [{name: a, onFlavors: [gone]}]}, "+fmt.Sprintf(groups, "spot", 1)+"}")
				if err == nil {
					queue = made
				}
				return (err == nil) == (crd == lax), nil
			})
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	for edit, allowed := range map[string]bool{
		"stopPolicy: Hold":              true,
		fmt.Sprintf(groups, "spot", 2):  true,
		fmt.Sprintf(groups, "other", 1): false,
		"admissionChecksStrategy: {admissionChecks: [{name: a, onFlavors: [typo]}]}": false,
	} {
		if err := queue.patch(t, "spec: {"+edit+"}"); (err == nil) != allowed {
			t.Errorf("%s: got %v", edit, err)
		}
	}
}
