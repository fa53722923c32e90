package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// A shape is a kind of record, and the change that the benchmark makes to it.
type shape[T any] struct {
	build func(i int) T // the same value for the same i
	part  string        // the top-level field that add changes
	add   func(v *T, n int64)
}

var (
	// usual is 15 KB: 165 small structs in a dozen parts. The part that changes is 1 KB.
	usual = shape[character]{func(i int) character { return newCharacter(i, 40) }, "Bag", addToBag}
	// hoarder is 500 KB.
	hoarder = shape[character]{func(i int) character { return newCharacter(i, 4500) }, "Bag", addToBag}
	// earner changes one small field of the usual character.
	earner = shape[character]{usual.build, "Gold", func(c *character, n int64) { c.Gold += n }}
	// tiny is 300 B.
	tiny = shape[account]{newAccount, "Wallet", func(a *account, n int64) { a.Wallet.Gold += n }}
	// loose is 15 KB of maps and strings. The part that changes is 1 KB.
	loose = shape[profile]{newProfile, "Counters", func(p *profile, n int64) { p.Counters["gold"] += n }}
	// shared is a guild of 5 KB. The part that changes is 1 KB.
	shared = shape[guild]{newGuild, "Vault", func(g *guild, n int64) { g.Vault[0].Count += n }}
)

type character struct {
	Name         string
	Gold         int64
	Position     position
	Bag          []item
	Equipment    []item
	Bank         []item
	Materials    []item
	Quests       []progress
	Skills       []progress
	Achievements []progress
	Reputation   []progress
	Friends      []friend
}

type position struct {
	Zone    string
	X, Y, Z float64
}

type item struct {
	ID, Count        int64
	Template         string
	Slot, Durability int32
	Bound            bool
}

type progress struct {
	Key         string
	Stage       int32
	Points      int64
	UpdatedAtMs int64
	Done        bool
}

type friend struct {
	ID         int64
	Name, Note string
}

type account struct {
	Name     string
	Position position
	Wallet   wallet
	Weapon   item
}

type wallet struct{ Gold, Gems, Tokens int64 }

type profile struct {
	Biography string
	Counters  map[string]int64
	Settings  map[string]string
	Flags     map[string]bool
	Outfits   map[string]map[string]string
	Journal   []string
}

type guild struct {
	Name    string
	Members []friend
	Vault   []item
}

func addToBag(c *character, n int64) { c.Bag[0].Count += n }

// dice make values that compress about as badly as real ones.
type dice struct{ *rand.Rand }

func newDice(seed int) dice { return dice{rand.New(rand.NewPCG(uint64(seed), 0))} }

var vocabulary = strings.Fields("iron oak ember frost raven wolf ancient cursed royal swift blade shield ring cloak potion scroll")

func (d dice) words(n int, separator string) string {
	return strings.Join(several(n, func() string { return vocabulary[d.IntN(len(vocabulary))] }), separator)
}

func (d dice) position() position {
	return position{d.words(2, "_"), d.Float64() * 4096, d.Float64() * 4096, d.Float64() * 256}
}

func (d dice) item() item {
	return item{d.Int64N(1e15), 1 + d.Int64N(99), d.words(3, "_"), d.Int32N(200), d.Int32N(1000), d.IntN(2) == 0}
}

func (d dice) progress() progress {
	return progress{d.words(2, "_"), d.Int32N(20), d.Int64N(1e5), 17e11 + d.Int64N(1e11), d.IntN(2) == 0}
}

func (d dice) friend() friend { return friend{d.Int64N(1e12), d.words(2, ""), d.words(4, " ")} }

func several[E any](n int, next func() E) []E {
	list := make([]E, n)
	for i := range list {
		list[i] = next()
	}
	return list
}

func keyed[V any](d dice, n int, next func() V) map[string]V {
	m := make(map[string]V, n)
	for i := range n {
		m[fmt.Sprint(d.words(2, "."), i)] = next()
	}
	return m
}

func newCharacter(i, bank int) character {
	d := newDice(i)
	return character{
		Name: d.words(2, ""), Gold: d.Int64N(1e6), Position: d.position(),
		Bag: several(10, d.item), Equipment: several(12, d.item), Bank: several(bank, d.item), Materials: several(12, d.item),
		Quests: several(25, d.progress), Skills: several(20, d.progress), Achievements: several(20, d.progress),
		Reputation: several(10, d.progress), Friends: several(15, d.friend),
	}
}

func newAccount(i int) account {
	d := newDice(i)
	return account{d.words(2, ""), d.position(), wallet{d.Int64N(1e6), d.Int64N(1e3), d.Int64N(1e3)}, d.item()}
}

func newProfile(i int) profile {
	d := newDice(i)
	phrase := func() string { return d.words(3, " ") }
	return profile{
		Biography: d.words(200, " "),
		Counters:  keyed(d, 45, func() int64 { return d.Int64N(1e5) }),
		Settings:  keyed(d, 100, phrase),
		Flags:     keyed(d, 100, func() bool { return d.IntN(2) == 0 }),
		Outfits:   keyed(d, 10, func() map[string]string { return keyed(d, 10, phrase) }),
		Journal:   several(25, func() string { return d.words(20, " ") }),
	}
}

func newGuild(i int) guild {
	d := newDice(i)
	return guild{d.words(2, " "), several(50, d.friend), several(10, d.item)}
}
