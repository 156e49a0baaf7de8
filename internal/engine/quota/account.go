package quota

// Ledger is one of the ways to count usage. They differ only while something is being evicted or waited for.
type Ledger int

const (
	// Reserved counts the Workloads that have quota.
	Reserved Ledger = iota
	// Now adds to Reserved what the waiting heads of StrictFIFO queues keep borrowers from using.
	Now
	// Later is the usage once the evicted Workloads have stopped and their preemptors have started.
	Later
	ledgers
)

// Account is the quota and usage of one resource in one flavor at one node of a tree.
type Account struct {
	// Nominal is the node's own quota. The limits are Unlimited if none is set.
	Nominal, BorrowingLimit, LendingLimit Amount
	// Parent is the same resource's account at the node's cohort, and nil at a root.
	Parent *Account
	// Height is the distance from the node to its deepest descendant.
	Height int

	// lent is what the children lend to this node.
	lent Amount
	used [ledgers]Sum
}

// NewAccount returns an account with no quota and no limits.
func NewAccount(parent *Account, height int) *Account {
	return &Account{Parent: parent, Height: height, BorrowingLimit: Unlimited, LendingLimit: Unlimited}
}

// Lend offers the account's quota to its parent. Call it once, after calling it on the children and before any charge.
func (a *Account) Lend() {
	if a.Parent != nil {
		a.Parent.lent = a.Parent.lent.Plus(a.lendable())
	}
}

// SetNominal changes the quota of an account that may have been lent and charged already.
func (a *Account) SetNominal(nominal Amount) { a.change(func() { a.Nominal = nominal }) }

// change applies an edit, and corrects what the account lends to its parent and what it uses of that.
func (a *Account) change(edit func()) {
	before := *a
	edit()
	if a.Parent == nil {
		return
	}
	a.Parent.change(func() {
		a.Parent.lent = a.Parent.lent.Minus(before.lendable()).Plus(a.lendable())
		for l := range ledgers {
			a.Parent.used[l].Remove(before.Used(l).Minus(before.kept()))
			a.Parent.used[l].Add(a.Used(l).Minus(a.kept()))
		}
	})
}

// Quota returns the node's own quota plus what its children lend to it.
func (a *Account) Quota() Amount { return a.Nominal.Plus(a.lent) }

func (a *Account) lendable() Amount { return min(a.Quota(), a.LendingLimit) }

// kept is the quota that nobody outside the node can use.
func (a *Account) kept() Amount { return a.Quota().Minus(a.LendingLimit) }

// Used returns a queue's usage, or the part of its children's usage that a cohort has to cover.
func (a *Account) Used(l Ledger) Amount { return a.used[l].Amount() }

// Borrowed returns the usage beyond the quota.
func (a *Account) Borrowed(l Ledger) Amount { return a.Used(l).Minus(a.Quota()) }

// Charge adds usage.
func (a *Account) Charge(l Ledger, amount Amount) { a.replace(l, 0, amount) }

// Refund takes back a charge.
func (a *Account) Refund(l Ledger, amount Amount) { a.replace(l, amount, 0) }

func (a *Account) replace(l Ledger, old, cur Amount) {
	for ; a != nil && old != cur; a = a.Parent {
		kept := a.kept()
		before := a.Used(l).Minus(kept)
		a.used[l].Remove(old)
		a.used[l].Add(cur)
		old, cur = before, a.Used(l).Minus(kept)
	}
}

// Free returns how much more the node can use, borrowing included.
func (a *Account) Free(l Ledger) Amount {
	used := a.Used(l)
	if a.Parent == nil {
		return a.Quota().Minus(used)
	}
	return min(a.kept().Minus(used).Plus(a.Parent.Free(l)), a.Quota().Plus(a.BorrowingLimit).Minus(used))
}

// Fits reports whether the node can use that much more.
func (a *Account) Fits(l Ledger, amount Amount) bool {
	return amount < Unlimited && amount <= a.Free(l)
}

// Ceiling returns how much the node could use if the whole tree were idle.
func (a *Account) Ceiling() Amount {
	if a.Parent == nil {
		return a.Quota()
	}
	return min(a.kept().Plus(a.Parent.Ceiling()), a.Quota().Plus(a.BorrowingLimit))
}

// Level returns how far up the tree a further amount would have to be borrowed: the height of the lowest node whose quota covers it, or
// else of the root. It is 0 within a queue's own quota.
func (a *Account) Level(l Ledger, amount Amount) int {
	for amount > 0 && a.Parent != nil && a.Used(l).Plus(amount) > a.Quota() {
		amount = amount.Minus(a.kept().Minus(a.Used(l)))
		a = a.Parent
	}
	return a.Height
}
