package gangs

import (
	"slices"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/integration/harness"
)

func TestWhyNamesAPodGroupThatIsMissing(t *testing.T) {
	e := begin(t, "cpu=2")
	e.Job("job", "main", harness.Pods(2), inPodGroup)
	for _, role := range []string{"sluice-batch-user", "sluice-batch-admin"} {
		e.wantSaid("why job/job"+e.bind(role), "not all its pods run", "PodGroupNotFound", "PodGroup group does not exist", "Create that PodGroup")
	}

	// A user with a role of their own may lack the right, and still gets the rest of the answer.
	rules := slices.DeleteFunc(harness.Get(e.Env, e.Kube.RbacV1().ClusterRoles(), "sluice-batch-user").Rules, func(rule rbacv1.PolicyRule) bool {
		return slices.Contains(rule.Resources, "podgroups")
	})
	harness.Create(e.Env, e.Kube.RbacV1().ClusterRoles(), &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: e.Name("older")}, Rules: rules})
	e.wantSaid("why job/job"+e.bind(e.Name("older")), "0 of 2 pods run", "PodGroup group, which could not be read", "forbidden")

	e.podGroup(2)
	e.wantSaid("why job/job", "is running", "2 of 2 pods run")
}

func TestWhyShowsAGangThatTheNodesHaveNoRoomFor(t *testing.T) {
	e := begin(t, "cpu=3")
	e.Node("pool", "first", "cpu=2")
	e.Job("job", "main", harness.Pods(3), gang(3), func(job *batchv1.Job) {
		room := e.PoolToleration("pool")
		job.Spec.Template.Spec.Tolerations, job.Spec.Template.Spec.NodeSelector = []corev1.Toleration{room}, map[string]string{room.Key: room.Value}
	})
	e.wantSaid("why job/job"+e.bind("sluice-batch-user"), "0 of 3 pods run", "PodGroupUnschedulable", "needs 3 pods at once", "room for the whole gang")
	e.Node("pool", "second", "cpu=1")
	e.wantGang(3, 3)
}

func TestWhyShowsAGangWhosePodsAreAdmittedOneByOne(t *testing.T) {
	e := begin(t, "cpu=1")
	e.WatchPods()
	e.podGroup(2)
	e.pod("first", inPodGroup)
	e.wantSaid("why pod/first", "PodGroupIncomplete", "PodGroup group needs 2 pods at once, and has 1")
	e.pod("second", inPodGroup)
	e.wantSaid("why pod/first"+e.bind("sluice-batch-user"), "PodGroupGated", "as 1 of 2 are", "queued as one job", "keeps its quota")
	e.setQuota("cpu=2")
	e.WantPods(2, 0)
}

// Kubernetes gives every Job a PodGroup, and the operator cannot tell that from a Job which has no spec.scheduling.
func TestWhyShowsAnElasticJobWhoseGatedPodsHoldUpTheOthers(t *testing.T) {
	e := begin(t, "cpu=2")
	e.Job("job", "main", harness.Elastic(1, 0))
	e.WantSize(ofJob, 1, 0)
	// The new pods are all there before one of them gets quota.
	e.Run("other", "main")
	e.Scale("job", 3)
	e.WantSize(ofJob, 1, 2)
	e.Finish("other")
	e.wantSaid("why job/job", "1 of 2 pods run", "PodGroupGated", "as 1 of 3 are")
	// Scaling down would help too, but a busy scheduler sometimes takes minutes to try the waiting pod again.
	e.setQuota("cpu=3")
	e.WantSize(ofJob, 3, 0)
}

func TestThePluginMeansOurWorkloadsAndNotKubernetes(t *testing.T) {
	e := begin(t, "cpu=1")
	e.Run("job", "main", gang(0))
	name := e.WorkloadOf("job").Name
	e.wantSaid("why workload/"+name, "job/job is running")
	e.wantSaid("hold workloads "+name, "held")
	e.WantSuspended("job")
	e.wantSaid("release workload/"+name, "released")
	e.wantGang(1, 1)
}
