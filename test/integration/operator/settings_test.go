package operator_test

import (
	"fmt"
	"net"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestABadStartExitsNamingTheCause(t *testing.T) {
	e := suite.Serial(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	e.Must(err)
	defer func() { _ = taken.Close() }()
	for want, opts := range map[string]cluster.OperatorOptions{
		`unknown field "integrations.framework"`: {Config: header + "integrations: {framework: [batch/job]}"},
		"tls.minVersion":                         {Config: header + "tls: {minVersion: VersionTLS10}"},
		"--frameworks":                           {Flags: []string{"--frameworks=jobs"}},
		"listening for metrics":                  {Flags: []string{"--metrics-bind-address=" + taken.Addr().String()}},
		"workloads.kueue.x-k8s.io":               {Config: header + "controller: {cacheSyncTimeout: 1ns}"},
	} {
		_, err := e.Cluster.StartOperator(e.Ctx, opts)
		e.Must(contains(fmt.Sprint(err), "exit status 1", want))
	}
}

func TestWhatIsNotFollowedIsLoggedAtStart(t *testing.T) {
	e := suite.SerialWithoutOperator(t)
	operator := e.Restart(cluster.OperatorOptions{Config: header + `
leaderElection: {resourceName: c1f6bfd2.kueue.x-k8s.io}
multiKueue: {clusterProfile: {}}
featureGates: {ShortWorkloadNames: true}
`})
	wantLog(e.Env, operator, leading)
	e.Must(contains(logOf(e.Env, operator), "leaderElection.resourceName: ", "multiKueue.clusterProfile: no effect", "featureGates[ShortWorkloadNames]: not followed"))
}

func TestFlagsAndFileReachTheControllers(t *testing.T) {
	e := suite.SerialWithoutOperator(t)
	e.Restart(cluster.OperatorOptions{
		Flags:  []string{"--label-keys-to-copy=team", "--all-events", "--workers=1", "--kube-api-qps=-1"},
		Config: header + "integrations: {labelKeysToCopy: [project]}\nobjectRetentionPolicies: {workloads: {afterFinished: 0s}}",
	})
	e.Queue("main", "cpu=1")
	e.Job("job", "main", harness.Label("team", "a"), harness.Label("project", "b"))
	e.WantRunning("job")
	e.WantEvent("job", "CreatedWorkload", "")
	workload := e.WorkloadOf("job")
	if workload.Labels["team"] != "a" || workload.Labels["project"] != "" {
		t.Errorf("the Workload has the labels %v, want only the flag's", workload.Labels)
	}
	e.Finish("job")
	harness.WantGone(e.Env, e.Workloads, workload.Name)
}

func TestTheOperatorsOwnObjectsCanBeRenamed(t *testing.T) {
	e := suite.Serial(t)
	harness.Create(e.Env, e.Kube.RbacV1().RoleBindings(e.Namespace), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "sluice"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: cluster.Namespace, Name: "sluice"}},
	})
	e.Kill()
	webhooks := freeAddress(e.Env)
	startUnready(e.Env, cluster.OperatorOptions{
		Flags:  []string{"--namespace=" + e.Namespace, "--webhook-bind-address=" + webhooks},
		Config: header + "leaderElection: {resourceName: elected}\ninternalCertManagement: {webhookServiceName: hooks, webhookSecretName: hooks-cert}",
	})
	e.Eventually("the Lease, the Secret and the certificate", func() error {
		if _, err := e.Kube.CoordinationV1().Leases(e.Namespace).Get(e.Ctx, "elected", metav1.GetOptions{}); err != nil {
			return err
		}
		secret, err := e.Kube.CoreV1().Secrets(e.Namespace).Get(e.Ctx, "hooks-cert", metav1.GetOptions{})
		if err == nil {
			_, err = handshake(webhooks, trusting(secret.Data["ca.crt"], "hooks."+e.Namespace+".svc"))
		}
		return err
	})
}
