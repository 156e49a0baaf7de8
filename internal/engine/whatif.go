package engine

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/engine/quota"
)

// whatIf is a view of the ledgers that a search may change and then drop:
//
//	view := t.whatIf()
//	defer view.drop()
//	view.subtract(victim.charges)
//	return need.fit(quota.Later)
//
// While it is open, the accounts and nodes answer as if its changes had happened. It writes them to the real ledgers and
// keeps a journal to undo them, because reading through copies is five times slower (BenchmarkWhatIf). So views must be
// dropped in the opposite order of their opening, and before any entry is updated. A view that is opened inside another
// and is not dropped leaves its changes to the outer one. For a view that outlasts decisions, see projection.
type whatIf struct {
	journal *journal
	start   int
}

// journal has the changes of all open views of a tree.
type journal struct {
	nodes *nodeLedger
	steps []journalStep
}

// journalStep changed either an account, or the room of a Workload on the nodes.
type journalStep struct {
	account *quota.Account
	amount  quota.Amount
	ledger  quota.Ledger
	onNodes *entry
	added   bool
}

func (t *tree) whatIf() whatIf { return whatIf{&t.journal, len(t.journal.steps)} }

// add and subtract change the ledger Later.
func (v whatIf) add(cs charges)      { v.change(quota.Later, cs, true) }
func (v whatIf) subtract(cs charges) { v.change(quota.Later, cs, false) }

func (v whatIf) change(ledger quota.Ledger, cs charges, added bool) {
	for _, c := range cs {
		v.take(journalStep{account: c.account, amount: c.amountIn(ledger), ledger: ledger, added: added})
	}
}

// setOnNodes says whether w still has its room on the nodes in the ledger Later.
func (v whatIf) setOnNodes(w *entry, stays bool) { v.take(journalStep{onNodes: w, added: stays}) }

func (v whatIf) take(step journalStep) {
	v.journal.apply(&step, step.added)
	v.journal.steps = append(v.journal.steps, step)
}

// drop undoes the changes. The view may be used again.
func (v whatIf) drop() {
	steps := v.journal.steps
	// Booking nodes is slow, so each Workload goes straight back to how its first step found it. Amounts add up in any order.
	var restored sets.Set[*entry]
	for i := v.start; i < len(steps); i++ {
		step := &steps[i]
		if step.onNodes == nil {
			v.journal.apply(step, !step.added)
			continue
		}
		if restored == nil {
			restored = sets.New[*entry]()
		}
		if !restored.Has(step.onNodes) {
			restored.Insert(step.onNodes)
			v.journal.apply(step, !step.added)
		}
		step.onNodes = nil
	}
	v.journal.steps = steps[:v.start]
}

func (j *journal) apply(step *journalStep, add bool) {
	switch {
	case step.onNodes != nil:
		j.nodes.count(step.onNodes, add)
	case add:
		step.account.Charge(step.ledger, step.amount)
	default:
		step.account.Refund(step.ledger, step.amount)
	}
}

// projection is the ledger Later at some time to come. It has copies of accounts, each made when it is first needed, so
// it leaves the real ones alone.
type projection map[*quota.Account]*quota.Account

func (p projection) of(account *quota.Account) *quota.Account {
	copied := p[account]
	if copied == nil && account != nil {
		copied = new(*account)
		copied.Parent = p.of(account.Parent)
		p[account] = copied
	}
	return copied
}

func (p projection) add(cs charges) {
	for _, c := range cs {
		p.of(c.account).Charge(quota.Later, c.amountIn(quota.Later))
	}
}

func (p projection) subtract(cs charges) {
	for _, c := range cs {
		p.of(c.account).Refund(quota.Later, c.amountIn(quota.Later))
	}
}
