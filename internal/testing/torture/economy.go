package torture

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/custody/custody"
)

const (
	kindName     = "account"
	mailboxName  = "parcels"
	goldAsset    = "gold"
	startingGold = 1000
	itemsEach    = 4
)

// Players are claimed, guilds are only edited in transactions, and each player has a vault in the game's own table.
var (
	players = ids("p", 64)
	guilds  = ids("g", 6)
	records = slices.Concat(players, guilds)
)

func ids(prefix string, n int) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = prefix + strconv.Itoa(i)
	}
	return all
}

const vaultPrefix = "v"

func vaultOf(player string) string { return vaultPrefix + player }

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

// account is the value of a record, a vault or a letter. Gold and items each lie in two parts, so a torn write shows.
type account struct {
	Stamp        int64 // of the attempt that wrote it last, so no value ever recurs
	Purse, Stash int64
	Bag, Worn    []int64
}

// Assets puts accounts and letters under the guard.
func (a *account) Assets(t *custody.Tally) {
	t.Add(goldAsset, a.Purse+a.Stash)
	for _, item := range slices.Concat(a.Bag, a.Worn) {
		t.AddID("item/", item)
	}
}

func (a *account) setPart(name string, data []byte) error {
	return json.Unmarshal(fmt.Appendf(nil, "{%q:%s}", name, data), a)
}

// state identifies a value of an account. It is never zero.
type state uint64

func (a *account) state() state {
	data := make([]byte, 0, 256)
	for _, numbers := range [][]int64{{a.Stamp, a.Purse, a.Stash, int64(len(a.Bag))}, a.Bag, a.Worn} {
		for _, n := range numbers {
			data = binary.AppendVarint(data, n)
		}
	}
	return state(xxhash.Sum64(data) | 1)
}

// of tells apart equal values of two accounts.
func (s state) of(id string) state { return s ^ state(xxhash.Sum64String(id)) }

// rearrange moves gold and an item within the account.
func (a *account) rearrange(r *rand.Rand) {
	gold := a.Purse + a.Stash
	a.Stash = r.Int64N(gold/2 + 1)
	a.Purse = gold - a.Stash
	if r.IntN(3) == 0 {
		moveItem(&a.Bag, &a.Worn)
	} else {
		moveItem(&a.Worn, &a.Bag)
	}
}

// pay moves some gold to another account.
func (a *account) pay(r *rand.Rand, to *account) {
	gold := min(a.Purse, 1+r.Int64N(50))
	a.Purse, to.Purse = a.Purse-gold, to.Purse+gold
}

// give moves some gold, and an item if the bag has one, to another account.
func (a *account) give(r *rand.Rand, to *account) {
	a.pay(r, to)
	moveItem(&a.Bag, &to.Bag)
}

func moveItem(from, to *[]int64) {
	if len(*from) > 0 {
		*from, *to = (*from)[1:], append(*to, (*from)[0])
	}
}

// world is everything that holds gold or items, at one moment.
type world struct {
	accounts map[string]*account // records and vaults
	letters  []*account
	points   restorePoints // only at the end of a round
}

// balance checks that the gold with which so many records began is conserved, and that each of their items exists once.
func (w world) balance(founded int) error {
	all := slices.Clone(w.letters)
	for _, a := range w.accounts {
		all = append(all, a)
	}
	var gold int64
	copies := make([]int, founded*itemsEach)
	for _, a := range all {
		gold += a.Purse + a.Stash
		for _, item := range slices.Concat(a.Bag, a.Worn) {
			if item < 0 || item >= int64(len(copies)) {
				return violation("item %d was never made", item)
			}
			copies[item]++
		}
	}
	for item, n := range copies {
		if n != 1 {
			return violation("item %d exists %d times", item, n)
		}
	}
	if want := int64(founded) * startingGold; gold != want {
		return violation("there is %d gold, and there was %d", gold, want)
	}
	return nil
}
