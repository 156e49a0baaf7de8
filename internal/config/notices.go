package config

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"
)

// normalize removes or replaces the valid settings that the operator will not act on, and adds a notice for each.
func (s *Settings) normalize(built Built) {
	s.applyClusterProfileGate()
	s.dropUnsupported()
	s.resolveWorkers(built.GroupKinds)
	s.applyGates()
	s.replaceKueueNames()
	s.noticeExcludedNamespaces()
	s.dropIneffective()
}

// Notice is about a setting that was accepted, but is not acted on as written.
type Notice struct{ Key, Message string }

func (n Notice) String() string { return n.Key + ": " + n.Message }

// AboutWorkers reports whether n is about the section controller, which only the operator can judge: it alone knows which controllers it has.
func (n Notice) AboutWorkers() bool { return strings.HasPrefix(n.Key, "controller.") }

func (s *Settings) notice(key, format string, args ...any) {
	s.Notices = append(s.Notices, Notice{key, fmt.Sprintf(format, args...)})
}

func (s *Settings) dropUnsupported() {
	if s.VisibilityServer != nil {
		s.notice("visibilityServer", "not supported; with manifests/visibility, the pending-workloads API shares the webhooks' listener, %s", s.Webhook.Address())
		s.VisibilityServer = nil
	}
}

func (s *Settings) resolveWorkers(groupKinds []string) {
	given := s.Controller.GroupKindConcurrency
	for _, groupKind := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(groupKinds, groupKind) {
			s.notice("controller.groupKindConcurrency["+groupKind+"]", "no effect, as that kind has no workers of its own")
		}
	}
	s.Controller.GroupKindConcurrency = map[string]int{}
	for _, groupKind := range groupKinds {
		s.Controller.GroupKindConcurrency[groupKind] = cmp.Or(s.workers, given[groupKind], defaultWorkers)
	}
}

// replaceKueueNames replaces the names of Kueue's own Lease, Service and Secret. They are in a file that was copied
// from a Kueue installation, and the operator has no right to those objects.
func (s *Settings) replaceKueueNames() {
	ours := defaults()
	replace := func(key string, name *string, theirs, instead string) {
		if *name == theirs {
			s.notice(key, "%s is Kueue's own; using %s instead", theirs, instead)
			*name = instead
		}
	}
	certs := &s.InternalCertManagement
	replace("leaderElection.resourceName", &s.LeaderElection.ResourceName, KueueLease, ours.LeaderElection.ResourceName)
	if s.Namespace != kueueNamespace {
		replace("leaderElection.resourceNamespace", &s.LeaderElection.ResourceNamespace, kueueNamespace, s.Namespace)
	}
	replace("internalCertManagement.webhookServiceName", &certs.WebhookServiceName, kueueService, ours.InternalCertManagement.WebhookServiceName)
	replace("internalCertManagement.webhookSecretName", &certs.WebhookSecretName, kueueSecret, ours.InternalCertManagement.WebhookSecretName)
}

func (s *Settings) noticeExcludedNamespaces() {
	selector := Selector(s.ManagedJobsNamespaceSelector)
	for _, namespace := range []string{metav1.NamespaceSystem, s.Namespace} {
		if !selector.Empty() && selector.Matches(labels.Set{corev1.LabelMetadataName: namespace}) {
			s.notice("managedJobsNamespaceSelector", "matches %s, whose jobs are never queued", namespace)
		}
	}
}

// Selector returns a selector of a loaded configuration, ready to match.
func Selector(selector metav1.LabelSelector) labels.Selector {
	parsed, _ := metav1.LabelSelectorAsSelector(&selector) // Load has refused what does not parse.
	return parsed
}

// dropIneffective handles the settings that have no effect because of another one.
func (s *Settings) dropIneffective() {
	if s.InternalCertManagement.Enable && s.Webhook.CertDir != "" {
		s.notice("webhook.certDir", "no effect unless internalCertManagement.enable is false")
		s.Webhook.CertDir = ""
	}
	if s.TLS.MinVersion == tls13 && len(s.TLS.CipherSuites) > 0 {
		s.notice("tls.cipherSuites", "no effect, as the suites of TLS 1.3 are fixed")
		s.TLS.CipherSuites = nil
	}
	if sharing := s.AdmissionFairSharing; sharing != nil && sharing.UsageHalfLifeTime.Duration == 0 {
		s.notice("admissionFairSharing.usageHalfLifeTime", "is 0, so no past usage is remembered; set it, for example to 168h")
	}
}

// Print writes the notices as comments, then the effective configuration as a file that can be loaded.
func (s *Settings) Print(out io.Writer) error {
	text, err := yaml.Marshal(s.Config)
	if err != nil {
		return err
	}
	for _, notice := range s.Notices {
		fmt.Fprintln(out, "#", notice)
	}
	_, err = out.Write(text)
	return err
}
