package migrate

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/plugin/simulate"
	"github.com/sluice/sluice/internal/server/conversion"
	"github.com/sluice/sluice/internal/workload"
)

// Finding is something in the cluster that the other operator would treat differently.
type Finding struct {
	Message string `json:"message"`
	// Subjects are objects or settings.
	Subjects []string `json:"subjects"`
	// Blocks means that a job would restart, or would start or wait when it should not.
	Blocks bool `json:"blocks"`
}

func (m *Migration) find(blocks bool, message, subject string) {
	i := slices.IndexFunc(m.findings, func(f Finding) bool { return f.Message == message })
	if i < 0 {
		i, m.findings = len(m.findings), append(m.findings, Finding{Message: message, Blocks: blocks})
	}
	if subjects := &m.findings[i].Subjects; len(*subjects) == 0 || (*subjects)[len(*subjects)-1] != subject {
		*subjects = append(*subjects, subject)
	}
}

func (m *Migration) note(message, subject string)  { m.find(false, message, subject) }
func (m *Migration) block(message, subject string) { m.find(true, message, subject) }

func oneLine(err error) string { return strings.ReplaceAll(err.Error(), "\n", "; ") }

func (m *Migration) inspect(ctx context.Context) error {
	if err := m.checkVersion(ctx); err != nil {
		return err
	}
	m.inspectInstallation()
	m.inspectAccessProviders()
	return inOrder(m.inspectBindings, m.inspectQueues, m.inspectJobs)(ctx)
}

func (m *Migration) inspectInstallation() {
	deployment := m.kueue.deployment
	name := "Deployment " + deployment.Namespace + "/" + deployment.Name
	if owner := metav1.GetControllerOf(deployment); owner != nil {
		m.block("Its owner, a "+owner.Kind+", would start Kueue again: stop that operator first", name)
	}
	for _, keys := range []map[string]string{deployment.Labels, deployment.Annotations} {
		for key := range keys {
			if strings.Contains(key, "argoproj.io/") || strings.Contains(key, "fluxcd.io/") {
				m.note("A GitOps tool keeps Kueue installed: suspend it before --apply, or it brings back Kueue's CRDs and webhooks", name)
			}
		}
	}
	for _, theirs := range ofKind(m.kueue.callers, apiServiceKind) {
		if !slices.ContainsFunc(m.sluice.apiServices, func(ours *document) bool { return ours.GetName() == theirs.GetName() }) {
			m.note("It is removed. Sluice serves pending workloads as v1beta2 once manifests/visibility is installed", nameOf(theirs))
		}
	}
	if m.sluice.settings.Enabled(config.FailureRecoveryPolicy) {
		m.note("Sluice deletes by force only the pods of queued jobs, where Kueue takes any that has "+workload.ForceDeleteAnnotation, "featureGates["+config.FailureRecoveryPolicy+"]")
	}
	for _, kind := range m.sluice.settings.Integrations.ExternalFrameworks {
		m.note("Sluice needs rights to it, from a ClusterRole labelled sluice.dev/aggregate-to-operator", kind)
	}
}

func (m *Migration) inspectBindings(ctx context.Context) error {
	rbac := rbacv1.SchemeGroupVersion
	roles, rolesErr := m.list(ctx, nameLabel+"=kueue", rbac.WithKind("ClusterRole"))
	bindings, err := m.list(ctx, nameLabel+"!=kueue", rbac.WithKind("ClusterRoleBinding"), rbac.WithKind("RoleBinding"))
	for _, binding := range bindings {
		ref := jsondoc.At[object](binding.Object, "roleRef")
		if ref["kind"] == "ClusterRole" && slices.ContainsFunc(roles, func(role *document) bool { return ref["name"] == role.GetName() }) {
			m.note("It grants a role of Kueue's, which works until Kueue is uninstalled: grant sluice-batch-user, sluice-batch-admin or sluice-metrics-reader", nameOf(binding))
		}
	}
	return cmp.Or(rolesErr, err)
}

