package jobkind

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/spelling"
	"github.com/sluice/sluice/internal/workload"
)

// TopologyGate keeps a pod from being scheduled until it has been given a domain of its Workload's topology assignment.
const TopologyGate = workload.TopologyGate

// The annotations with which pods ask for a placement in a topology.
const (
	topologyPrefix          = "kueue.x-k8s.io/podset-"
	requiredAnnotation      = topologyPrefix + "required-topology"
	preferredAnnotation     = topologyPrefix + "preferred-topology"
	unconstrainedAnnotation = topologyPrefix + "unconstrained-topology"
	sliceLevelAnnotation    = topologyPrefix + "slice-required-topology"
	sliceSizeAnnotation     = topologyPrefix + "slice-size"
	layersAnnotation        = topologyPrefix + "slice-required-topology-constraints"
	groupAnnotation         = topologyPrefix + "group-name"
	// OffsetAnnotation is the index of the pod that has the first rank in its pod set.
	OffsetAnnotation = "kueue.x-k8s.io/pod-index-offset"
)

// The limits of a Workload's topologyRequest.
const maxLevelLength, maxGroupNameLength, maxLayers = 63, 256, 3

// TopologyAnnotations returns the keys of all annotations that SetTopologyRequest reads.
func TopologyAnnotations() []string {
	return []string{requiredAnnotation, preferredAnnotation, unconstrainedAnnotation, sliceLevelAnnotation, sliceSizeAnnotation, layersAnnotation, groupAnnotation, OffsetAnnotation}
}

// SetTopologyRequest gives a pod set the topology request that the annotations of its pods ask for, and notes the index of
// its first pod. If the annotations are malformed, it leaves the pod set alone.
func SetTopologyRequest[V any](podSet *kueue.PodSet, annotations map[string]V, firstIndex int64) error {
	w := topologyAnnotationsIn(annotations)
	if len(w) == 0 && firstIndex == 0 {
		return nil
	}
	request := ptr.Deref(podSet.TopologyRequest, kueue.PodSetTopologyRequest{})
	if err := errors.Join(w.checkKeys(), w.mode(&request), w.slices(&request), w.group(&request)); err != nil {
		return err
	}
	offset, given := w[OffsetAnnotation]
	if !given {
		offset = strconv.FormatInt(firstIndex, 10)
	} else if _, err := strconv.ParseUint(offset, 10, 31); err != nil {
		return fmt.Errorf("the annotation %s is %.64q, but must be a whole number from 0", OffsetAnnotation, offset)
	}
	if !reflect.ValueOf(request).IsZero() {
		podSet.TopologyRequest = &request
	}
	// Unless they say otherwise, the workers of a group are taken to be numbered after their leader.
	if template := jsondoc.Decode(podSet.Template.Raw); template != nil && (offset != "0" || request.PodSetGroupName != "") {
		_ = unstructured.SetNestedField(template, offset, "metadata", "annotations", OffsetAnnotation) // The Workload's webhook names malformed metadata.
		podSet.Template.Raw = jsondoc.Encode(template)
	}
	return nil
}

// topologyAnnotations is the topology annotations of one pod template.
type topologyAnnotations map[string]string

func topologyAnnotationsIn[V any](annotations map[string]V) topologyAnnotations {
	w := topologyAnnotations{}
	for key, value := range annotations {
		if strings.HasPrefix(key, topologyPrefix) || key == OffsetAnnotation {
			w[key] = fmt.Sprint(value)
		}
	}
	return w
}

// has counts how many of the keys are set.
func (w topologyAnnotations) has(keys ...string) (count int) {
	for _, key := range keys {
		if _, set := w[key]; set {
			count++
		}
	}
	return count
}

func (w topologyAnnotations) checkKeys() error {
	for _, key := range slices.Sorted(maps.Keys(w)) {
		if known := TopologyAnnotations(); !slices.Contains(known, key) {
			return fmt.Errorf("the annotation %s is unknown%s", key, spelling.Hint(key, known))
		}
	}
	return nil
}

func (w topologyAnnotations) level(key string, into *string) error {
	*into = w[key]
	if w.has(key) == 0 {
		return nil
	}
	return checkLevel(key, *into)
}

func checkLevel(key, level string) error {
	if len(level) > maxLevelLength || len(validation.IsQualifiedName(level)) > 0 {
		return fmt.Errorf("the annotation %s names the level %.100q, but a level is the key of a node label, of at most %d characters", key, level, maxLevelLength)
	}
	return nil
}

func (w topologyAnnotations) mode(request *kueue.PodSetTopologyRequest) error {
	if w.has(requiredAnnotation, preferredAnnotation, unconstrainedAnnotation) > 1 {
		return fmt.Errorf("only one of the annotations %s, %s and %s may be set", requiredAnnotation, preferredAnnotation, unconstrainedAnnotation)
	}
	if text, set := w[unconstrainedAnnotation]; set {
		anywhere, err := strconv.ParseBool(text)
		if err != nil {
			return fmt.Errorf("the annotation %s is %.64q, but must be true or false", unconstrainedAnnotation, text)
		}
		request.Unconstrained = &anywhere
	}
	return errors.Join(w.level(requiredAnnotation, &request.Required), w.level(preferredAnnotation, &request.Preferred))
}

