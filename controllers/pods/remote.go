package pods

import (
	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// fromManager reports whether a manager cluster has sent the set, which may be nil, and so provides its Workload.
func (s *set) fromManager() bool { return s != nil && s.Ask.Labels[workload.OriginLabel] != "" }

// isOffered reports whether wl was sent ahead of the set, and waits to be adopted by it.
func (s *set) isOffered(wl *kueue.Workload) bool {
	return s.fromManager() && workload.Unadopted(wl) && wl.Name == s.Workload && wl.DeletionTimestamp == nil
}
