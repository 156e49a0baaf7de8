package jobkind

// OwnController returns the value of managedBy that names the kind's own controller.
func (k *Kind) OwnController() string { return k.ownController }

// StartedPods returns the part of the job that a start changes for one pod set, as a pod template.
func (j *Job) StartedPods(p PodSet) object { return j.Kind.hook.Started(j.Body(), p) }
