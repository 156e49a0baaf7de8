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
	root   *treeNode
	queues []*clusterQueue
	// stale means that a queue has changed, and the tree is about to be replaced.
	stale bool
	// hasMinRunTime means that some queue has one, and hasTopology that some queue has a flavor with a Topology.
	hasMinRunTime, hasTopology bool

	// stopping are the Workloads that have quota and are about to give it back.
	stopping sets.Set[*entry]
	// keptByStrictHeads is what the stuck heads of StrictFIFO queues keep from borrowers. It is charged to quota.Now.
	keptByStrictHeads []charges
	// quotaChanges are those that QuotaOverrides will make, in order.
	quotaChanges []quotaChange
	backfill     backfill
	journal      journal
	time         *timeline

	// onAgenda means that the tree gets a round in the next pass, and change is what has happened since its last one.
	onAgenda bool
	change   treeChange
	// causesOutdated means that causes may have changed since Unexplained last looked at the tree.
	causesOutdated bool
}

func newTree(root *treeNode, time *timeline, nodes *nodeLedger) *tree {
	t := &tree{root: root, stopping: sets.New[*entry](), journal: journal{nodes: nodes}, time: time}
	root.join(t)
	t.backfill = newBackfill(t.queues)
	return t
}

// treeNode is a ClusterQueue or a cohort.
type treeNode struct {
	name     string
	queue    *clusterQueue // This is nil for a cohort.
	groups   kueue.ResourceGroups
	weight   quota.Weight
	parent   *treeNode
	children []*treeNode
	tree     *tree
	// height is the distance to its deepest descendant, so it is 0 for a ClusterQueue.
	height   int
	accounts map[accountKey]*quota.Account
	// resources group the accounts of all flavors by resource, for computing shares.
	resources []resourceAccounts
}

type resourceAccounts struct {
	accounts []*quota.Account
	// lendable is the parent's ceiling, over all flavors.
	lendable quota.Amount
}

func weightOf(sharing *kueue.FairSharing) quota.Weight {
	if sharing == nil {
		return quota.WeightOf(nil)
	}
	return quota.WeightOf(sharing.Weight)
}

// join puts n and all below it in t.
func (n *treeNode) join(t *tree) {
	n.tree, n.accounts = t, map[accountKey]*quota.Account{}
	if q := n.queue; q != nil {
		t.queues = append(t.queues, q)
		t.hasMinRunTime = t.hasMinRunTime || q.rules.MinRunTime > 0 || q.rules.MinRunTimeBeforeReclaim > 0
		t.hasTopology = t.hasTopology || q.topology.some
	}
	for _, child := range n.children {
		child.join(t)
		n.height = max(n.height, child.height+1)
	}
}

// contains reports whether other is n or below it.
func (n *treeNode) contains(other *treeNode) bool {
	for other != nil && other != n {
		other = other.parent
	}
	return other == n
}

// account returns the account of n for a resource, and opens it and those above it if need be.
func (n *treeNode) account(key accountKey) *quota.Account {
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

// openAccounts sets the quota of n and all below it, and lends upwards what each may lend.
func (n *treeNode) openAccounts() {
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
		for _, w := range slices.Concat(n.queue.withQuota.UnsortedList(), n.queue.preemptors) {
			for _, c := range w.charges {
				n.account(c.key)
			}
		}
		n.queue.listResources()
	}
	for _, account := range n.accounts {
		account.Lend()
	}
}

// groupAccounts prepares n and all below it for fair sharing. It is given the parent's ceilings, and their sums by resource.
func (n *treeNode) groupAccounts(above map[accountKey]quota.Amount, lendable requests) {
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
func (n *treeNode) share(ledger quota.Ledger) quota.Share {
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
func (n *treeNode) borrowsAny(ledger quota.Ledger, cs charges) bool {
	for _, c := range cs {
		if account := n.accounts[c.key]; account != nil && c.amount > 0 && account.Borrowed(ledger) > 0 {
			return true
		}
	}
	return false
}
