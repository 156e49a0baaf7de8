package lint

import (
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
)

// InPriority finds a missing priority class, which would keep a job from getting a Workload.
func (c Cluster) InPriority(job workloadsync.Desired) []Mistake {
	var found findings
	if name := job.Labels[workload.PriorityClassLabel]; name != "" {
		mustExist(c, &found, c.Classes.Workload, workload.WorkloadPriorityClassKind, name)
	} else if job.PodClass != "" {
		mustExist(c, &found, c.Classes.Pod, workload.PodPriorityClassKind, job.PodClass)
	}
	return found
}
