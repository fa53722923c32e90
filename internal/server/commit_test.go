package server

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
	pb "github.com/custody/custody/proto/custody/v1"
)

func TestFreeRecords(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		exact := parts{"gold": "18446744073709551615", "odd": ` { "b":1.50, "a":"\u00e9" }`}
		created := a.must(writes(set(missing("ada"), exact))).Writes[0]
		first := b.get("ada")
		assert.Equal(t, exact, first.Parts)
		assert.Equal(t, created.Stamp, first.Stamp)
		assert.Equal(t, "exists", a.code(writes(set(missing("ada"), nil))))

		wrongStamp := asRead(first)
		wrongStamp.Stamp += "0"
		assert.Equal(t, "conflict", a.code(writes(set(wrongStamp, nil))))
		b.must(writes(&pb.Write{On: asRead(first), Schema: new(int32(2)), Set: parts{"new": "1"}, Remove: []string{"odd"}}))
		assert.Equal(t, "conflict", a.code(writes(set(asRead(first), nil))))
		second := a.get("ada")
		assert.Equal(t, parts{"gold": exact["gold"], "new": "1"}, second.Parts)
		assert.Equal(t, "schema", a.code(writes(set(asRead(second), nil))))

		a.must(writes(&pb.Write{On: asRead(second), Delete: true}))
		_, err := a.Get(t.Context(), &pb.GetRequest{Kind: "player", Id: "ada"})
		assert.Equal(t, "not_found", detailOf(t, err).Code)
		assert.EqualValues(t, 4, a.must(writes(set(missing("ada"), nil))).Writes[0].Version)
	})
}

func TestTransactionIsWholeAndItsNeighboursAreApart(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		a.create("ada", "bob", "shop")
		ada, bob, shop := a.claim(a.register("one"), "ada"), a.get("bob"), a.get("shop")
		a.must(writes(set(asRead(shop), parts{"gold": "11"})))
		trade := writes(set(held(ada, 0), parts{"gold": "0"}), set(asRead(bob), parts{"gold": "20"}))
		trade.RequestId, trade.Checks, trade.Sends = "trade", []*pb.Basis{asRead(shop)}, gift("bob", "1")
		reply, err := b.Commit(t.Context(), &pb.CommitRequest{Transactions: []*pb.Transaction{
			trade, {}, {RequestId: "fine", Writes: []*pb.Write{set(missing("cy"), nil)}},
		}})
		require.NoError(t, err)
		assert.Equal(t, "conflict", reply.Outcomes[0].Error.Code)
		assert.Equal(t, "shop", reply.Outcomes[0].Error.Id)
		assert.Equal(t, "invalid", reply.Outcomes[1].Error.Code)
		assert.Nil(t, reply.Outcomes[2].Error)
		assert.Equal(t, "10", a.get("ada").Parts["gold"])
		assert.Equal(t, "10", a.get("bob").Parts["gold"])
		assert.Empty(t, a.letters("bob"))

		shop = a.get("shop")
		trade.RequestId, trade.Checks = "", []*pb.Basis{asRead(shop), missing("nobody")}
		b.must(trade)
		assert.Equal(t, "0", a.get("ada").Parts["gold"])
		assert.Equal(t, "20", a.get("bob").Parts["gold"])
		assert.Equal(t, shop.Version, a.get("shop").Version, "a check writes nothing")
		assert.Equal(t, "held", a.code(&pb.Transaction{Checks: []*pb.Basis{asRead(a.get("ada"))}}))
		assert.Equal(t, "conflict", a.code(&pb.Transaction{Checks: []*pb.Basis{held(ada, 0)}}))
		a.must(&pb.Transaction{Checks: []*pb.Basis{held(ada, 1)}})

		stats := b.server.Stats()
		assert.Equal(t, [4]int64{2, 1, 1, 2}, [4]int64{stats.Commits, stats.Conflicts, stats.Failures, stats.Calls["Commit"].Count})
	})
}

