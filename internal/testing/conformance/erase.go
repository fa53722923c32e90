package conformance

import (
	"context"
	"math"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

var eraseCases = []func(*world){
	eraseLeavesNoValueAnywhere,
	eraseReachesADeletedRecordAndMarksIt,
	eraseRemovesOnceKeysByKeyAndByPrefix,
}

// everything returns the data of every part and of every row of history.
func (w *world) everything(c *core.Core) (all string) {
	w.Helper()
	keys := map[record.Key]bool{}
	for _, r := range must(collect(c.Scan(w.ctx, engine.Range{Tombstones: true})))(w) {
		keys[r.Key] = true
	}
	notes := must(w.engine.OldestNotes(w.ctx, math.MaxInt64, 1000))(w)
	for key := range keys {
		notes = append(notes, engine.Note{Key: key}, engine.Note{Key: key, At: math.MaxInt64})
	}
	for _, n := range notes {
		for _, row := range must(w.engine.Past(w.ctx, []engine.Moment{{Key: n.Key, At: n.At}}))(w)[0] {
			all += string(row.Data)
		}
	}
	return all
}

func eraseLeavesNoValueAnywhere(w *world) {
	a, b, tool := w.open("a"), w.open("b"), w.tool()
	send := func(to, gift string) (id string) {
		a.tx(func(ctx context.Context) (err error) {
			id, err = a.gifts.Send(ctx, to, gift)
			return err
		})
		return id
	}
	a.orphan("alice", func() {}) // its letter says "old"
	must(a.players.Create(w.ctx, "alice", player{Name: "secret 1", Gold: 5}))(w)
	operator := admin.New(tool)
	must(operator.Edit(w.ctx, admin.Edit{
		Kind: "player", ID: "alice", Read: must(operator.Get(w.ctx, "player", "alice"))(w).Read,
		Parts: []record.Part{{Name: "Name", Data: []byte(`"secret 2"`)}}, By: admin.By{Actor: "sam"},
	}))(w)
	alice, neighbour := a.claim("alice"), a.join("alice2", 0)
	w.NoError(a.trade(alice, neighbour, 1))
	a.take("alice", send("alice", "secret 3"))
	send("alice", "secret 4")
	send("alice2", "kept")
	w.NoError(alice.Update(w.ctx, func(p *player) error { p.Items = []string{"secret 5"}; return nil }))
	for _, text := range []string{`"old"`, "secret 1", "secret 2", "secret 3", "secret 4"} {
		w.Contains(w.everything(tool), text)
	}

	names := must(custody.NewIndex(w.ctx, a.players, "name", custody.IndexOptions{Paths: []string{"$.Name"}}))(w)
	w.EqualValues(2, must(names.Count(w.ctx, custody.Query{}))(w))

	w.NoError(b.players.Erase(w.ctx, "alice"))
	w.EqualValues(1, must(names.Count(w.ctx, custody.Query{}))(w))
	await(w, alice.Done())
	w.NotRegexp(`secret|"old"`, w.everything(tool))
	w.Equal([]int{-1}, a.pastGold("alice"))
	w.Equal([]int{0, 0, 1}, a.pastGold("alice2"))
	w.Equal([]string{"kept"}, a.waiting("alice2"))
	entries := must(collect(operator.Audit(w.ctx, admin.AuditFilter{})))(w)
	w.Len(entries, 1)
	w.True(entries[0].Erased)

	w.NoError(a.players.Erase(w.ctx, "alice2"), "a server can erase a record that it holds itself")
	await(w, neighbour.Done())
	w.ErrorIs(a.players.Erase(w.ctx, "nobody"), custody.ErrNotFound)
	w.ErrorIs(a.Tx(w.ctx, func(ctx context.Context) error { return a.players.Erase(ctx, "alice") }), custody.ErrTxScope)
}

func eraseReachesADeletedRecordAndMarksIt(w *world) {
	a, tool := w.open("a"), w.tool()
	r := must(a.players.Create(w.ctx, "alice", player{Name: "secret"}))(w)
	created := a.points("alice")[0].At
	w.NoError(a.players.Delete(w.ctx, r))
	w.Equal("secret", must(a.players.At(w.ctx, "alice", created))(w).Value.Name)
	for range 2 {
		w.NoError(a.players.Erase(w.ctx, "alice"))
	}
	a.create("alice", 1)
	w.NotContains(w.everything(tool), "secret")
	w.ErrorIs(errOf(a.players.At(w.ctx, "alice", created)), custody.ErrNotFound)
	w.True(must(tool.History.PointAt(w.ctx, "player/alice", created.UnixMicro()))(w).Erased)
	w.Equal([]int{-1, 1}, a.pastGold("alice"))
}

func eraseRemovesOnceKeysByKeyAndByPrefix(w *world) {
	a, tool := w.open("a"), w.tool()
	use := func(key, result string) string {
		return must(custody.Once(w.ctx, a.Store, key, 1, func(context.Context) (string, error) { return result, nil }))(w)
	}
	for _, key := range []string{"alice/", "alice/1", "alice/2", "order"} {
		use(key, "secret")
	}
	use("order2", "kept")
	w.True(must(a.EraseOnce(w.ctx, "order"))(w))
	w.False(must(a.EraseOnce(w.ctx, "order"))(w))
	w.Equal(3, must(a.EraseOncePrefix(w.ctx, "alice/"))(w))
	w.ErrorIs(errOf(a.EraseOncePrefix(w.ctx, "")), custody.ErrInvalid)
	w.NotContains(w.everything(tool), "secret")
	w.Equal([]string{"again", "kept"}, []string{use("order", "again"), use("order2", "again")})
}
