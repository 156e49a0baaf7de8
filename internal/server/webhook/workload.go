package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/workload"
)

// reviewWorkload validates a Workload that someone other than the operator writes.
func (h *Hooks) reviewWorkload(ctx context.Context, request *admissionv1.AdmissionRequest) verdict {
	var wl kueue.Workload
	refusal := checkWorkload(request, h.gateEnabled(config.PriorityBoost))
	if refusal == nil && fromAPIServer(ctx) && request.Operation == admissionv1.Create && json.Unmarshal(request.Object.Raw, &wl) == nil && workload.Active(&wl) {
		refusal = h.waitingCaps.join(types.NamespacedName{Namespace: request.Namespace, Name: wl.Spec.QueueName}, wl.Name, workload.User(&wl), ptr.Deref(request.DryRun, false))
	}
	return verdict{refusal: refusal}
}

// checkWorkload applies the rules that the CRD cannot: it has no schema for pod templates, and its CEL cannot see annotations.
func checkWorkload(request *admissionv1.AdmissionRequest, boosts bool) error {
	var wl, old kueue.Workload
	if err := kjson.Unmarshal(request.Object.Raw, &wl); err != nil {
		return err
	}
	problems := []error{jobkind.CheckAnnotations(wl.Annotations)}
	if request.Operation == admissionv1.Update {
		if err := kjson.Unmarshal(request.OldObject.Raw, &old); err != nil {
			return err
		}
		problems = append(problems, jobkind.CheckGateEdit(old.Annotations, wl.Annotations))
		if workload.RunName(&old) != workload.RunName(&wl) || workload.Predecessor(&old) != workload.Predecessor(&wl) {
			problems = append(problems, fmt.Errorf("the annotations %s and %s cannot change", workload.ChainAnnotation, workload.PredecessorAnnotation))
		}
	}
	if _, err := workload.Boost(&wl); boosts {
		problems = append(problems, err)
	}
	if workload.Elastic(&wl) && slices.ContainsFunc(wl.Spec.PodSets, func(podSet kueue.PodSet) bool { return podSet.MinCount != nil }) {
		problems = append(problems, fmt.Errorf("a Workload with the annotation %s cannot have a minCount", workload.ElasticAnnotation))
	}
	for i, podSet := range wl.Spec.PodSets {
		if i >= len(old.Spec.PodSets) || !bytes.Equal(podSet.Template.Raw, old.Spec.PodSets[i].Template.Raw) {
			problems = append(problems, checkTemplate(field.NewPath("spec", "podSets").Index(i).Child("template"), podSet.Template.Raw))
		}
	}
	if workload.Is(&old, workload.QuotaReserved) && !slices.EqualFunc(old.Spec.PodSets, wl.Spec.PodSets, sameOrSmaller) {
		problems = append(problems, errors.New("spec.podSets cannot change while quota is reserved, except that a count may go down"))
	} else if workload.HasQuota(&old) && (workload.OfGroup(&old) || workload.OfOnePod(&old)) && !slices.EqualFunc(old.Spec.PodSets, wl.Spec.PodSets, sameCount) {
		problems = append(problems, errors.New("spec.podSets cannot change while quota is reserved for gated pods, since all of them would run on"))
	}
	return errors.Join(problems...)
}

func checkTemplate(path *field.Path, template []byte) error {
	var head struct {
		Metadata struct {
			Labels      map[string]string `json:"labels"`
			Annotations map[string]string `json:"annotations"`
		} `json:"metadata"`
	}
	_, err := jobkind.PodSpec(template)
	if err == nil {
		err = kjson.Unmarshal(template, &head)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return append(
		metavalidation.ValidateLabels(head.Metadata.Labels, path.Child("metadata", "labels")),
		apivalidation.ValidateAnnotations(head.Metadata.Annotations, path.Child("metadata", "annotations"))...,
	).ToAggregate()
}

func sameCount(old, cur kueue.PodSet) bool { return old.Count == cur.Count }

func sameOrSmaller(old, cur kueue.PodSet) bool {
	return old.Name == cur.Name && cur.Count <= old.Count && ptr.Equal(old.MinCount, cur.MinCount) &&
		reflect.DeepEqual(old.TopologyRequest, cur.TopologyRequest) && sameTemplate(old.Template.Raw, cur.Template.Raw)
}

// sameTemplate ignores what a typed client's round trip does: it adds empty fields and respells quantities.
func sameTemplate(a, b []byte) bool {
	var decodedA, decodedB any
	return jobkind.SameToAdmission(a, b) && kjson.Unmarshal(a, &decodedA) == nil && kjson.Unmarshal(b, &decodedB) == nil &&
		reflect.DeepEqual(withoutEmpty(decodedA), withoutEmpty(decodedB))
}

// withoutEmpty removes empty values from a decoded template. It also removes the quantities, which may be spelt
// differently and which SameToAdmission compares.
func withoutEmpty(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			value[key] = withoutEmpty(child)
			if value[key] == nil || key == "resources" || key == "overhead" {
				delete(value, key)
			}
		}
		if len(value) == 0 {
			return nil
		}
	case []any:
		for i, child := range value {
			value[i] = withoutEmpty(child)
		}
		if len(value) == 0 {
			return nil
		}
	case string:
		if value == "" {
			return nil
		}
	}
	return value
}