func (m *Migration) inspectQueues(ctx context.Context) error {
	for _, crd := range m.sluice.crds {
		if kindOf(crd) == workloadKind {
			continue
		}
		docs, err := m.list(ctx, "", kindOf(crd))
		if err != nil {
			return err
		}
		for _, doc := range docs {
			name, spec := nameOf(doc), doc.Object["spec"]
			if err := simulate.CheckStored(ctx, doc); err != nil {
				m.note("It stays, but Sluice would refuse it as a new object: "+oneLine(err), name)
			}
			switch {
			case doc.GetNamespace() == m.sluice.Namespace:
				m.block("Jobs in Sluice's own namespace are never queued, so this queue's would all start: install Sluice in another", name)
			case jsondoc.At[any](spec, "concurrentAdmissionPolicy") != nil:
				m.block("Concurrent admission is not supported, and the Workloads that Kueue made for it would each be charged", name)
			case jsondoc.At[string](spec, "quotaManagement") == "Automated":
				m.note("Automated quota is not supported, so the manager's quotas stay as they are now", name)
			case jsondoc.At[any](spec, "clusterSource", "clusterProfileRef") != nil:
				if err := m.inspectProfile(ctx, jsondoc.At[string](spec, "clusterSource", "clusterProfileRef", "name"), name); err != nil {
					return err
				}
			case jsondoc.At[string](spec, "clusterSource", "kubeConfig", "locationType") == string(kueue.LocationPath):
				m.block("This worker would be lost unless Sluice's Deployment mounts that file below /etc/multikueue/kubeconfigs", name)
			case jsondoc.At[any](spec, "clusterSource") != nil:
				m.note("Its Secret is copied to namespace "+m.sluice.Namespace+". Sluice refuses a kubeconfig that names a file or a plain HTTP server", name)
			}
		}
	}
	return nil
}

