// Package api tests the shipped CRDs on a real API server, with no operator running.
package api

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/test/cluster"
)

const namespace = metav1.NamespaceDefault

var (
	server  *cluster.Cluster
	untyped dynamic.Interface
	typed   versioned.Interface
)

func TestMain(m *testing.M) {
	var err error
	if server, err = cluster.Start(context.Background(), cluster.Options{APIOnly: true}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer server.Stop()
	untyped, typed = dynamic.NewForConfigOrDie(server.Config), versioned.NewForConfigOrDie(server.Config)
	m.Run()
}

// object is a stored object.
type object struct {
	*unstructured.Unstructured
	client dynamic.ResourceInterface
}

// parse reads the fields of a YAML flow mapping whose braces are left off.
func parse(t *testing.T, fields string) map[string]any {
	t.Helper()
	var out map[string]any
	if err := yaml.Unmarshal([]byte("{"+fields+"}"), &out); err != nil {
		t.Fatalf("%v in %s", err, fields)
	}
	return out
}

// tryCreate stores an object, then its status if it has one.
func tryCreate(t *testing.T, kind, fields string) (object, error) {
	t.Helper()
	gvk := kueue.SchemeGroupVersion.WithKind(kind)
	if kind == "QueuePolicy" {
		gvk = sluice.SchemeGroupVersion.WithKind(kind)
	}
	want := &unstructured.Unstructured{Object: parse(t, fields)}
	want.SetGroupVersionKind(gvk)
	want.SetGenerateName("test-")
	if kind == "Workload" || kind == "LocalQueue" {
		want.SetNamespace(namespace)
	}
	resource, _ := meta.UnsafeGuessKindToResource(gvk)
	client := untyped.Resource(resource).Namespace(want.GetNamespace())
	got, err := client.Create(t.Context(), want, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
	if status, ok := want.Object["status"]; ok && err == nil {
		got.Object["status"] = status
		got, err = client.UpdateStatus(t.Context(), got, metav1.UpdateOptions{FieldValidation: metav1.FieldValidationStrict})
	}
	return object{got, client}, err
}

func create(t *testing.T, kind, fields string) object {
	t.Helper()
	o, err := tryCreate(t, kind, fields)
	if err != nil {
		t.Fatalf("creating a %s: %v", kind, err)
	}
	return o
}

// patch sends a merge patch, to the status subresource if that is what it changes.
func (o object) patch(t *testing.T, fields string) error {
	t.Helper()
	body, err := yaml.YAMLToJSON([]byte("{" + fields + "}"))
	if err != nil {
		t.Fatalf("%v in %s", err, fields)
	}
	var subresource []string
	if strings.HasPrefix(fields, "status:") {
		subresource = []string{"status"}
	}
	_, err = o.client.Patch(t.Context(), o.GetName(), types.MergePatchType, body,
		metav1.PatchOptions{FieldValidation: metav1.FieldValidationStrict}, subresource...)
	return err
}

// rule is one validation rule, shown by values on both of its sides. Each value takes the place of the $
// in object, or in patch if there is one.
type rule struct {
	name      string
	object    string
	patch     string
	good, bad []string
	field     string // that the refusal must name
	says      string // optional: words of the refusal
}

func values(v ...string) []string { return v }

func checkRules(t *testing.T, kind string, rules []rule) {
	for _, r := range rules {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			for _, value := range r.good {
				if err := r.try(t, kind, value); err != nil {
					t.Errorf("%.200s was refused: %.2000v", value, err)
				}
			}
			for _, value := range r.bad {
				if err := r.try(t, kind, value); !r.refusedBy(err) {
					t.Errorf("%.200s: want a refusal of %s that says %q, got %.2000v", value, r.field, r.says, err)
				}
			}
		})
	}
}

func (r rule) try(t *testing.T, kind, value string) error {
	if r.patch != "" {
		return create(t, kind, r.object).patch(t, strings.ReplaceAll(r.patch, "$", value))
	}
	_, err := tryCreate(t, kind, strings.ReplaceAll(r.object, "$", value))
	return err
}

func (r rule) refusedBy(err error) bool {
	var status *apierrors.StatusError
	if !apierrors.IsInvalid(err) || !errors.As(err, &status) {
		return false
	}
	return slices.ContainsFunc(status.Status().Details.Causes, func(c metav1.StatusCause) bool {
		// A rule that could not be evaluated refuses too, but by accident.
		return c.Field == r.field && strings.Contains(c.Message, r.says) && !strings.Contains(c.Message, "evaluating rule")
	})
}

// numbered joins n copies of item, each with its number in place of #.
func numbered(n int, item string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", fmt.Sprint(i))
	}
	return strings.Join(items, ", ")
}
