package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

const installStep = "install-sluice"

func (m *Migration) stepsForward() []Step {
	theirs := m.opts.KueueNamespace + "/" + m.kueue.deployment.Name
	return []Step{
		{Name: "save", take: inOrder(m.checkVersion, m.save),
			Description: "Save Kueue's CRDs and webhook configurations in ConfigMap " + m.opts.KueueNamespace + "/" + recordName + ", for the way back"},
		{Name: "store-v1beta2", take: m.rewriteStored,
			Description: "Rewrite the objects that may still be stored as v1beta1, while Kueue can convert them"},
		{Name: installStep, take: inOrder(m.excludeSluice, m.install),
			Description: "Start Sluice in namespace " + m.sluice.Namespace + " with Kueue's configuration, and hold its Lease so that it admits nothing"},
		{Name: "add-webhooks", take: inOrder(m.addWebhooks, m.awaitSluice, m.awaitWebhooks),
			Description: "Add Sluice's webhooks, which hold new jobs from here on"},
		{Name: "remove-webhooks", take: func(ctx context.Context) error { return m.delete(ctx, m.kueue.callers...) },
			Description: "Remove Kueue's webhooks and APIServices"},
		{Name: "stop-kueue", take: m.stopKueue,
			Description: "Scale Deployment " + theirs + " to 0, and keep its Lease so that it admits nothing if it comes back"},
		{Name: "replace-crds", take: m.replaceCRDs,
			Description: "Replace the CRDs in place, and guard them against an uninstall of Kueue"},
		{Name: "adopt-jobs", take: m.adopt,
			Description: "Record on each running job what Kueue added to it and which Workload pays for it"},
		{Name: "start-admitting", take: inOrder(m.editSluicesEntries(unexempt), m.promoteSluice),
			Description: "Let Sluice lead"},
	}
}

func (m *Migration) checkVersion(context.Context) error {
	for _, crd := range m.kueue.crds {
		if stored := storageVersion(crd); stored != kueue.SchemeGroupVersion.Version {
			return fmt.Errorf("%s stores %s: upgrade Kueue to v0.16 or later first", nameOf(crd), stored)
		}
	}
	return nil
}

// rewriteStored sends each object an empty patch. The API server then stores it again if it was stored in an older version.
func (m *Migration) rewriteStored(ctx context.Context) error {
	current := kueue.SchemeGroupVersion.Version
	for _, crd := range m.kueue.crds {
		if slices.Equal(jsondoc.At[[]any](crd.Object, "status", "storedVersions"), []any{current}) {
			continue
		}
		err := m.each(ctx, kindOf(crd), "", func(doc *document) error {
			_, err := m.clientOf(doc).Patch(ctx, doc.GetName(), types.MergePatchType, []byte("{}"), metav1.PatchOptions{FieldManager: fieldManager})
			return failed("rewriting", nameOf(doc), ignoreAbsent(err))
		})
		if err == nil {
			patch := fmt.Appendf(nil, `{"status": {"storedVersions": [%q]}}`, current)
			_, err = m.clientOf(crd).Patch(ctx, crd.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager}, "status")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *Migration) install(ctx context.Context) error {
	// Helm leaves the namespace out of what it renders.
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: m.sluice.Namespace}}
	if _, err := m.kube.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	if err := m.blockLease(ctx, m.sluice.Lease); err != nil {
		return err
	}
	if err := errors.Join(m.apply(ctx, m.sluice.operator...), m.copyKubeconfigs(ctx, m.record.Kueue, m.record.Sluice)); err != nil {
		return err
	}
	return m.awaitAvailable(ctx, m.sluice.operatorRef)
}

// copyKubeconfigs copies the Secrets of the worker clusters, because each operator reads them in its own namespace.
func (m *Migration) copyKubeconfigs(ctx context.Context, from, to operatorRef) error {
	return m.each(ctx, kueue.SchemeGroupVersion.WithKind("MultiKueueCluster"), "", func(cluster *document) error {
		source := jsondoc.At[object](cluster.Object, "spec", "clusterSource", "kubeConfig")
		if source["locationType"] != string(kueue.LocationSecret) {
			return nil
		}
		secret, err := m.kube.CoreV1().Secrets(from.Namespace).Get(ctx, jsondoc.At[string](source, "location"), metav1.GetOptions{})
		if err == nil {
			copied := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: secret.Name}, Type: secret.Type, Data: secret.Data}
			_, err = m.kube.CoreV1().Secrets(to.Namespace).Create(ctx, copied, metav1.CreateOptions{})
			if apierrors.IsAlreadyExists(err) {
				return nil
			}
		}
		return failed("copying the Secret of", nameOf(cluster), ignoreAbsent(err))
	})
}

func (m *Migration) stopKueue(ctx context.Context) error {
	if err := m.stop(ctx, m.record.Kueue); err != nil {
		return err
	}
	return m.blockLease(ctx, m.record.Kueue.Lease)
}

// crdGuard returns a policy that refuses the deletion of the CRDs. Uninstalling Kueue with Helm or kubectl would delete them by name,
// although they are Sluice's by then. The policy stays until an administrator deletes it.
func crdGuard() []*document {
	const text = `
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata: {name: sluice-keep-crds}
  spec:
    matchConstraints:
      resourceRules:
      - {apiGroups: [apiextensions.k8s.io], apiVersions: ["*"], resources: [customresourcedefinitions], operations: [DELETE]}
    validations:
    - expression: '!oldObject.metadata.name.endsWith(".kueue.x-k8s.io")'
      message: this CRD holds the queues and Workloads of Sluice; to delete it all the same, first delete ValidatingAdmissionPolicyBinding sluice-keep-crds
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata: {name: sluice-keep-crds}
  spec: {policyName: sluice-keep-crds, validationActions: [Deny]}`
	var docs []*document
	_ = yaml.Unmarshal([]byte(text), &docs) // The tests would notice.
	return docs
}

func (m *Migration) replaceCRDs(ctx context.Context) error {
	if err := errors.Join(m.apply(ctx, crdGuard()...), m.replace(ctx, m.sluice.crds...), m.apply(ctx, m.sluice.apiServices...)); err != nil {
		return err
	}
	return m.awaitCAs(ctx, m.sluice.crds)
}

func (m *Migration) promoteSluice(ctx context.Context) error {
	if _, holder, err := m.readLease(ctx, m.record.Kueue.Lease); err != nil {
		return err
	} else if holder != fieldManager {
		return fmt.Errorf("the Lease %s was taken from us, so Kueue may be admitting: undo the takeover with --back, and begin again", m.record.Kueue.Lease)
	}
	if err := m.releaseLease(ctx, m.sluice.Lease); err != nil {
		return err
	}
	return m.await(ctx, "Sluice to lead", func() error {
		_, holder, err := m.readLease(ctx, m.sluice.Lease)
		if err == nil && holder == "" {
			err = fmt.Errorf("nobody holds Lease %s", m.sluice.Lease)
		}
		return err
	})
}