func (m *Migration) inspectJobs(ctx context.Context) error {
	servesOld := m.sluice.servesOldWorkloads()
	workloads, err := m.readWorkloads(ctx, func(doc *document, wl *kueue.Workload) error {
		// A variant may outlive the ClusterQueue that it was made for, so the check of the queues is not enough.
		if slices.ContainsFunc(wl.OwnerReferences, func(owner metav1.OwnerReference) bool {
			return owner.Kind == workloadKind.Kind && strings.HasPrefix(owner.APIVersion, kueue.GroupName+"/")
		}) {
			m.block("It is a variant for concurrent admission, which Sluice would charge beside its parent: let the job end, or delete the variant after the takeover", nameOf(doc))
		}
		for _, entry := range doc.GetManagedFields() {
			// Kueue's own entries are of that version if it ran before v0.15.
			if entry.APIVersion == conversion.Old && !servesOld && !strings.HasPrefix(entry.Manager, "kueue") {
				m.block(entry.Manager+" writes Workloads as v1beta1, which Sluice serves only with manifests/v1beta1-workloads", nameOf(doc))
			}
		}
		for _, podSet := range wl.Spec.PodSets {
			if _, err := jobkind.PodSpec(podSet.Template.Raw); err != nil {
				m.block("Sluice cannot read it: "+oneLine(err), nameOf(doc))
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = m.eachJob(ctx, func(kind *jobkind.Kind, doc *document) error {
		if wl := workloads[doc.GetUID()]; wl != nil {
			m.inspectJob(nameOf(doc), kind.Read(doc), wl)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return m.eachPod(ctx, func(doc *document) error {
		if pod := gatedpods.ReadPod(doc); pod.Waiting() && pod.Check() != nil {
			m.block("Sluice cannot queue it: "+oneLine(pod.Check()), nameOf(doc))
		}
		return nil
	})
}

func (m *Migration) inspectJob(name string, job *jobkind.Job, wl *kueue.Workload) {
	runs := !job.Suspended && workload.MayRun(wl)
	switch {
	case job.Outcome != "" || job.Started():
	case job.NeedsRuntime():
		if runs {
			m.note("Its pods come from a runtime and were not compared with its Workload. If Sluice counts them differently, it restarts once", name)
		}
	case job.Check() != nil:
		m.block("Sluice cannot queue it: "+oneLine(job.Check()), name)
	case runs && job.RecordTakeover(wl, nil) == nil:
		m.block("It would restart, because Sluice counts more pods in it than its Workload has", name)
	case runs && !slices.EqualFunc(job.Request().PodSets, wl.Spec.PodSets, sameCost):
		m.note("Sluice works out its cost differently. It keeps Kueue's charge until it next stops", name)
	}
}

// sameCost compares two pod sets but ignores where their pods may run, since starting a job changes that.
func sameCost(ours, theirs kueue.PodSet) bool {
	return gatedpods.Covers(ours.Template.Raw, theirs.Template.Raw) && gatedpods.Covers(theirs.Template.Raw, ours.Template.Raw)
}

func (m *Migration) inspectForBack(ctx context.Context) error {
	m.note("Kueue comes back with its own configuration, without later edits to Sluice's", "Deployment "+m.record.Kueue.Namespace+"/"+m.record.Kueue.Deployment)
	for _, lack := range [][2]string{{"QueuePolicy", "policies"}, {"QuotaOverride", "overrides"}, {"NodeReservation", "reservations"}} {
		err := m.each(ctx, sluice.SchemeGroupVersion.WithKind(lack[0]), "", func(doc *document) error {
			m.note("Kueue has no such "+lack[1], nameOf(doc))
			return nil
		})
		if err != nil {
			return err
		}
	}
	workloads, err := m.readWorkloads(ctx, func(doc *document, wl *kueue.Workload) error {
		if workload.AwaitsJobs(wl) {
			m.note("Kueue starts these without waiting for the jobs that they name", nameOf(doc))
		}
		if workload.ExtensionOf(wl).Seconds > 0 && !workload.Is(wl, workload.Finished) {
			m.note("Kueue stops these at the time limit that they had before it was extended", nameOf(doc))
		}
		if wl.Annotations[workload.KindAnnotation] != "" {
			m.block("Kueue cannot start or stop the job of a JobKind", nameOf(doc))
		}
		if workload.Elastic(wl) {
			m.inspectSliceForBack(nameOf(doc), wl)
		}
		return m.inspectClaimsForBack(ctx, nameOf(doc), wl)
	})
	if err != nil {
		return err
	}
	return m.eachJob(ctx, func(kind *jobkind.Kind, doc *document) error {
		wl := workloads[doc.GetUID()]
		switch plain := kind.GVK.Kind == "Job" || kind.GVK.Kind == "JobSet"; {
		case doc.GetAnnotations()[jobkind.HoldAnnotation] == "true":
			m.block("Kueue does not know "+jobkind.HoldAnnotation+", and may start it", nameOf(doc))
		case wl != nil && workload.HasQuota(wl) && hasOtherMinCount(wl, doc.GetAnnotations()[kind.MinCountAnnotation]):
			m.block("Kueue would restart it, because its gang has given its Workload another minimum than "+kind.MinCountAnnotation+": let it end", nameOf(doc))
		case wl != nil && workload.MayRun(wl) && !plain:
			m.note("Kueue may describe the pods of this kind differently, and then restarts the job once", nameOf(doc))
		}
		return nil
	})
}

// hasOtherMinCount reports whether a job's annotation names a fewest number of pods that its Workload does not have.
func hasOtherMinCount(wl *kueue.Workload, annotation string) bool {
	asked, err := strconv.ParseInt(annotation, 10, 32)
	return err == nil && slices.ContainsFunc(wl.Spec.PodSets, func(podSet kueue.PodSet) bool { return podSet.MinCount == nil || *podSet.MinCount != int32(asked) })
}

// inspectSliceForBack finds the elastic jobs that Kueue could not have made.
func (m *Migration) inspectSliceForBack(name string, wl *kueue.Workload) {
	switch kind := write.JobRef(wl).Kind; {
	case workload.OfGroup(wl) && workload.Predecessor(wl) != "":
		m.block("Kueue cannot follow a StatefulSet that has grown beyond its first size: scale it to 0 first", name)
	case workload.OfGroup(wl):
	case kind != "Job" && !strings.HasPrefix(kind, "Ray"):
		m.block("Kueue has no elastic jobs of this kind, and would leave its new pods gated", name)
	case slices.ContainsFunc(wl.Spec.PodSets, func(podSet kueue.PodSet) bool {
		return podSet.TopologyRequest != nil && podSet.TopologyRequest.Required+podSet.TopologyRequest.Preferred != ""
	}):
		m.block("Kueue does not keep the new pods of an elastic job in its topology domain", name)
	}
	for _, podSet := range workload.ElasticityOf(wl).PodSets {
		if podSet.AnyFlavor {
			m.note("It was started with an empty pod set, whose new pods Kueue does not give their flavor's node selector: hold and release the job under Kueue", name)
		}
	}
}
