package pods

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/workload"
)

// gatedAnnotation, on the Workload of a fast-admission group, has the digests of the names of the members that
// it took its admission gates from, with commas between. It is a stored format.
const gatedAnnotation = "sluice.dev/gated-pods"

// recordGated records on the new Workload of a fast-admission group which members it has its gates from. Other groups
// need no such record, since their size tells when a member is missing.
func (s *set) recordGated(wl *kueue.Workload) {
	var names []string
	for _, pod := range gatedpods.Filter(s.pods, (*gatedpods.Pod).Present) {
		if len(workload.Gates(pod.Annotations)) > 0 {
			names = append(names, digest(pod.Name))
		}
	}
	if s.group && s.any(gatedpods.FastAnnotation, "true") && len(names) > 0 {
		metav1.SetMetaDataAnnotation(&wl.ObjectMeta, gatedAnnotation, strings.Join(names, ","))
	}
}

// lacksGated reports whether one of those members is gone, and no other has filled the group since.
func (m *members) lacksGated() bool {
	noted := m.wl.Annotations[gatedAnnotation]
	if noted == "" || m.sum(role.missing) <= 0 {
		return false
	}
	present := map[string]bool{}
	for _, pod := range gatedpods.Filter(m.pods, (*gatedpods.Pod).Present) {
		present[digest(pod.Name)] = true
	}
	for name := range strings.SplitSeq(noted, ",") {
		if !present[name] {
			return true
		}
	}
	return false
}
