package quota

import (
	"cmp"
	"math"
	"math/big"
	"math/bits"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Weight is a fair sharing weight in billionths, which is the precision of a Quantity.
type Weight int64

const unitWeight Weight = 1e9

// WeightOf converts q to a Weight. The default, for nil, is 1.
func WeightOf(q *resource.Quantity) Weight {
	if q == nil {
		return unitWeight
	}
	return Weight(scaled(*q, resource.Nano))
}

// Share is Borrowed / Lendable / Weight, kept as a ratio so that equal shares compare as equal.
// With weight 0 any borrowing is an infinite share.
type Share struct {
	Borrowed, Lendable Amount
	Weight             Weight
}

// Infinite reports whether s is larger than any share with a weight.
func (s Share) Infinite() bool { return s.Borrowed > 0 && s.Weight == 0 }

// Compare orders shares. Two infinite ones compare as if they had the same weight.
func (s Share) Compare(t Share) int {
	switch {
	case s.Borrowed == 0 || t.Borrowed == 0:
		return cmp.Compare(s.Borrowed, t.Borrowed)
	case s.Infinite() && !t.Infinite():
		return 1
	case t.Infinite() && !s.Infinite():
		return -1
	}
	left, right := product(s.Borrowed, t.Lendable, t.Weight), product(t.Borrowed, s.Lendable, s.Weight)
	return slices.Compare(left[:], right[:])
}

// product returns borrowed × lendable × weight, most significant word first. A zero divisor counts as 1.
func product(borrowed, lendable Amount, weight Weight) [3]uint64 {
	high, low := bits.Mul64(uint64(borrowed), uint64(max(lendable, 1)))
	top, upper := bits.Mul64(high, uint64(max(weight, 1)))
	lower, bottom := bits.Mul64(low, uint64(max(weight, 1)))
	middle, carry := bits.Add64(upper, lower, 0)
	return [3]uint64{top + carry, middle, bottom}
}

// PerMille returns 1000 × s, rounded up, as status shows it.
func (s Share) PerMille() int64 {
	if s.Infinite() {
		return math.MaxInt64
	}
	dividend := new(big.Int).Mul(big.NewInt(int64(s.Borrowed)), big.NewInt(1000*int64(unitWeight)))
	divisor := new(big.Int).Mul(big.NewInt(int64(max(s.Lendable, 1))), big.NewInt(int64(max(s.Weight, 1))))
	dividend.Add(dividend, divisor).Sub(dividend, big.NewInt(1)).Div(dividend, divisor)
	if !dividend.IsInt64() {
		return math.MaxInt64
	}
	return dividend.Int64()
}

// Thousandths returns 1000 × s without rounding it, as the metrics show it.
func (s Share) Thousandths() float64 {
	if s.Infinite() {
		return math.Inf(1)
	}
	return 1000 * float64(s.Borrowed) / float64(max(s.Lendable, 1)) / (float64(max(s.Weight, 1)) / float64(unitWeight))
}