func (w topologyAnnotations) slices(request *kueue.PodSetTopologyRequest) error {
	switch pair := w.has(sliceLevelAnnotation, sliceSizeAnnotation); {
	case w.has(layersAnnotation) > 0 && pair > 0:
		return fmt.Errorf("the annotation %s cannot be set together with %s or %s", layersAnnotation, sliceLevelAnnotation, sliceSizeAnnotation)
	case w.has(layersAnnotation) > 0:
		return w.layers(&request.PodsetSliceRequiredTopologyConstraints)
	case pair == 0:
		return nil
	case pair == 1:
		return fmt.Errorf("the annotations %s and %s must be set together", sliceLevelAnnotation, sliceSizeAnnotation)
	}
	request.PodSetSliceSize = parsePositive(w[sliceSizeAnnotation])
	if request.PodSetSliceSize == nil {
		return fmt.Errorf("the annotation %s is %.64q, but must be a whole number above 0", sliceSizeAnnotation, w[sliceSizeAnnotation])
	}
	return w.level(sliceLevelAnnotation, &request.PodSetSliceRequiredTopology)
}

func (w topologyAnnotations) layers(into *[]kueue.SliceConstraint) error {
	text := []byte(w[layersAnnotation])
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if !json.Valid(text) || decoder.Decode(into) != nil || len(*into) == 0 || len(*into) > maxLayers {
		return fmt.Errorf(`the annotation %s must be a JSON list of 1 to %d items such as {"topology": "example.com/rack", "size": 4}`, layersAnnotation, maxLayers)
	}
	for i, layer := range *into {
		switch outer := (*into)[:i]; {
		case layer.Size < 1:
			return fmt.Errorf("the annotation %s has the size %d, but each must be above 0", layersAnnotation, layer.Size)
		case i > 0 && outer[i-1].Size%layer.Size != 0:
			return fmt.Errorf("the annotation %s has the size %d after %d, but each must divide the one before", layersAnnotation, layer.Size, outer[i-1].Size)
		case slices.ContainsFunc(outer, func(other kueue.SliceConstraint) bool { return other.Topology == layer.Topology }):
			return fmt.Errorf("the annotation %s names the level %q twice", layersAnnotation, layer.Topology)
		}
		if err := checkLevel(layersAnnotation, layer.Topology); err != nil {
			return err
		}
	}
	return nil
}

func (w topologyAnnotations) group(request *kueue.PodSetTopologyRequest) error {
	name, set := w[groupAnnotation]
	request.PodSetGroupName = name
	switch {
	case !set:
	case strings.Trim(name, "0123456789") == "" || len(name) > maxGroupNameLength:
		return fmt.Errorf("the annotation %s is %.64q, but must be a name of at most %d characters that is not a number", groupAnnotation, name, maxGroupNameLength)
	case w.has(requiredAnnotation, preferredAnnotation) == 0:
		return fmt.Errorf("the annotation %s needs %s or %s", groupAnnotation, requiredAnnotation, preferredAnnotation)
	case w.has(sliceLevelAnnotation, sliceSizeAnnotation, layersAnnotation) > 0:
		return fmt.Errorf("the annotation %s cannot be set together with slices", groupAnnotation)
	}
	return nil
}

// CheckTopologyRequests says why the pod sets could not be placed as they ask on any nodes at all, or returns nil.
func CheckTopologyRequests(podSets []kueue.PodSet) error {
	for _, podSet := range podSets {
		request := topologyConstraints(podSet)
		key, size := sliceSizeAnnotation, ptr.Deref(request.PodSetSliceSize, 1)
		if layers := request.PodsetSliceRequiredTopologyConstraints; len(layers) > 0 {
			key, size = layersAnnotation, layers[0].Size
		}
		if podSet.Count > 0 && size > podSet.Count {
			return fmt.Errorf("the annotation %s asks for slices of %d pods, but pod set %s has only %d", key, size, podSet.Name, podSet.Count)
		}
		if name := request.PodSetGroupName; name != "" {
			if err := checkGroup(slices.DeleteFunc(slices.Clone(podSets), func(other kueue.PodSet) bool { return topologyConstraints(other).PodSetGroupName != name })); err != nil {
				return fmt.Errorf("the pod sets whose annotation %s is %q %w", groupAnnotation, name, err)
			}
		}
	}
	return nil
}

func checkGroup(members []kueue.PodSet) error {
	switch {
	case len(members) != 2:
		return fmt.Errorf("must be two, a leader and its workers, but are %d", len(members))
	case members[0].Count != 1 && members[1].Count != 1:
		return fmt.Errorf("must have a leader of one pod, but have %d and %d pods", members[0].Count, members[1].Count)
	case !SameTopology(members[0], members[1]):
		return errors.New("must both require, or both prefer, the same level")
	}
	return nil
}

// topologyConstraints returns the request of a pod set without the labels that rank its pods.
func topologyConstraints(podSet kueue.PodSet) kueue.PodSetTopologyRequest {
	request := ptr.Deref(podSet.TopologyRequest, kueue.PodSetTopologyRequest{})
	request.PodIndexLabel, request.SubGroupIndexLabel, request.SubGroupCount = "", "", nil
	return request
}

// SameTopology reports whether two pod sets ask the same of a topology.
func SameTopology(a, b kueue.PodSet) bool {
	return reflect.DeepEqual(topologyConstraints(a), topologyConstraints(b))
}

// forPods completes the injection for pods of template. Placed pods always get one of the three mode annotations, by which
// those who count the free room on nodes recognise them.
func (add Injection) forPods(template object) Injection {
	if add.Placed && topologyAnnotationsIn(jsondoc.At[object](template, "metadata", "annotations")).has(requiredAnnotation, preferredAnnotation, unconstrainedAnnotation) == 0 {
		annotations := map[string]string{unconstrainedAnnotation: "true"}
		maps.Copy(annotations, add.Annotations)
		add.Annotations = annotations
	}
	return add.withAddedAnnotation(template)
}
