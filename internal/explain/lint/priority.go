package lint

import (
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
)

// InPriority finds the missing class for which a job would get no Workload.
func (c Cluster) InPriority(job workloadsync.Desired) []Mistake {
	var found findings
	if name := job.Labels[workload.PriorityClassLabel]; name != "" {
		need(c, &found, c.Classes.Workload, workload.WorkloadPriorityClassKind, name)
	} else if job.PodClass != "" {
		need(c, &found, c.Classes.Pod, workload.PodPriorityClassKind, job.PodClass)
	}
	return found
}