func TestOnlyACurrentLeaseWrites(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		a.create("ada")
		ada := a.claim(a.register("one"), "ada")
		a.must(writes(set(held(ada, 0), parts{"gold": "1"})))
		b.must(writes(set(held(ada, 1), parts{"gold": "2", "extra": "2"})))
		assert.Equal(t, "conflict", a.code(writes(set(held(ada, 1), parts{"gold": "3"}))), "a remembers that version")
		assert.Equal(t, "lost", a.code(writes(set(held(ada, 9), parts{"gold": "3"}))))
		forged := lease.Lease{Key: "player/ada", Token: 7}.String()
		assert.Equal(t, "lost", a.code(writes(set(&pb.Basis{Lease: forged, Version: held(ada, 2).Version}, parts{"gold": "3"}))))
		assert.Equal(t, "held", a.code(writes(set(asRead(a.get("ada")), parts{"gold": "3"}))))

		a.must(writes(&pb.Write{On: held(ada, 2), Schema: new(int32(1)), Remove: []string{"extra"}}))
		assert.Equal(t, "schema", a.code(writes(set(held(ada, 3), parts{"gold": "3"}))))
		a.must(writes(&pb.Write{On: held(ada, 3), Schema: new(int32(1)), Set: parts{"extra": "4"}}))
		b.must(writes(&pb.Write{On: held(ada, 4), Release: true}))
		for _, in := range []*instance{a, b} {
			for _, n := range []int64{4, 5} {
				assert.Equal(t, "lost", in.code(writes(&pb.Write{On: held(ada, n), Schema: new(int32(1)), Set: parts{"gold": "3"}})))
			}
		}
		got := a.get("ada")
		assert.Equal(t, parts{"gold": "2", "extra": "4"}, got.Parts)
		assert.EqualValues(t, 1, got.Schema)
		assert.Empty(t, got.Holder)
	})
}

func TestLimitsHoldForTheWholeRecord(t *testing.T) {
	t.Parallel()
	a := start(t, newSQLite(t), Options{})
	half := `"` + strings.Repeat("x", record.MaxRecordSize/2) + `"`
	many := parts{"big": half}
	for i := range record.MaxParts - 1 {
		many[fmt.Sprint("p", i)] = "0"
	}
	a.must(writes(set(missing("ada"), many)))
	refused := func(on *pb.Basis) {
		assert.Contains(t, a.commit(writes(set(on, parts{"one more": "0"}))).GetError().GetMessage(), "257 parts")
		assert.Contains(t, a.commit(writes(set(on, parts{"p0": half}))).GetError().GetMessage(), "bytes of JSON")
	}
	refused(asRead(a.get("ada")))
	ada := a.claim(a.register("one"), "ada")
	refused(held(ada, 0))
	a.must(writes(&pb.Write{On: held(ada, 0), Schema: new(int32), Set: parts{"one more": "0"}, Remove: []string{"big"}}))
}

func TestMalformedTransactions(t *testing.T) {
	t.Parallel()
	a := start(t, newSQLite(t), Options{})
	a.create("ada")
	ada := asRead(a.get("ada"))
	for cause, tx := range map[string]*pb.Transaction{
		"schema number":       writes(&pb.Write{On: ada, Set: parts{"gold": "1"}}),
		`needs "on"`:          writes(&pb.Write{}),
		"gold":                writes(set(ada, parts{"gold": "1 2"})),
		"duplicate":           writes(set(ada, parts{"gold": `{"a":1,"a":2}`})),
		"part's name":         writes(set(ada, parts{"\x00": "1"})),
		"twice":               writes(&pb.Write{On: ada, Schema: new(int32), Set: parts{"a": "1"}, Remove: []string{"a"}}),
		"more than one":       {Writes: []*pb.Write{set(ada, nil)}, Checks: []*pb.Basis{ada}},
		"the stamp":           writes(set(&pb.Basis{Kind: "player", Id: "ada", Version: 1}, nil)),
		"start with $":        writes(set(&pb.Basis{Kind: "$token", Id: "mine"}, nil)),
		"is not a lease":      writes(set(&pb.Basis{Lease: lease.Lease{Key: "$token/admin", Token: 1}.String(), Version: 1}, nil)),
		"needs a lease":       writes(&pb.Write{On: ada, Release: true}),
		"a deletion":          writes(&pb.Write{On: missing("bob"), Delete: true}),
		"value":               {Sends: gift("ada", "")},
		"the mailbox":         {Takes: []*pb.Take{{Kind: "player", Id: "ada", Mailbox: "a/b", LetterId: "1"}}},
		"result":              {Once: &pb.Once{Key: "k", Request: "1"}, Sends: gift("ada", "1")},
		"from 1 to 999":       {Checks: make([]*pb.Basis, 1000)},
		"request_id is 257 b": {RequestId: strings.Repeat("x", 257), Checks: []*pb.Basis{ada}},
	} {
		refusal := a.commit(tx).GetError()
		assert.Equal(t, "invalid", refusal.GetCode(), cause)
		assert.Contains(t, refusal.GetMessage(), cause)
	}
	assert.Equal(t, ada.Version, a.get("ada").Version)
}

