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
	podresources "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

const (
	// digestAnnotation tells a request or template that is wanted now from an earlier one of the same name. It is a stored format.
	digestAnnotation = "sluice.dev/provisioning-digest"
	// The autoscaler's CRD allows no more.
	maxParameters, maxParameterLength = 100, 255
)

// desiredRequest is the request that one check wants for a Workload's present reservation.
type desiredRequest struct {
	name, digest string
	spec         requestSpec
	// templates has one entry for each of spec.PodSets, and podSets names those of the Workload that they cover.
	templates []object
	podSets   []string
}

// attemptOf returns the number of the present try, counting from 1.
func attemptOf(check *kueue.AdmissionCheckState) int64 {
	return int64(ptr.Deref(check.RetryCount, 0)) + 1
}

func requestName(wl *kueue.Workload, check *kueue.AdmissionCheckState) string {
	return shortened(fmt.Sprintf("%s-%s-%d", wl.Name, check.Name, attemptOf(check)))
}

// shortened shortens a name in the way that Kueue does, so that either operator can go on with the other's requests.
func shortened(name string) string {
	const longest = 247
	if len(name) <= longest {
		return name
	}
	return fmt.Sprintf("%s-%.5s", strings.TrimSuffix(name[:longest], "."), fmt.Sprintf("%x", sha1.Sum([]byte(name))))
}

// desiredFor returns a request without pod sets if none is needed. Trying again does not help with its errors.
func desiredFor(wl *kueue.Workload, check *kueue.AdmissionCheckState, config *kueue.ProvisioningRequestConfigSpec, flavors map[string][]*kueue.ResourceFlavor) (*desiredRequest, error) {
	d := &desiredRequest{name: requestName(wl, check), spec: requestSpec{Class: config.ProvisioningClassName}}
	for _, podSet := range wl.Spec.PodSets {
		spec, err := jobkind.PodSpec(podSet.Template.Raw)
		if err != nil {
			return nil, fmt.Errorf("pod set %s cannot be read: %w", podSet.Name, err)
		}
		stored, _ := cost.StoredPod(spec, cost.Surroundings{Lenient: true}) // Pods that would be refused get no quota.
		// The pods that a growing job has already need no new nodes.
		count := int64(workloadsync.AdmittedCount(wl, podSet) - workload.CountsIn(wl, workload.Grown)[podSet.Name])
		if count <= 0 || len(config.ManagedResources) > 0 && !usesAny(stored, workloadsync.AssignmentOf(wl, podSet.Name), config.ManagedResources) {
			continue
		}
		template := templateFor(podSet.Template.Raw, stored, flavors[podSet.Name])
		i := slices.IndexFunc(d.templates, func(other object) bool { return mergeable(config.PodSetMergePolicy, other, template) })
		if i < 0 {
			i, d.templates = len(d.templates), append(d.templates, template)
			d.spec.PodSets = append(d.spec.PodSets, requestedPods{Template: corev1.LocalObjectReference{Name: shortened("ppt-" + d.name + "-" + podSet.Name)}})
		}
		d.spec.PodSets[i].Count += count
		d.podSets = append(d.podSets, podSet.Name)
	}
	if len(d.podSets) == 0 {
		return d, nil
	}
	var err error
	d.spec.Parameters, err = parametersOf(wl, config)
	// The digest covers the evictions, so that a request which outlives one is not used for the next reservation.
	d.digest = fmt.Sprintf("%.8x", sha256.Sum256(jsondoc.Encode([]any{wl.UID, wl.Status.SchedulingStats, d.spec, d.templates})))
	return d, err
}

// isMetBy reports whether an existing request will do. One that Kueue made has no digest, and is compared by class and parameters.
func (d *desiredRequest) isMetBy(r *request) bool {
	digest, marked := r.Annotations[digestAnnotation]
	return digest == d.digest || !marked && r.Spec.Class == d.spec.Class && maps.Equal(r.Spec.Parameters, d.spec.Parameters)
}

func parametersOf(wl *kueue.Workload, config *kueue.ProvisioningRequestConfigSpec) (map[string]string, error) {
	parameters := map[string]string{}
	maps.Copy(parameters, config.Parameters)
	for _, key := range slices.Sorted(maps.Keys(wl.Annotations)) {
		if name, found := strings.CutPrefix(key, jobkind.ProvisioningPrefix); found {
			parameters[name] = wl.Annotations[key]
			if utf8.RuneCountInString(parameters[name]) > maxParameterLength {
				return nil, fmt.Errorf("the annotation %s may have at most %d characters", key, maxParameterLength)
			}
		}
	}
	if len(parameters) > maxParameters {
		return nil, fmt.Errorf("the annotations %s* make it %d parameters, but a request may have at most %d", jobkind.ProvisioningPrefix, len(parameters), maxParameters)
	}
	return parameters, nil
}

// usesAny looks at the charged names too, since only those tell of devices that are claimed.
func usesAny(pod *corev1.Pod, assigned *kueue.PodSetAssignment, resources []corev1.ResourceName) bool {
	requests := podresources.PodRequests(pod, podresources.PodResourcesOptions{ExcludeOverhead: true})
	return slices.ContainsFunc(resources, func(name corev1.ResourceName) bool {
		_, requested := requests[name]
		return requested || assigned != nil && assigned.Flavors[name] != ""
	})
}

func mergeable(policy kueue.PodSetMergePolicy, a, b object) bool {
	if policy != kueue.IdenticalWorkloadSchedulingRequirements {
		return policy == kueue.IdenticalPodTemplates && reflect.DeepEqual(a, b)
	}
	// These fields decide where a pod fits, but are not among those that gatedpods compares.
	for _, field := range []string{"affinity", "topologySpreadConstraints"} {
		if !reflect.DeepEqual(jsondoc.At[any](a, "spec", field), jsondoc.At[any](b, "spec", field)) {
			return false
		}
	}
	return gatedpods.SameShape(jsondoc.Encode(a), jsondoc.Encode(b))
}
