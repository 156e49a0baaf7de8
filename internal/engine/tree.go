package engine

import (
	"maps"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/quota"
)

// FlavorResource is the unit that quota is given in.
type FlavorResource struct {
	Flavor   string
	Resource corev1.ResourceName
}

type accountKey = unique.Handle[FlavorResource]

func keyOf(flavor string, resource corev1.ResourceName) accountKey {
	return unique.Make(FlavorResource{flavor, resource})
}

// tree is a set of queues that share quota. A queue without a cohort is a tree of its own.
type tree struct {
	root   *node
	queues []*clusterQueue
	// leaving hold quota that they will give back.
	leaving sets.Set[*entry]
	// blocks is what the heads of StrictFIFO queues keep from others, charged to quota.Now.
	blocks []charges
	// planners are the queues with backfill, and deferred says whose place a line was last refused for.
	planners []*clusterQueue
	deferred map[*line]*clusterQueue
	// protects means that a queue has a minRunTime, and places that one has a flavor with a Topology.
	protects, places bool

	// What has happened since the last round: anything, usage changed, room was made.
	dirty, moved, freed bool
	// suspect means that causes may have changed since they were last taken.
	suspect bool
}

// node is a ClusterQueue or a cohort.
type node struct {
	name     string
	queue    *clusterQueue // nil for a cohort
	groups   kueue.ResourceGroups
	weight   quota.Weight
	parent   *node
	children []*node
	tree     *tree
	height   int
	accounts map[accountKey]*quota.Account
	// resources group the accounts for computing shares.
	resources []resourceAccounts
}

type resourceAccounts struct {
	accounts []*quota.Account
	// lendable is the parent's ceiling, over all flavors.
	lendable quota.Amount
}

