// Package faults runs the real operator behind a proxy that breaks its requests, stalls its watches
// and kills it, and then judges what was stored with the harness's checks. See docs/reliability.md.
//
// A leader and a standby each run behind a loopback proxy, which causes these faults:
//
//   - Refused: answers a write or a live read with 403, 409, 422, 500 or 503.
//   - Throttled: answers 429, with or without Retry-After.
//   - Reply lost: lets the write be stored, then answers 504 or breaks the stream.
//   - Watch delayed, cut or expired: holds back the watches of one resource for up to 1.5 s, closes them, or makes their
//     informers list again.
//   - API server away: cuts every watch and answers 503 to everything, for up to 4.5 s.
//   - Lease refused: does that for the Lease alone, so that the leader may have to pause.
//   - Killed before or after: has the leader killed with SIGKILL at a write. The standby takes over, and a new standby starts.
//
// A fault follows from the seed and the request's identity: its method, resource, object name and how often it has occurred. Each
// job's story follows from the seed too. So the command that a run prints gives the same request the same fault. The cluster's
// timing is not replayed, and can change which requests there are.
//
// The checks read the watch history and the audit log, and import nothing from the operator but its API types. Beside those of
// every test, they require:
//
//   - No pod is ungated without room in an admission, and no quota is released under a job that runs.
//   - Live pods, added up from their own requests, never pass a queue's limits, even while they terminate or after their job has
//     gone. Pods beyond an admission, and those that a Job's controller made just before it saw the suspension or deletion, may
//     pass a limit but must be deleted within 90 s.
//   - No gated or deactivated Workload reserves quota.
//   - Each Started, Stopped and Preempted event follows a stored change of its own.
//   - Other people's labels, annotations, finalizers, conditions and spec fields stay as they are, and a stopped Job has its
//     template back.
//   - In the end each job has finished, runs or says why it waits, and no quota or finalizer is left behind.
//
// These are the runs:
//
//   - A kill before and after every write of a Job's, a pod group's, a LeaderWorkerSet's and a preemption's life (make test).
//     About 40 writes, so 80 kills.
//   - Another controller's write just ahead of each write to a Workload's status (make test). One Job's life.
//   - A pod that is slow to stop while another Job wants its quota: preempted, deleted, left without its Workload, queued again,
//     or hidden by a stalled watch (make test). 5 runs, three with a kill at every write.
//   - Random load: Jobs, pods, groups and LeaderWorkerSets in four queues that preempt, three of which borrow. Some are placed on
//     racks, half of those with pods stop slowly, and users gate, deactivate, label, replace and delete Jobs (make test). 3
//     seeds, each with 40 jobs and about 60 faults.
//   - The same load, in which 85% of the jobs are Jobs that the test completes without pods (make soak). 10,000 jobs and at least
//     1,000 faults. SEED, JOBS and FAULTS change it.
package faults
