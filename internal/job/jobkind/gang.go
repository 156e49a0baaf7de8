package jobkind

import (
	"fmt"

	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// Gang is what a job says about the PodGroup of a pod set. If that is a gang, kube-scheduler binds none of its pods until
// enough of them can be bound together, so quota for fewer would be reserved and never used.
type Gang struct {
	// Grouped means that the job asks for a PodGroup of any policy. kube-scheduler binds no further pod of a PodGroup while one
	// of them is gated, so an elastic job must get quota for all the pods that it makes or for none.
	Grouped bool
	// MinCount is the number of pods that the job's spec gives its gang, or 0.
	MinCount int32
	// Whole means that the job is a gang and gives no number, so that Kubernetes takes its present size.
	Whole bool
	// DisruptedTogether means that the pods may only be preempted all at once.
	DisruptedTogether bool
	// PodGroup is the name of a PodGroup that the pod template names. The operator does not read it, so its size is unknown.
	PodGroup string
}

// readGang takes a pod template, and the path of the job's scheduling settings if its kind has those.
func readGang(template any, scheduling jsondoc.Pointer, job object) Gang {
	// Kubernetes makes no PodGroup for a job whose template names one.
	if name := jsondoc.At[string](template, "spec", "schedulingGroup", "podGroupName"); name != "" || scheduling == nil {
		return Gang{Grouped: name != "", PodGroup: name}
	}
	settings := scheduling.Get(job)
	policy := jsondoc.At[object](settings, "schedulingPolicy", "gang")
	minCount := toCount(jsondoc.At[int64](policy, "minCount"))
	return Gang{
		Grouped: settings != nil, MinCount: minCount, Whole: policy != nil && minCount == 0,
		DisruptedTogether: jsondoc.At[object](settings, "disruptionMode", "all") != nil,
	}
}

// GroupedPodSets returns the names of the pod sets that are Grouped.
func (j *Job) GroupedPodSets() (names []string) {
	for _, podSet := range j.PodSets {
		if podSet.Gang.Grouped {
			names = append(names, podSet.Name)
		}
	}
	return names
}

// fewestAtStart returns the fewest of count pods that a job may start with, given the minimum that it has asked for. It is nil for all of them.
// A gang that is Whole sets no limit, since such a start lowers the job's size, and the gang's with it.
func (g Gang) fewestAtStart(asked *int32, count int32) *int32 {
	if asked == nil || g.PodGroup != "" || g.MinCount >= count {
		return nil
	}
	return new(max(*asked, g.MinCount))
}

// fewestLeft returns the fewest pods that a preemptor may leave to an elastic job, given the minimum that it has asked for. It is nil for all of them.
func (g Gang) fewestLeft(asked *int32) *int32 {
	if asked == nil || g.Whole || g.DisruptedTogether || g.PodGroup != "" {
		return nil
	}
	return new(max(*asked, g.MinCount))
}

// gangWarning tells the author of a job that its gang overrules an annotation which asks for fewer pods. It is mostly empty.
func (j *Job) gangWarning() string {
	for _, podSet := range j.PodSets {
		gang, key := podSet.Gang, j.Kind.MinCountAnnotation
		if !gang.Grouped {
			continue
		}
		if j.Elastic() {
			key = MinPodsAnnotation
		}
		switch asked := parsePositive(j.Annotations[key]); {
		case asked == nil:
		case gang.PodGroup != "":
			return fmt.Sprintf("the annotation %s has no effect, because the pods name PodGroup %s, which may need all of them", key, gang.PodGroup)
		case j.Elastic() && gang.DisruptedTogether:
			return fmt.Sprintf("the annotation %s has no effect, because the job's disruptionMode is all", key)
		case j.Elastic() && gang.Whole:
			return fmt.Sprintf("the annotation %s has no effect, because the job is a gang of all its pods: give the gang a minCount", key)
		case *asked < gang.MinCount:
			return fmt.Sprintf("the annotation %s is %d, but the job never gets fewer pods than the minCount of its gang, which is %d", key, *asked, gang.MinCount)
		}
	}
	return ""
}
