package api

import "testing"

func TestAnOldFieldNamesTheNewOne(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ kind, spec, field, says string }{
		{"ClusterQueue", "cohort: all", "cohort", "write spec.cohortName"},
		{"ClusterQueue", "admissionChecks: [a]", "admissionChecks", "write spec.admissionChecksStrategy"},
		{"Cohort", "parent: all", "parent", "write spec.parentName"},
		{"AdmissionCheck", "controllerName: a, retryDelayMinutes: 15", "retryDelayMinutes", "remove it"},
		{"MultiKueueCluster", "kubeConfig: {location: a}", "kubeConfig", "write spec.clusterSource.kubeConfig"},
		{"MultiKueueCluster", "", "clusterSource", "must be set"},
		{"Workload", podSets + ", priority: 1, priorityClassName: a", "priorityClassName", "write spec.priorityClassRef"},
	} {
		checkRules(t, c.kind, []rule{{name: c.field, object: "spec: {$}", bad: values(c.spec), field: "spec." + c.field, says: c.says}})
	}
}
