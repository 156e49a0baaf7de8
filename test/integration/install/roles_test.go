package install

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// account makes a service account, and grants it a ClusterRole in the test's
// namespace or everywhere.
func account(e *harness.Env, role string, everywhere bool) *rest.Config {
	e.T.Helper()
	meta := metav1.ObjectMeta{Name: e.Name(role)}
	harness.Create(e, e.Kube.CoreV1().ServiceAccounts(e.Namespace), &corev1.ServiceAccount{ObjectMeta: meta})
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: e.Namespace, Name: meta.Name}}
	ref := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role}
	if everywhere {
		harness.Create(e, e.Kube.RbacV1().ClusterRoleBindings(), &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: ref})
	} else {
		harness.Create(e, e.Kube.RbacV1().RoleBindings(e.Namespace), &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: ref})
	}
	config, err := e.Cluster.ConfigFor(e.Ctx, e.Namespace, meta.Name)
	e.Must(err)
	return config
}

// wantRights checks rights of the form "VERB RESOURCE.GROUP[/SUBRESOURCE]" in a
// namespace. The granted ones come first, since a binding takes a moment to apply.
func wantRights(e *harness.Env, config *rest.Config, namespace string, granted, denied []string) {
	e.T.Helper()
	reviews := kubernetes.NewForConfigOrDie(config).AuthorizationV1().SelfSubjectAccessReviews()
	allowed := func(right string) bool {
		verb, target, _ := strings.Cut(right, " ")
		target, subresource, _ := strings.Cut(target, "/")
		resource := schema.ParseGroupResource(target)
		review, err := reviews.Create(e.Ctx, &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: namespace, Verb: verb, Group: resource.Group, Resource: resource.Resource, Subresource: subresource,
			},
		}}, metav1.CreateOptions{})
		e.Must(err)
		return review.Status.Allowed
	}
	e.Eventually("the role to apply", func() error {
		for _, right := range granted {
			if !allowed(right) {
				return fmt.Errorf("it may not %s", right)
			}
		}
		return nil
	})
	for _, right := range denied {
		if allowed(right) {
			e.T.Errorf("it may %s", right)
		}
	}
}

func writesTo(resources ...string) (rights []string) {
	for _, resource := range resources {
		for _, verb := range []string{"create", "update", "patch", "delete"} {
			rights = append(rights, verb+" "+resource)
		}
	}
	return rights
}

const group = ".kueue.x-k8s.io"

func TestBatchUser(t *testing.T) {
	e := suite.Parallel(t)
	user := account(e, "sluice-batch-user", false)
	wantRights(e, user, e.Namespace,
		append(writesTo("jobs.batch"), "list localqueues"+group, "watch workloads"+group, "list events"),
		writesTo("workloads"+group, "workloads"+group+"/status", "localqueues"+group, "clusterqueues"+group, "jobs.batch/status"))

	e.Queue("main", "cpu=1")
	harness.Create(e, kubernetes.NewForConfigOrDie(user).BatchV1().Jobs(e.Namespace), harness.NewJob("job", "main"))
	e.WantRunning("job")
}

func TestBatchAdmin(t *testing.T) {
	e := suite.Parallel(t)
	kinds, err := e.Kube.Discovery().ServerResourcesForGroupVersion("kueue.x-k8s.io/v1beta2")
	e.Must(err)
	granted := writesTo("jobs.batch")
	for _, kind := range kinds.APIResources {
		if !strings.Contains(kind.Name, "/") {
			granted = append(append(granted, "list "+kind.Name+group), writesTo(kind.Name+group)...)
		}
	}
	wantRights(e, account(e, "sluice-batch-admin", true), metav1.NamespaceAll, granted,
		append(writesTo("workloads"+group+"/status", "clusterrolebindings.rbac.authorization.k8s.io"), "get secrets"))
}

func TestOperatorHasNoBroadRights(t *testing.T) {
	e := suite.Parallel(t)
	operator, err := e.Cluster.ConfigFor(e.Ctx, cluster.Namespace, "sluice")
	e.Must(err)
	wantRights(e, operator, cluster.Namespace, []string{"create secrets", "list secrets"}, []string{"get secrets", "delete secrets"})
	wantRights(e, operator, e.Namespace, []string{"patch jobs.batch"}, append(writesTo(
		"secrets", "configmaps", "leases.coordination.k8s.io", "clusterroles.rbac.authorization.k8s.io",
		"mutatingwebhookconfigurations.admissionregistration.k8s.io", "validatingwebhookconfigurations.admissionregistration.k8s.io",
	), "get secrets", "list secrets", "watch secrets"))
}

func TestMetricsReader(t *testing.T) {
	e := suite.Parallel(t)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	defer client.CloseIdleConnections()
	for role, want := range map[string]int{"sluice-metrics-reader": http.StatusOK, "sluice-batch-user": http.StatusForbidden} {
		request, err := http.NewRequestWithContext(e.Ctx, http.MethodGet, "https://"+e.Cluster.Operators()[0].Address("metrics")+"/metrics", nil)
		e.Must(err)
		request.Header.Set("Authorization", "Bearer "+account(e, role, true).BearerToken)
		e.Eventually(fmt.Sprintf("%s to get status %d", role, want), func() error {
			response, err := client.Do(request)
			if err != nil {
				return err
			}
			defer func() { _ = response.Body.Close() }()
			if response.StatusCode != want {
				return fmt.Errorf("it gets %s", response.Status)
			}
			return nil
		})
	}
}
