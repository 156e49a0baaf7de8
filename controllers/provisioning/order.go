package provisioning

import (
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	podresources "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

const (
	// digestAnnotation tells a request or template that is wanted now from an earlier one of the same name. It is a stored format.
	digestAnnotation = "sluice.dev/provisioning-digest"
	// The autoscaler's CRD allows no more.
	mostParameters, longestParameter = 100, 255
)

// order is the request that one check wants for a Workload's present reservation.
type order struct {
	name, digest string
	spec         requestSpec
	// templates has one entry for each of spec.PodSets, and podSets names those of the Workload that they cover.
	templates []object
	podSets   []string
}

// attemptOf counts from 1.
func attemptOf(check *kueue.AdmissionCheckState) int64 {
	return int64(ptr.Deref(check.RetryCount, 0)) + 1
}

func requestName(wl *kueue.Workload, check *kueue.AdmissionCheckState) string {
	return shortened(fmt.Sprintf("%s-%s-%d", wl.Name, check.Name, attemptOf(check)))
}

// shortened gives the names that Kueue gives, so that either can go on with the other's requests.
func shortened(name string) string {
	const longest = 247
	if len(name) <= longest {
		return name
	}
	return fmt.Sprintf("%s-%.5s", strings.TrimSuffix(name[:longest], "."), fmt.Sprintf("%x", sha1.Sum([]byte(name))))
}

// orderFor has no pod sets if no request is needed. It fails for good.
func orderFor(wl *kueue.Workload, check *kueue.AdmissionCheckState, config *kueue.ProvisioningRequestConfigSpec, flavors map[string][]*kueue.ResourceFlavor) (*order, error) {
	o := &order{name: requestName(wl, check), spec: requestSpec{Class: config.ProvisioningClassName}}
	for _, podSet := range wl.Spec.PodSets {
		spec, err := jobkind.PodSpec(podSet.Template.Raw)
		if err != nil {
			return nil, fmt.Errorf("pod set %s cannot be read: %w", podSet.Name, err)
		}
		stored, _ := cost.StoredPod(spec, cost.Surroundings{Lenient: true}) // Pods that would be refused get no quota.
		count := int64(workloadsync.AdmittedCount(wl, podSet))
		if count == 0 || len(config.ManagedResources) > 0 && !usesAny(stored, config.ManagedResources) {
			continue
		}
		template := templateFor(podSet.Template.Raw, stored, flavors[podSet.Name])
		i := slices.IndexFunc(o.templates, func(other object) bool { return mergeable(config.PodSetMergePolicy, other, template) })
		if i < 0 {
			i, o.templates = len(o.templates), append(o.templates, template)
			o.spec.PodSets = append(o.spec.PodSets, requestedPods{Template: corev1.LocalObjectReference{Name: shortened("ppt-" + o.name + "-" + podSet.Name)}})
		}
		o.spec.PodSets[i].Count += count
		o.podSets = append(o.podSets, podSet.Name)
	}
	if len(o.podSets) == 0 {
		return o, nil
	}
	var err error
	o.spec.Parameters, err = parametersOf(wl, config)
	// With the evictions in it, a request that outlived one is not taken for that of the next reservation.
	o.digest = fmt.Sprintf("%.8x", sha256.Sum256(jsondoc.Encode([]any{wl.UID, wl.Status.SchedulingStats, o.spec, o.templates})))
	return o, err
}

// isMetBy takes over a request of Kueue's, which has no digest.
func (o *order) isMetBy(r *request) bool {
	digest, marked := r.Annotations[digestAnnotation]
	return digest == o.digest || !marked && r.Spec.Class == o.spec.Class && maps.Equal(r.Spec.Parameters, o.spec.Parameters)
}

func parametersOf(wl *kueue.Workload, config *kueue.ProvisioningRequestConfigSpec) (map[string]string, error) {
	parameters := map[string]string{}
	maps.Copy(parameters, config.Parameters)
	for _, key := range slices.Sorted(maps.Keys(wl.Annotations)) {
		if name, found := strings.CutPrefix(key, jobkind.ProvisioningPrefix); found {
			if parameters[name] = wl.Annotations[key]; utf8.RuneCountInString(parameters[name]) > longestParameter {
				return nil, fmt.Errorf("the annotation %s may have at most %d characters", key, longestParameter)
			}
		}
	}
	if len(parameters) > mostParameters {
		return nil, fmt.Errorf("the annotations %s* make it %d parameters, but a request may have at most %d", jobkind.ProvisioningPrefix, len(parameters), mostParameters)
	}
	return parameters, nil
}

func usesAny(pod *corev1.Pod, resources []corev1.ResourceName) bool {
	requests := podresources.PodRequests(pod, podresources.PodResourcesOptions{ExcludeOverhead: true})
	return slices.ContainsFunc(resources, func(name corev1.ResourceName) bool {
		_, requested := requests[name]
		return requested
	})
}

func mergeable(policy kueue.PodSetMergePolicy, a, b object) bool {
	if policy != kueue.IdenticalWorkloadSchedulingRequirements {
		return policy == kueue.IdenticalPodTemplates && reflect.DeepEqual(a, b)
	}
	// Alike reads all else that decides where a pod fits.
	for _, field := range []string{"affinity", "topologySpreadConstraints"} {
		ofA, _, _ := unstructured.NestedFieldNoCopy(a, "spec", field)
		if ofB, _, _ := unstructured.NestedFieldNoCopy(b, "spec", field); !reflect.DeepEqual(ofA, ofB) {
			return false
		}
	}
	return gatedpods.SameShape(jsondoc.Encode(a), jsondoc.Encode(b))
}
