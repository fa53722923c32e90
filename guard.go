package custody

import (
	"context"
	"reflect"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/guard"
	"github.com/custody/custody/internal/txn"
)

// Holdings is a record or a letter that says what it holds. Every Tx must then balance: for each asset, its records and
// letters hold afterwards what they held before, plus what it passed to [Mint], less what it passed to [Burn]. It may not
// take an amount below zero, or further below. Otherwise it returns ErrUnbalanced, and nothing commits.
//
// Update, and Create, Put or Delete outside a Tx, are one player's own play, and are not checked.
type Holdings interface {
	// Assets adds everything that the value holds. It must not change the value, or keep the Tally.
	Assets(*Tally)
}

// Tally counts what a value holds.
type Tally struct{ counted *guard.Tally }

// Add counts n of an asset, such as 250 of "gold" or 1 of "item/7f3a". Several amounts of one asset add up, and cannot
// overflow. An asset's name is like a record's ID.
func (t *Tally) Add(asset string, n int64) {
	if t.counted != nil {
		t.counted.Add(asset, n)
	}
}

// AddID counts one of the asset whose name is prefix and then id in decimal, such as "item/4711". Unlike a name from
// strconv or fmt, it allocates nothing, which matters because every Tx counts each item twice.
func (t *Tally) AddID(prefix string, id int64) {
	if t.counted != nil {
		t.counted.AddID(prefix, id)
	}
}

// tallyOf returns what a record's value or a letter holds, or nil if it is not Holdings.
func tallyOf[V any](v *V) *guard.Tally {
	holdings, ok := any(v).(Holdings)
	if !ok { // V may be a pointer or an interface
		if kind := reflect.TypeFor[V]().Kind(); kind != reflect.Pointer && kind != reflect.Interface {
			return nil
		}
		if holdings, ok = held(reflect.ValueOf(*v)); !ok {
			return nil
		}
	}
	counted := guard.NewTally()
	t := Tally{counted}
	holdings.Assets(&t)
	t.counted = nil
	return counted
}

// held returns v as Holdings, also if only a pointer to it has the method.
func held(v reflect.Value) (Holdings, bool) {
	if !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, false
	}
	if v.Kind() != reflect.Pointer {
		copied := reflect.New(v.Type())
		copied.Elem().Set(v)
		v = copied
	}
	return reflect.TypeAssert[Holdings](v)
}

// Mint declares that the Tx brings n of an asset into the game, as loot, a reward or a purchase does. The reason, of up
// to 256 bytes, is logged with the commit, and sources are summed by it. It works only inside a Tx.
func Mint(ctx context.Context, asset string, n int64, reason string) error {
	return fault.During(txn.Declare(ctx, guard.Amount(asset, n), reason, false), "Mint", "", "")
}

// Burn declares that the Tx takes n of an asset out of the game, as a fee or a crafting cost does. It is otherwise like [Mint].
func Burn(ctx context.Context, asset string, n int64, reason string) error {
	return fault.During(txn.Declare(ctx, guard.Amount(asset, n), reason, true), "Burn", "", "")
}

// MintAll is [Mint] for everything that a value holds, such as a new character. No amount may be negative.
func MintAll(ctx context.Context, v Holdings, reason string) error {
	return fault.During(txn.Declare(ctx, tallyOf(&v), reason, false), "MintAll", "", "")
}

// BurnAll is [Burn] for everything that a value holds, such as a character that is deleted.
func BurnAll(ctx context.Context, v Holdings, reason string) error {
	return fault.During(txn.Declare(ctx, tallyOf(&v), reason, true), "BurnAll", "", "")
}
