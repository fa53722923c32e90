package guard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/record"
)

const (
	// MaxReason is the most bytes in the reason for a mint or a burn.
	MaxReason = 256
	// MaxDeclared is the most mints and burns in a transaction.
	MaxDeclared = 100_000
	// The most that an error lists.
	namedAssets, namedMembers = 5, 10
)

// Member is what a record or a letter held before a transaction, and holds after it.
type Member struct {
	Key           record.Key
	Before, After *Tally
}

// Declaration is a mint, or if its amount is negative a burn.
type Declaration = history.Supply

// Declared validates a mint, or a burn.
func Declared(asset string, n int64, reason string, burn bool) (Declaration, error) {
	err := cmp.Or(record.CheckID("the asset", asset), record.CheckText("the reason", reason, MaxReason))
	if n < 0 {
		err = fault.New(fault.Invalid, "the amount of %.256q is %d; it must not be negative", asset, n)
	}
	if burn {
		n = -n
	}
	return Declaration{Asset: asset, Amount: n, Reason: reason}, err
}

// AppendDeclared appends a mint, or a burn, of everything in a tally.
func AppendDeclared(declared []Declaration, assets *Tally, reason string, burn bool) ([]Declaration, error) {
	for asset, n := range assets.All() {
		d, err := Declared(asset, n, reason, burn)
		if err != nil {
			return nil, err
		}
		if n > 0 {
			declared = append(declared, d)
		}
	}
	if len(declared) > MaxDeclared {
		return nil, fault.New(fault.Invalid, "a Tx may mint and burn at most %d times", MaxDeclared)
	}
	return declared, nil
}

// change is how much of an asset a member gains. Its member is nil for a mint or a burn.
type change struct {
	asset  string
	member *Member
	amount sum
}

// Balance returns what moved, and what was minted and burned. It returns fault.Unbalanced if an asset
// does not add up, or if a member is left with less than nothing and less than it had. It may reorder members.
func Balance(members []Member, declared []Declaration) (history.Assets, error) {
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.Key, b.Key) })
	var changes []change
	var problems []string
	for i := range members {
		own := members[i].changes()
		changes, problems = append(changes, own...), append(problems, members[i].overdrafts(own)...)
	}
	for _, d := range declared {
		changes = append(changes, change{asset: d.Asset, amount: sumOf(d.Amount)})
	}
	slices.SortStableFunc(changes, byAsset)
	var unbalanced []string
	for rest := changes; len(rest) > 0; {
		var excess sum
		n := 0
		for ; n < len(rest) && rest[n].asset == rest[0].asset; n++ {
			if rest[n].member == nil {
				excess = excess.minus(rest[n].amount)
			} else {
				excess = excess.plus(rest[n].amount)
			}
		}
		if !excess.zero() && len(unbalanced) < namedAssets {
			unbalanced = append(unbalanced, describe(rest[:n], excess, members))
		} else if !excess.zero() {
			unbalanced = append(unbalanced, "")
		}
		rest = rest[n:]
	}
	if problems = append(unbalanced, problems...); len(problems) > namedAssets {
		problems = append(problems[:namedAssets], fmt.Sprintf("and %d more", len(problems)-namedAssets))
	}
	if len(problems) > 0 {
		return history.Assets{}, fault.New(fault.Unbalanced, "%s", strings.Join(problems, "; "))
	}
	return assetsOf(changes, declared)
}

func byAsset(a, b change) int { return cmp.Compare(a.asset, b.asset) }

// changes returns one change for each asset of which the member holds another amount, by asset.
func (m *Member) changes() []change {
	var all []change
	compare(m.Before, m.After, func(in *Tally, e entry) {
		asset, n := in.read(e)
		amount := sumOf(n)
		if in == m.Before {
			amount = sum{}.minus(amount)
		}
		all = append(all, change{asset, m, amount})
	})
	slices.SortFunc(all, byAsset)
	merged := all[:0]
	for _, c := range all {
		if last := len(merged) - 1; last >= 0 && merged[last].asset == c.asset {
			merged[last].amount = merged[last].amount.plus(c.amount)
		} else {
			merged = append(merged, c)
		}
	}
	return slices.DeleteFunc(merged, func(c change) bool { return c.amount.zero() })
}

// overdrafts describes each of the member's changes that leaves it below zero, and lower than it was.
func (m *Member) overdrafts(changes []change) (found []string) {
	if m.After == nil || !m.After.negative {
		return nil
	}
	left := map[string]sum{}
	for asset, n := range m.After.All() {
		left[asset] = left[asset].plus(sumOf(n))
	}
	for _, c := range changes {
		if c.amount.negative() && left[c.asset].negative() {
			found = append(found, fmt.Sprintf("%s: below zero (%s %v, which leaves %v)", printable(c.asset), name(m.Key), c.amount, left[c.asset]))
		}
	}
	return found
}

// describe gives one asset's excess and every member's change in it. Those without one come last if space is short.
func describe(changes []change, excess sum, members []Member) string {
	amounts := map[*Member]sum{}
	var declared sum
	for _, c := range changes {
		if c.member == nil {
			declared = declared.plus(c.amount)
		} else {
			amounts[c.member] = c.amount
		}
	}
	var listed []string
	for i := range members {
		amount, changed := amounts[&members[i]]
		if (changed || len(members) <= namedMembers) && len(listed) < namedMembers {
			listed = append(listed, fmt.Sprintf("%s %v", name(members[i].Key), amount))
		}
	}
	if others := len(members) - len(listed); others > 0 {
		listed = append(listed, fmt.Sprintf("%d others", others))
	}
	if declared.negative() {
		listed = append(listed, "burned "+declared.String()[1:])
	} else if !declared.zero() {
		listed = append(listed, "minted "+declared.String()[1:])
	}
	return fmt.Sprintf("%s: %v (%s)", printable(changes[0].asset), excess, strings.Join(listed, ", "))
}

func name(key record.Key) string {
	if to, mailbox, _, ok := key.Letter(); ok {
		return "a letter in " + printable(mailbox) + " of " + name(to)
	}
	kind, id := key.Split()
	return printable(kind) + " " + printable(id)
}

// printable quotes text that could pass for a part of the message, or break a line of a log.
func printable(s string) string {
	if quoted := fmt.Sprintf("%.256q", s); s == "" || quoted != `"`+s+`"` || strings.ContainsAny(s, " ,;()") {
		return quoted
	}
	return s
}

func assetsOf(changes []change, declared []Declaration) (history.Assets, error) {
	assets := history.Assets{Moved: make([]history.Move, 0, len(changes))}
	for _, c := range changes {
		if c.member == nil {
			continue
		}
		err := record.CheckID("the name of an asset", c.asset)
		if err == nil && !c.amount.fits() {
			err = fault.New(fault.Unbalanced, "%s: a change of %v does not fit in 64 bits", printable(c.asset), c.amount)
		}
		if err != nil {
			return history.Assets{}, record.About(err, c.member.Key)
		}
		assets.Moved = append(assets.Moved, history.Move{Asset: c.asset, Key: c.member.Key, Amount: int64(c.amount.low)})
	}
	for _, d := range declared {
		if d.Amount > 0 {
			assets.Minted = append(assets.Minted, d)
		} else {
			d.Amount = -d.Amount
			assets.Burned = append(assets.Burned, d)
		}
	}
	return assets, nil
}