// rebuild makes the trees from the objects and charges all reservations to them. It costs the queues,
// lines and holders, never the waiting Workloads.
func (e *Engine) rebuild() {
	// What was planned or remembered about preemption held for the old quota.
	clear(e.history)
	clear(e.alarms)
	for _, w := range e.preemptors.UnsortedList() {
		e.pardon(w, e.move)
	}
	e.trees, e.dirty, e.cohortNodes = nil, nil, map[string]*node{}
	var roots []*node
	for _, name := range slices.Sorted(maps.Keys(e.cohorts)) {
		if e.cycleAbove(name) == nil {
			e.cohortNode(name, &roots)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(e.queues)) {
		if q := e.queues[name]; q.obj == nil && len(q.holders) == 0 && len(q.claimants) == 0 {
			delete(e.queues, name)
			e.changed.queues.Delete(name)
		} else {
			e.plant(q, &roots)
		}
	}
	for _, root := range roots {
		t := &tree{root: root, leaving: sets.New[*entry](), deferred: map[*line]*clusterQueue{}}
		root.measure(t)
		if len(t.queues) > 0 {
			e.trees = append(e.trees, t)
		}
		root.openAccounts()
		if e.fair() {
			root.groupAccounts(nil, nil)
		}
	}
	e.stale = false
	e.resiteAll()
	e.rechargePods()
	for _, q := range e.queues {
		for _, w := range slices.Concat(q.holders.UnsortedList(), q.claimants) {
			e.book(w)
		}
		e.touch(nil, q)
		e.wake(q.node.tree, true)
	}
	for _, siblings := range e.locals {
		for _, lq := range siblings {
			e.attach(lq)
		}
	}
}

// cycleAbove returns the sorted cohorts of the cycle that the parents of a cohort lead into, or nil.
func (e *Engine) cycleAbove(name string) []string {
	var path []string
	for ; e.cohorts[name] != nil; name = e.cohorts[name].Spec.ParentName {
		if i := slices.Index(path, name); i >= 0 {
			return slices.Sorted(slices.Values(path[i:]))
		}
		path = append(path, name)
	}
	return nil
}

// cohortNode returns the node of a cohort. A name with no object is a root without quota.
func (e *Engine) cohortNode(name string, roots *[]*node) *node {
	if n := e.cohortNodes[name]; n != nil {
		return n
	}
	var spec kueue.CohortSpec
	if cohort := e.cohorts[name]; cohort != nil {
		spec = cohort.Spec
	}
	n := &node{name: name, groups: spec.ResourceGroups, weight: weightOf(spec.FairSharing)}
	e.cohortNodes[name] = n
	e.changed.cohorts.Insert(name)
	e.hang(n, spec.ParentName, roots)
	return n
}

func (e *Engine) plant(q *clusterQueue, roots *[]*node) {
	q.node = &node{name: q.name, queue: q}
	q.rules, q.holdings, q.foremost, q.topology = rules{}, map[*localQueue]holding{}, nil, queueTopology{}
	parent := ""
	if q.obj != nil {
		spec := &q.obj.Spec
		cycle := e.cycleAbove(spec.CohortName)
		q.policy, q.inactive = e.policyOf(spec), e.whyInactive(q.obj, cycle)
		q.rules = rulesOf(e.policies[q.name], spec.ResourceGroups)
		q.topology = e.topologyOf(q.obj)
		q.policy.strict = q.policy.strict && !q.rules.backfill
		q.node.groups, q.node.weight = spec.ResourceGroups, weightOf(spec.FairSharing)
		if cycle == nil {
			parent = spec.CohortName
		}
	}
	e.hang(q.node, parent, roots)
}

func (e *Engine) hang(n *node, parent string, roots *[]*node) {
	if parent == "" {
		*roots = append(*roots, n)
		return
	}
	n.parent = e.cohortNode(parent, roots)
	n.parent.children = append(n.parent.children, n)
}

func weightOf(sharing *kueue.FairSharing) quota.Weight {
	if sharing == nil {
		return quota.WeightOf(nil)
	}
	return quota.WeightOf(sharing.Weight)
}

func (n *node) measure(t *tree) {
	n.tree, n.accounts = t, map[accountKey]*quota.Account{}
	if q := n.queue; q != nil {
		t.queues = append(t.queues, q)
		t.protects = t.protects || q.rules.minRun > 0 || q.rules.minRunIfReclaimed > 0
		t.places = t.places || q.topology.some
		if q.rules.backfill {
			t.planners = append(t.planners, q)
		}
	}
	for _, child := range n.children {
		child.measure(t)
		n.height = max(n.height, child.height+1)
	}
}

func (n *node) account(key accountKey) *quota.Account {
	account := n.accounts[key]
	if account == nil {
		var parent *quota.Account
		if n.parent != nil {
			parent = n.parent.account(key)
		}
		account = quota.NewAccount(parent, n.height)
		n.accounts[key] = account
	}
	return account
}

func (n *node) openAccounts() {
	for _, child := range n.children {
		child.openAccounts()
	}
	for _, group := range n.groups {
		for _, flavor := range group.Flavors {
			for _, r := range flavor.Resources {
				account := n.account(keyOf(flavor.Name, r.Name))
				account.Nominal = quota.AmountOf(r.Name, r.NominalQuota)
				if r.BorrowingLimit != nil {
					account.BorrowingLimit = quota.AmountOf(r.Name, *r.BorrowingLimit)
				}
				if r.LendingLimit != nil {
					account.LendingLimit = quota.AmountOf(r.Name, *r.LendingLimit)
				}
			}
		}
	}
	if n.queue != nil {
		// A reservation counts even in a flavor that the queue has since dropped.
		for _, w := range slices.Concat(n.queue.holders.UnsortedList(), n.queue.claimants) {
			for _, c := range w.charges {
				n.account(c.key)
			}
		}
		n.queue.setGauges()
	}
	for _, account := range n.accounts {
		account.Lend()
	}
}

// groupAccounts is given the parent's ceilings, and their sums by resource.
func (n *node) groupAccounts(above map[accountKey]quota.Amount, lendable requests) {
	byResource := map[corev1.ResourceName][]*quota.Account{}
	for key, account := range n.accounts {
		byResource[key.Value().Resource] = append(byResource[key.Value().Resource], account)
	}
	if n.parent != nil {
		for name, accounts := range byResource {
			n.resources = append(n.resources, resourceAccounts{accounts, lendable[name]})
		}
	}
	if len(n.children) == 0 {
		return
	}
	// Where a cohort has no account it has no limit either, and so its parent's ceiling.
	ceilings, sums := map[accountKey]quota.Amount{}, requests{}
	maps.Copy(ceilings, above)
	for key, account := range n.accounts {
		ceilings[key] = account.Ceiling()
	}
	for key, ceiling := range ceilings {
		sums[key.Value().Resource] = sums[key.Value().Resource].Plus(ceiling)
	}
	for _, child := range n.children {
		child.groupAccounts(ceilings, sums)
	}
}

// share returns the weighted share of the resource that n borrows most of.
func (n *node) share(ledger quota.Ledger) quota.Share {
	var dominant quota.Share
	for _, r := range n.resources {
		share := quota.Share{Lendable: r.lendable, Weight: n.weight}
		for _, account := range r.accounts {
			share.Borrowed = share.Borrowed.Plus(account.Borrowed(ledger))
		}
		if share.Compare(dominant) > 0 {
			dominant = share
		}
	}
	return dominant
}

// borrowsAny reports whether n is above its quota in a resource that the charges use.
func (n *node) borrowsAny(ledger quota.Ledger, cs charges) bool {
	for _, c := range cs {
		if account := n.accounts[c.key]; account != nil && c.amount > 0 && account.Borrowed(ledger) > 0 {
			return true
		}
	}
	return false
}

// wake asks for a round in t, after usage changed; freed says that room may have been made.
func (e *Engine) wake(t *tree, freed bool) {
	t.moved, t.freed = true, t.freed || freed
	e.visit(t)
}

// visit asks for a round in t.
func (e *Engine) visit(t *tree) {
	t.suspect = true
	if !t.dirty {
		t.dirty = true
		e.dirty = append(e.dirty, t)
	}
}
