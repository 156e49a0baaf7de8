package quota

import (
	"math/big"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	_ "github.com/sluice/sluice/test/fixedseed"
)

func TestAmountOf(t *testing.T) {
	for _, c := range []struct {
		name corev1.ResourceName
		text string
		want Amount
	}{
		{"cpu", "1.5", 1500},
		{"cpu", "1n", 1},
		{"cpu", "-1", 0},
		{"cpu", "1E", Unlimited},
		{"cpu", "9223372036854775806m", Unlimited - 1},
		{"memory", "1E", 1e18},
		{"memory", "1e99", Unlimited},
		{"gpu", "500m", 1},
	} {
		if got := AmountOf(c.name, resource.MustParse(c.text)); got != c.want {
			t.Errorf("%s of %s is %d, want %d", c.text, c.name, got, c.want)
		}
	}
}

func anyAmount(t *rapid.T) Amount { return Amount(rapid.Int64Min(0).Draw(t, "amount")) }

func TestArithmeticSaturates(t *testing.T) {
	saturated := func(n *big.Int) Amount {
		if !n.IsInt64() {
			return Unlimited
		}
		return Amount(n.Int64())
	}
	rapid.Check(t, func(t *rapid.T) {
		a, b, n := anyAmount(t), anyAmount(t), rapid.Int32Min(0).Draw(t, "n")
		if got, want := a.Plus(b), saturated(new(big.Int).Add(big.NewInt(int64(a)), big.NewInt(int64(b)))); got != want {
			t.Errorf("%d + %d = %d, want %d", a, b, got, want)
		}
		if got, want := a.Times(n), saturated(new(big.Int).Mul(big.NewInt(int64(a)), big.NewInt(int64(n)))); got != want {
			t.Errorf("%d × %d = %d, want %d", a, n, got, want)
		}
	})
}

func TestRefundsAreExactBeyondUnlimited(t *testing.T) {
	cohort := NewAccount(nil, 1)
	queue := NewAccount(cohort, 0)
	queue.Nominal, queue.LendingLimit = 10, 4
	queue.Lend()
	for _, amount := range []Amount{7, Unlimited, Unlimited, Unlimited} {
		queue.Charge(Now, amount)
	}
	if free := queue.Free(Now); free != 0 {
		t.Errorf("an overdrawn queue has %d free", free)
	}
	for range 3 {
		queue.Refund(Now, Unlimited)
	}
	if got := [2]Amount{queue.Used(Now), cohort.Used(Now)}; got != [2]Amount{7, 1} {
		t.Errorf("the queue and the cohort use %v, want [7 1]", got)
	}
}

func TestSharesCompareAsExactRatios(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var shares [2]Share
		var ratios [2]*big.Rat
		for i := range shares {
			s := Share{anyAmount(t), max(anyAmount(t), 1), Weight(max(anyAmount(t), 1))}
			divisor := new(big.Int).Mul(big.NewInt(int64(s.Lendable)), big.NewInt(int64(s.Weight)))
			shares[i], ratios[i] = s, new(big.Rat).SetFrac(big.NewInt(int64(s.Borrowed)), divisor)
		}
		if got, want := shares[0].Compare(shares[1]), ratios[0].Cmp(ratios[1]); got != want {
			t.Errorf("%v against %v is %d, want %d", shares[0], shares[1], got, want)
		}
	})
}

func TestWeightZeroIsAboveAnyShare(t *testing.T) {
	ascending := []Share{{0, 1, 0}, {1, Unlimited, unitWeight}, {Unlimited, 1, 1}, {1, 8, 0}, {2, 8, 0}}
	for i := 1; i < len(ascending); i++ {
		if low, high := ascending[i-1], ascending[i]; low.Compare(high) != -1 || high.Compare(low) != 1 {
			t.Errorf("%v is not below %v", low, high)
		}
	}
}
