package guard

import (
	"fmt"
	"math/big"
	"math/bits"
)

// sum is a signed 128-bit integer, which no number of 64-bit amounts that fits in memory can overflow.
type sum struct {
	high int64
	low  uint64
}

func sumOf(n int64) sum { return sum{n >> 63, uint64(n)} }

func (s sum) plus(o sum) sum {
	low, carry := bits.Add64(s.low, o.low, 0)
	return sum{s.high + o.high + int64(carry), low}
}

func (s sum) minus(o sum) sum {
	low, borrow := bits.Sub64(s.low, o.low, 0)
	return sum{s.high - o.high - int64(borrow), low}
}

func (s sum) zero() bool { return s == sum{} }

func (s sum) negative() bool { return s.high < 0 }

func (s sum) fits() bool { return s == sumOf(int64(s.low)) }

// String has a sign unless the sum is zero.
func (s sum) String() string {
	if s.zero() {
		return "0"
	}
	n := new(big.Int).Lsh(big.NewInt(s.high), 64)
	return fmt.Sprintf("%+d", n.Add(n, new(big.Int).SetUint64(s.low)))
}