func TestRepeatsGetTheFirstOutcome(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		a.create("ada", "bob")
		ada := a.claim(a.register("one"), "ada")
		save := writes(set(held(ada, 0), parts{"gold": "1"}))
		mixed := writes(set(asRead(a.get("bob")), parts{"gold": "2"}))
		mixed.Sends = gift("ada", "1")
		refused := &pb.Transaction{Sends: gift("cy", "1")}
		send := &pb.Transaction{Sends: gift("bob", "1")}
		all := []*pb.Transaction{save, mixed, refused, send}
		var first []*pb.Outcome
		for i, tx := range all {
			tx.RequestId = fmt.Sprint("request-", i)
			copies := make([]*pb.Outcome, 8)
			var wg sync.WaitGroup
			for c := range copies {
				wg.Go(func() { copies[c] = []*instance{a, b}[c%2].commit(tx) })
			}
			wg.Wait()
			for _, outcome := range copies {
				assert.True(t, proto.Equal(copies[0], outcome), "%v and %v", copies[0], outcome)
			}
			assert.Equal(t, tx == refused, copies[0].Error != nil)
			first = append(first, copies[0])
		}

		// Now the second would be refused, and the third would succeed. A save is not repeated after its session's next write.
		all, first = all[1:], first[1:]
		a.must(writes(&pb.Write{On: held(ada, 1), Release: true}))
		a.create("cy")
		a.stop()
		for i, tx := range all {
			assert.True(t, proto.Equal(first[i], b.commit(tx)), "%v", tx)
		}
		assert.Len(t, b.letters("ada"), 1)
		assert.Len(t, b.letters("bob"), 1)
		assert.Empty(t, b.letters("cy"))

		for _, used := range all {
			assert.Equal(t, "key_reused", b.code(&pb.Transaction{RequestId: used.RequestId, Sends: gift("cy", "2")}))
		}
		removed, err := b.core.Prune(t.Context(), record.RequestKind, 0)
		require.NoError(t, err)
		assert.GreaterOrEqual(t, removed, len(all))
		assert.Equal(t, "lost", b.code(save), "without its receipt, a write is still fenced")
	})
}

func TestMail(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		a.create("ada")
		holder := a.register("one")
		ada := a.claim(holder, "ada")
		var ids []string
		for i := range 3 {
			ids = append(ids, b.must(&pb.Transaction{Sends: gift("ada", fmt.Sprint(i))}).LetterIds...)
		}
		assert.True(t, a.attention(holder).Mail)
		list := &pb.ListMailRequest{Kind: "player", Id: "ada", Mailbox: "gifts", Limit: 2}
		page, err := a.ListMail(t.Context(), list)
		require.NoError(t, err)
		assert.Equal(t, ids[1], page.Next)
		assert.WithinDuration(t, time.Now(), time.UnixMicro(page.Letters[0].SentUs), time.Hour)
		list.After = page.Next
		page, err = a.ListMail(t.Context(), list)
		require.NoError(t, err)
		require.Len(t, page.Letters, 1)
		assert.Equal(t, "2", page.Letters[0].Value)
		assert.Empty(t, page.Next)

		var takes []*pb.Take
		for _, id := range ids {
			takes = append(takes, &pb.Take{Kind: "player", Id: "ada", Mailbox: "gifts", LetterId: id})
		}
		a.must(&pb.Transaction{Takes: takes[:1]})
		assert.Equal(t, "not_found", b.code(&pb.Transaction{Takes: takes[:2]}))
		deletion := []*pb.Write{{On: held(ada, 0), Delete: true}}
		assert.Equal(t, "has_mail", a.code(&pb.Transaction{Writes: deletion, Takes: takes[1:2]}))
		a.must(&pb.Transaction{Writes: deletion, Takes: takes[1:]})
		assert.Empty(t, a.letters("ada"))
	})
}

