package conformance

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/custody/custody"
)

// The bugs that a sale can have.
const (
	noBug = iota
	forgottenRemove
	wrongSlot
	negativePrice
	negativeFee
	overflow
	creditedTwice
	bugs
)

// sale is one item sold for a price, of which a fee is burned. The item goes directly, or in a letter that is taken at once.
type sale struct {
	bug, slot  int
	price, fee int64
	byLetter   bool
	shuffle    func(n int, swap func(i, j int))
}

func (s sale) run(ctx context.Context, m market, seller, buyer *goods, buyerID string) error {
	item, removed := seller.Items[s.slot], s.slot
	switch s.bug {
	case wrongSlot:
		removed = (s.slot + 1) % len(seller.Items)
	case negativePrice: // a smaller one would be a fair payment the other way
		s.price, s.fee = -seller.Gold-1-s.price, 0
	case negativeFee:
		s.fee = -1 - s.fee
	case overflow:
		s.price, s.fee = math.MaxInt64-s.fee, 0
	}
	if s.bug != forgottenRemove {
		seller.Items = slices.Delete(seller.Items, removed, removed+1)
	}
	parcel := &goods{Items: []string{item}}
	if s.byLetter || s.bug == creditedTwice {
		parcel = must(m.parcels.Take(ctx, buyerID, must(m.parcels.Send(ctx, buyerID, parcel))(m.w)))(m.w)
	}
	if buyer.Items = append(buyer.Items, parcel.Items...); s.bug == creditedTwice {
		buyer.Items = append(buyer.Items, parcel.Items...)
	}
	buyer.Gold -= s.price
	seller.Gold += s.price - s.fee
	s.shuffle(len(buyer.Items), func(i, j int) { buyer.Items[i], buyer.Items[j] = buyer.Items[j], buyer.Items[i] })
	_ = custody.Burn(ctx, "gold", s.fee, "fee") // a careless game ignores the error
	return nil
}

func plantedBugsAreRefusedAndCorrectTradesAreNot(w *world) {
	const traders, items, sales, purse = 6, 30, 400, 1 << 20
	random := rand.New(rand.NewPCG(17, 4))
	m := w.openMarket()
	editors := make([]func(context.Context) (*goods, error), traders)
	for i := range editors {
		var owned []string
		for n := range items {
			owned = append(owned, fmt.Sprint(i, "-", n))
		}
		m.stock(nth(i), purse, owned...)
		if editors[i] = func(ctx context.Context) (*goods, error) { return m.traders.Edit(ctx, nth(i)) }; i%2 == 0 {
			editors[i] = must(m.traders.Claim(w.ctx, nth(i)))(w).Edit
		}
	}
	var burned int64
	var seen [bugs]int
	for range sales {
		s := sale{price: 10 + random.Int64N(100), fee: random.Int64N(10), byLetter: random.IntN(3) == 0, shuffle: func(int, func(int, int)) {}}
		if random.IntN(2) == 0 {
			s.bug = random.IntN(bugs)
		}
		if random.IntN(4) == 0 {
			s.shuffle = random.Shuffle
		}
		pair := random.Perm(traders)
		err := m.Tx(w.ctx, func(ctx context.Context) error {
			seller, buyer := must(editors[pair[0]](ctx))(w), must(editors[pair[1]](ctx))(w)
			s.slot = random.IntN(len(seller.Items))
			return s.run(ctx, m, seller, buyer, nth(pair[1]))
		})
		if seen[s.bug]++; s.bug == noBug {
			w.NoError(err)
			burned += s.fee
		} else {
			w.ErrorIs(err, custody.ErrUnbalanced, "bug %d", s.bug)
		}
	}
	w.NotContains(seen, 0, "each bug was planted")
	gold, all := burned, map[string]int{}
	for i := range traders {
		g := m.goodsOf(nth(i))
		gold += g.Gold
		for _, item := range g.Items {
			all[item]++
			w.Equal(1, all[item], item)
		}
	}
	w.EqualValues(traders*purse, gold)
	w.Len(all, traders*items)
}
