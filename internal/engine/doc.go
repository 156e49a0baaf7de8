// Package engine decides which Workloads get quota and which lose it. It is a state machine with no client, lock or
// clock: its one owner shows it objects with Observe and Forget, calls Decide with the time, and stores each decision.
//
// A decision is in flight from Decide until the engine sees a newer version of its Workload, or is told that the write
// was refused. Quota is taken when a decision is made, and freed only when a release is seen and the Workload's pods have
// gone. All else follows from the objects, so a new engine that is shown the same ones has the same state.
//
// Waiting Workloads stand in lines, one for each LocalQueue and shape. Only the head of a line is ever evaluated, only
// after a change that could help it, and only if the line's index says that it may fit.
//
// To follow an admission, read workloads.go, decide.go, round.go and flavorsearch.go. To follow a preemption, go on with
// victims.go and preemption.go. docs/architecture.md has the glossary.
//
// # The parts
//
//   - entry: One Workload, its role and its booking (entry.go, workloads.go, booking.go, charges.go).
//   - catalog: Flavors, checks, policies and the like, and all that follows from them without usage (catalog.go, activity.go,
//     resolve.go, claims.go, plan.go).
//   - forest: The queues and their quota trees (forest.go, queues.go, tree.go).
//   - line: Waiting Workloads that differ only in their order (line.go, shape.go, lineindex.go).
//   - family: Lines that differ only in their run time limit (family.go, tersecauses.go).
//   - agenda: The work of the next pass (wakeups.go, decide.go, round.go).
//   - searcher: How a Workload could get quota. It decides nothing (flavorsearch.go, victims.go, victims_classic.go,
//     victims_fair.go, victims_gang.go, candidates.go, upperbound.go, backfill.go, slot.go, steering.go).
//   - calendar: QuotaOverrides and NodeReservations (calendar.go, overrides.go, reservations.go, vacate.go).
//   - Decision: Each write that the engine can ask for (decision.go, extend.go).
//   - preemptions: Earmarks, marked victims, and who has preempted whom (preemption.go, history.go).
//   - nodeLedger: Who has room on which nodes (nodes.go, gang.go, secondpass.go).
//   - livePods: What really runs (pods.go, podclaims.go, excess.go, strays.go).
//   - chains: The slices of elastic jobs, and their surplus pods (chains.go, growth.go, surplus.go, surplusnodes.go).
//   - spending: What has been used where there are budgets (budgets.go, rules/spending.go).
//   - explanations: Which causes may have changed (explain.go, causes.go, shortage.go).
//   - View: Read-only reports for status, metrics and why (report.go, inspect.go).
//
// A new feature should attach to one of these seams:
//
//   - Rule: A limit that bars a Workload for good or blocks it for now, books what runs, and says when it next changes
//     (rules/rules.go).
//   - What-if view: Changes to the ledgers and nodes that a search makes and drops. A projection is the ledger at a later time
//     (whatif.go).
//   - Time: The time of the pass, and one timer for each tree. The forecast jumps to the first, which NextWake returns. The
//     operator runs a pass five times a second anyway, for the causes (timeline.go).
//   - Inputs: The one table of stored kinds that the operator watches and a simulation reads. Nodes, pods and devices come
//     trimmed (inputs.go).
//   - Wake-ups: Whom a change may help, derived by comparing an entry before and after (wakeups.go).
//
// # Admission
//
// Waiting Workloads with the same LocalQueue and shape stand in one ordered line, and only its head is evaluated. An arrival
// wakes its queue if it becomes the head. Freed quota wakes the queues of its tree. New usage wakes only queues that can preempt
// or are StrictFIFO. A change to a ClusterQueue or its QueuePolicy rebuilds its tree, once, at the next pass. A change to a
// cohort, a flavor or anything else that queues share rebuilds all trees.
//
// In a round each woken queue nominates its first Workload that can get quota. The best nominee gets it, its queue nominates the
// next, and so on until none is left. So one pass admits all that fits.
//
// A round does not look at every line. A lineIndex has the lines of a queue whose requests agree within a factor of four, as a
// search tree in the order of their heads. Each node knows the least that any line below it needs of each resource in each
// flavor. An upperBound says the most that a head could get from free quota and by preemption, and subtrees that need more are
// skipped.
//
// Under backfill, budgets or NodeReservations, each run time limit makes a line of its own. Lines that differ in nothing else are
// a family: they share one plan, and only the first stands in the index. A longer limit never helps, so once a line has failed, a
// round tries a later one of its family only if it is short enough to escape the slot, budget or reservation that was in the way.
//
// Each resource of each flavor has an account at every node of the tree, with three sums:
//
//   - Reserved: Workloads that have quota. Used for status and metrics.
//   - Now: Also what the stuck head of a StrictFIFO queue keeps from borrowers. Used for admission.
//   - Later: Reserved, less the Workloads that are stopping, plus what is earmarked for preemptors. Used for admission, and the
//     search for victims.
//
// A Workload starts only if it fits both Now and Later. That one test keeps quota for a preemptor while letting others use what
// the preemptor will not need. An evicted Workload whose pods keep coming back stays in Later, since its quota will not be freed.
//
// # Preemption
//
// A Workload that does not fit looks for victims in the ledger Later, so nobody is evicted for room that is already coming. The
// search takes candidates out of a what-if view until the Workload fits, and then puts back each one that it can do without.
// Classic preemption takes borrowers in other queues first, and fair sharing takes from the part of the tree with the highest
// share, earmarks first. preemption.go describes the three writes that follow.
//
// If the API server refuses an eviction, the preemptor turns to other victims, or to another flavor. If there are none it keeps
// its earmark, and the eviction is tried again. A preemptor that finds no victims any more, or that a rule now blocks, drops its
// earmark and waits in its line.
//
// No simple order rules out endless preemption once resources, priorities and policies mix. But it would have to go round a cycle
// of Workloads twice, so the engine remembers who preempted whom and refuses the second round. That memory ends when the quotas,
// weights or policies of the tree change. It is not stored: after a restart a cycle can run once more.
//
// # Backfill and time
//
// The engine computes a queue's backfill slot only when it must check whether a later Workload would delay it. It takes Workloads
// out of a projection of the ledger Later, in the order of their end times, until the first waiting Workload fits. If that places
// pods, they also leave a what-if view of the nodes, and the room that it finds becomes a fence. The slots of a tree share its
// sorted end times until any Workload changes. A line that is refused because of a slot is tried again in each round of its tree.
// A search that spares a victim for its minRunTime sets a timer, and so does a rule that blocks until some time.
//
// When a QuotaOverride or NodeReservation begins or ends, all trees are rebuilt. So between two dates an override is only a
// nominal quota and a list of changes to come, and a reservation only a part of each plan. A slot applies those changes to its
// projection in their turn. Aging needs no clock: all Workloads age alike, so it is a fixed order by priority and time of
// submission.
//
// # Placement
//
// Placement is tested with each choice of flavor, so a flavor without room on its nodes is passed over like one without quota.
// Nodes have the ledgers Now and Later too, but all trees share them: freed room wakes every tree that has a Topology, and those
// trees take turns in one round. Room is counted on single nodes and summed up the levels. These sums are kept for each size of
// pod and follow a journal of changed nodes, so a search for victims recounts only the nodes of each victim. Where an assignment
// names no hosts, bound pods count on their nodes and the others are packed, the largest first.
//
// A preemptor's nodes are earmarked in Later like its quota, but are not stored, since a large assignment would not fit a
// condition. A new engine finds them again before it admits anybody. Pods whose placement was put off, and those of a failed
// node, are placed before the rounds. Where a Topology has no hosts, the scheduler may put a pod on an earmarked node, so a
// victim is kept off its preemptor's flavor until that has started.
//
// # Live pods
//
// Live pods are kept by the name of their Workload and counted by pod set and size, so a pod's event costs the same in a job of
// any size. A finished Workload with pods stays in the ledgers as a victim of the lowest priority. Pods whose admission has gone
// are charged to a stand-in that counts as stopping. The terminating pods of a running Workload are left out of Later, so nobody
// is evicted for them. Pods beyond an admission are judged against Later, in the order of victims, before the rounds. A
// StatefulSet that scales up again waits for room while it runs on, and each pass looks at those first. On nodes, a pod that no
// booking covers counts like a foreign one, and a booking gives up the domains of pods that are done once all that remain are
// live.
//
// # Elastic jobs
//
// An admission cannot grow, so an elastic job has a chain of slices (internal/workload/slices.go). Each step is one write, and
// the chain is charged its larger slice at every point in between.
//
//  1. The job's controller creates a growth (internal/job/workloadsync/resize.go). Its line has only the pods that it adds, so
//     flavors, borrowing, preemption and rules treat it like any Workload.
//  2. It gets quota at the full size, and is charged the difference. Its admission checks run.
//  3. Once it is admitted, the engine finishes its predecessor. The engine does this so that it cannot race with that slice's
//     eviction.
//  4. The controller lifts the gates of the new pods (controllers/jobs/ungate.go). Until now nothing ran under the growth, so
//     losing it costs the job nothing.
//
// A search for victims sees a job with a surplus as parts: one for each step of the surplus, and a core. If the core is not among
// those taken, the write is the condition sluice.dev/Shrunk in place of an eviction. The controller then deletes the pods, and
// lowers the slice's counts.
//
// # Devices
//
// Users' selectors run on every device, so controllers/admission/devices.go keeps an inventory outside the engine's lock, and
// shows the engine only its results. Claims and templates with equal requests share one price. claims.go adds that to a line, and
// podclaims.go charges a live pod for its own claims.
//
// Placement books a pod's whole demand for devices as one unit of a resource of its own, and asks the node's device.Room how many
// more fit. A started pod keeps the devices that it really has in the ledgers that have its booking, and Kubernetes' allocator
// places the booked pods that have none yet. So evicting a victim, or ending a job in a forecast, frees its devices like any
// resource. Answers are remembered by a key without names, which like nodes share. Only a question that is new runs the allocator
// while the engine waits, for a bounded number of steps.
//
// # Usage, history and budgets
//
// One conditional write of a LocalQueue's ledger moves its time on, and adds to the monthly sums, the days, the spending and the
// records alike, so these agree after any crash. A write that would erase a run or end a job waits for such a checkpoint
// (controllers/usage/keep.go). A record is made from the Workload as it ends. Only a job that was evicted or resized needs a part
// of its record stored before. Full days and records move into pages, which are made before the ledger drops them (seal.go).
//
// A budget is a rule that also needs the past. The engine adds to the ledgers' spending the runs that it has seen beyond their
// times, so it does not wait for a checkpoint, and a forecast needs none.
//
// # Causes
//
// Causes are worked out apart from admission, at most five times a second, and written half a second later (five seconds under
// load), so a short wait costs no write. A stored cause is replaced only when it is no longer true. When a shortage merely moves
// to another resource, only the first five Workloads of a line are rewritten, and the others as they get there, unless theirs
// names a flavor or limit that has gone. A line notes the amounts that its cause rests on, and is looked at again only when its
// members change or the free quota crosses one of those thresholds. Likewise a report counts again only the lines that changed
// since the last one.
//
// In a family of more than five lines that waits for quota, nodes or a budget, only the first Workload and the owner of a slot
// store their own cause. The others store that an earlier Workload of the same size waits too, which stays true as jobs start and
// end. why works out their own causes when it is asked (tersecauses.go).
//
// # Tests
//
// internal/engine/testdata has readable scenarios. Random runs mix trees, limits, policies, refused writes and crashes, and a
// naive model that recomputes everything judges each decision, and each amount in the stored cause of a line's head. They also
// check that no line with an offer is skipped, and that a new engine finds nothing to do, which would show a missed wake-up. No
// decision may depend on names, and no fair division on the order of arrival. In placement, a brute-force search confirms each
// placement and each refusal on small clusters. For a long run:
//
//	go test ./internal/engine -run Model -rapid.checks=20000 -rapid.seed=0 -timeout 2h
package engine
