package migrate

import (
	"fmt"
	"strings"

	"github.com/sluice/sluice/test/cluster"
)

const (
	profiledWorker = `
apiVersion: kueue.x-k8s.io/v1beta2
kind: MultiKueueCluster
metadata: {name: profiled}
spec: {clusterSource: {clusterProfileRef: {name: east}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusterprofiles.multicluster.x-k8s.io}
spec:
  group: multicluster.x-k8s.io
  names: {kind: ClusterProfile, plural: clusterprofiles}
  scope: Namespaced
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`
	withProvider = `
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
featureGates: {MultiKueueClusterProfile: true}
multiKueue: {clusterProfile: {accessProviders: [{name: cloud, execConfig: {apiVersion: client.authentication.k8s.io/v1, command: %s}}]}}
`
)

func (s stage) reportsWhatAProfileNeeds() {
	s.T.Helper()
	objects := s.file([]byte(profiledWorker))
	s.kubectl("create", "--filename", objects)
	s.kubectl("wait", "--for=condition=Established", "crd/clusterprofiles.multicluster.x-k8s.io")
	running := func(command string) string {
		return inKueue + " --config=" + s.file(fmt.Appendf(nil, withProvider, command))
	}
	s.migrate(inKueue, 0, "MultiKueueCluster profiled\n    Sluice would not connect")
	s.migrate(running("/plugins/login"), 0, "MultiKueueCluster profiled\n    This worker would be lost: have its ClusterProfile", "/plugins/login\n    No volume")

	// The manifests move to a namespace that has the profile, since Sluice's own must not exist yet.
	s.kubectl("create", "--namespace", s.Namespace, "--filename", s.file([]byte("{\"apiVersion\": \"multicluster.x-k8s.io/v1alpha1\", \"kind\": \"ClusterProfile\", \"metadata\": {\"name\": \"east\"}}")))
	if report := s.migrate(running("/etc/sluice/login")+s.editedManifests(cluster.Namespace, s.Namespace), 0); strings.Contains(report, "profiled") || strings.Contains(report, "No volume") {
		s.T.Errorf("the report objects to a worker that has its profile and its program:\n%s", report)
	}
	s.kubectl("delete", "--filename", objects)
}