func TestOnceIsSharedWithGo(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		a.create("ada")
		basis := asRead(a.get("ada"))
		buy := func(request, result string) *pb.Transaction {
			return &pb.Transaction{Writes: []*pb.Write{set(basis, parts{"gold": "5"})}, Once: &pb.Once{Key: "order", Request: request, Result: result}}
		}
		lookup := &pb.GetOnceRequest{Key: "order", Request: `{"sku":7}`}
		found, err := a.GetOnce(t.Context(), lookup)
		require.NoError(t, err)
		assert.Empty(t, found.Result)
		assert.Empty(t, a.must(buy(`{ "sku": 7 }`, `"first"`)).ReplayedResult)
		assert.Equal(t, `"first"`, b.must(buy(`{"sku":7}`, `"second"`)).ReplayedResult)
		assert.Equal(t, "key_reused", b.code(buy(`{"sku":8}`, `"third"`)))
		found, err = b.GetOnce(t.Context(), lookup)
		require.NoError(t, err)
		assert.Equal(t, `"first"`, found.Result)

		store, _ := a.goServer()
		result, err := custody.Once(t.Context(), store, "order", map[string]int{"sku": 7}, func(context.Context) (string, error) { return "go", nil })
		require.NoError(t, err)
		assert.Equal(t, "first", result)
	})
}

func TestList(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		a.create("a1", "a2", "a3", "b1")
		a.claim(a.register("one"), "a2")
		var got []string
		for r := (&pb.ListRequest{Kind: "player", Prefix: "a", Limit: 2}); ; {
			page, err := b.List(t.Context(), r)
			require.NoError(t, err)
			for _, record := range page.Records {
				got = append(got, record.Id+" "+record.Holder+" "+record.Parts["gold"])
			}
			if r.After = page.Next; r.After == "" {
				break
			}
		}
		assert.Equal(t, []string{"a1  10", "a2 one 10", "a3  10"}, got)
		for _, bad := range []*pb.ListRequest{{Kind: "$token"}, {}, {Kind: "player", Limit: 1001}, {Kind: "player", Limit: -1}} {
			_, err := a.List(t.Context(), bad)
			assert.Equal(t, "invalid", detailOf(t, err).Code)
		}
	})
}

func TestOnlyASaveMayOmitItsID(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		a.create("ada", "bob")
		ada := a.claim(a.register("one"), "ada")
		save := set(held(ada, 0), parts{"gold": "1"})
		reply, err := a.Commit(t.Context(), &pb.CommitRequest{Transactions: []*pb.Transaction{
			writes(save), writes(save), writes(save),
			writes(&pb.Write{On: held(ada, 0), Release: true}),
			writes(set(asRead(a.get("bob")), nil)),
			{Writes: []*pb.Write{save}, Sends: gift("bob", "1")},
		}})
		require.NoError(t, err)
		var codes []string
		for _, outcome := range reply.Outcomes {
			codes = append(codes, outcome.GetError().GetCode())
		}
		assert.ElementsMatch(t, []string{"", "", ""}, codes[:3])
		assert.Equal(t, []string{"invalid", "invalid", "invalid"}, codes[3:])
		assert.Equal(t, held(ada, 1).Version, b.get("ada").Version)
	})
}
