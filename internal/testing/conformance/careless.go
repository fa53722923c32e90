package conformance

import (
	"cmp"
	"context"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"go/build"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/record"
)

// A game's code may panic, end its goroutine or hang wherever Custody calls it. None of that may lock a player in.
var carelessCases = slices.Concat(carelessSQLCases, carelessObserverCases, []func(*world){
	panicInAnyCallbackReachesTheCaller,
	goexitInAnyCallbackFreesThePlayer,
	hangInAnyCallbackStopsNoAutosaveOrHandoff,
	hangInAnyCallbackStopsNoClose,
	migrateSurvivesAnyCallback,
	panicWhileASavepointIsUndoneFailsTheTx,
	hungTxGivesUpAFreeRecordAndMayStillCommit,
})

func panics() { panic(errGame) }

// hang returns a function that blocks until wake is called, or the case ends.
func (w *world) hang() (hangs, wake func()) {
	woken := make(chan struct{})
	wake = sync.OnceFunc(func() { close(woken) })
	return func() {
		select {
		case <-woken:
		case <-w.Context().Done():
		}
	}, wake
}

// stallsSoon makes a server take its sessions back from a hung Tx after three seconds.
func stallsSoon(o *custody.Options) { o.Lease, o.MaxWait = 2*time.Second, time.Second }

// slips holds what each callback is to do wrong. A marshaler can reach nothing but its value and a global.
var slips sync.Map

type callback struct {
	name string
	mood mood
}

// mood is a field with marshalers. It names the hero that it belongs to.
type mood struct {
	hero  string
	cause *int //nolint:unused // so that copying it takes its marshalers too
}

func (m mood) slip(name string) {
	if slip, armed := slips.Load(callback{name, m}); armed {
		slip.(func())()
	}
}

func (m mood) MarshalText() ([]byte, error) { m.slip("marshal"); return []byte(m.hero), nil }

func (m *mood) UnmarshalText(text []byte) error {
	m.hero = string(text)
	m.slip("unmarshal")
	return nil
}

func (m mood) Value() (driver.Value, error) { m.slip("value"); return m.hero, nil }

func (m *mood) Scan(src any) error {
	m.hero, _ = src.(string)
	m.slip("scan")
	return nil
}

type hero struct {
	Gold  int
	Moods []mood
}

// heroesOf returns the kind "hero" with this many migrations.
func heroesOf(s *server, migrations int) *custody.Kind[hero] {
	return newKind(s, "hero", custody.KindOptions[hero]{
		Validate: func(h *hero) error { h.Moods[0].slip("validate"); return nil },
		Migrations: slices.Repeat([]func(map[string]json.RawMessage) error{func(parts map[string]json.RawMessage) error {
			var names []string
			err := json.Unmarshal(parts["Moods"], &names)
			mood{hero: names[0]}.slip("migrate")
			return err
		}}, migrations),
	})
}

func newHero(heroes *custody.Kind[hero], w *world, name string) mood {
	m := mood{hero: fmt.Sprint(name, " ", record.Random())}
	must(heroes.Create(w.ctx, m.hero, hero{Moods: []mood{m}}))(w)
	return m
}

// scene is one hero, online, and one call that goes wrong.
type scene struct {
	*server
	site
	mood         mood
	held         *custody.Session[hero]
	heroes, next *custody.Kind[hero] // next has a migration
	letters      *custody.Mailbox[mood]
	slipped      chan struct{}
	over         chan struct{} // closed when the call's goroutine has ended
	panicked     any
	err          error
}

// site is a place where Custody calls the game.
type site struct {
	name     string
	callback string
	run      func(context.Context, *scene) error
	inTx     bool // it runs in a Tx that has given the hero 100 gold
	updating bool // while it hangs, the session takes no other update
	stuck    bool // after a panic or Goexit, database/sql waits for ever for a lock of its own
}

func (sc *scene) slip() error { sc.mood.slip("fn"); return nil }

func (sc *scene) change(h *hero) error {
	h.Gold, h.Moods = h.Gold+100, append(h.Moods, sc.mood)
	return nil
}

func update(ctx context.Context, sc *scene) error { return sc.held.Update(ctx, sc.change) }
func claimNext(ctx context.Context, sc *scene) error {
	return errOf(sc.next.Claim(ctx, sc.mood.hero))
}
func commitOnly(context.Context, *scene) error { return nil }

func inWrite(fn func(context.Context, custody.Querier, *scene) error) func(context.Context, *scene) error {
	return func(ctx context.Context, sc *scene) error {
		return sc.Write(ctx, func(ctx context.Context, q custody.Querier) error { return fn(ctx, q, sc) })
	}
}

func inRead(fn func(context.Context, custody.Querier, *scene) error) func(context.Context, *scene) error {
	return func(ctx context.Context, sc *scene) error {
		return sc.Read(ctx, func(ctx context.Context, q custody.Querier) error { return fn(ctx, q, sc) })
	}
}

const echo = `SELECT CAST($1 AS TEXT)`

func slipInSQL(_ context.Context, _ custody.Querier, sc *scene) error { return sc.slip() }
func queryValuer(ctx context.Context, q custody.Querier, sc *scene) error {
	return q.QueryRowContext(ctx, echo, sc.mood).Scan(new(string))
}

var recordSites = []site{
	{name: "Tx", callback: "fn", inTx: true, run: func(_ context.Context, sc *scene) error { return sc.slip() }},
	{name: "savepoint", callback: "fn", inTx: true, run: func(ctx context.Context, sc *scene) error {
		return sc.Tx(ctx, func(context.Context) error { return sc.slip() })
	}},
	{name: "Once", callback: "fn", inTx: true, run: func(ctx context.Context, sc *scene) error {
		return errOf(custody.Once(ctx, sc.Store, sc.mood.hero, 1, func(context.Context) (int, error) { return 1, sc.slip() }))
	}},
	{name: "Once result", callback: "marshal", run: func(ctx context.Context, sc *scene) error {
		return errOf(custody.Once(ctx, sc.Store, sc.mood.hero, 1, func(context.Context) (mood, error) { return sc.mood, nil }))
	}},
	{name: "TxOption", callback: "fn", run: func(ctx context.Context, sc *scene) error {
		return sc.Tx(ctx, func(context.Context) error { return nil }, option(custody.Name(""), func() { _ = sc.slip() }))
	}},
	{name: "Tx Validate", callback: "validate", inTx: true, run: commitOnly},
	{name: "Tx marshaler", callback: "marshal", inTx: true, run: commitOnly},
	{name: "letter", callback: "marshal", inTx: true, run: func(ctx context.Context, sc *scene) error {
		return errOf(sc.letters.Send(ctx, sc.mood.hero, sc.mood))
	}},
	{name: "mail loop", callback: "fn", inTx: true, run: func(ctx context.Context, sc *scene) error {
		_, err := sc.letters.Send(ctx, sc.mood.hero, sc.mood)
		for range sc.letters.List(ctx, sc.mood.hero) {
			_ = sc.slip()
		}
		return err
	}},
	{name: "List loop", callback: "fn", run: func(ctx context.Context, sc *scene) error {
		for range sc.heroes.List(ctx, custody.ListOptions{Prefix: sc.mood.hero}) {
			_ = sc.slip()
		}
		return nil
	}},
	{name: "View", callback: "fn", run: func(ctx context.Context, sc *scene) error {
		return sc.held.View(ctx, func(*hero) { _ = sc.slip() })
	}},
	{name: "Update", callback: "fn", updating: true, run: func(ctx context.Context, sc *scene) error {
		return sc.held.Update(ctx, func(h *hero) error { return cmp.Or(sc.change(h), sc.slip()) })
	}},
	{name: "Update Validate", callback: "validate", updating: true, run: update},
	{name: "Update marshaler", callback: "marshal", updating: true, run: update},
	{name: "Wanted", callback: "fn", run: func(_ context.Context, sc *scene) error {
		sc.held.Wanted()
		sc.held.Mail()
		return sc.slip()
	}},
	{name: "Claim Validate", callback: "validate", run: claimNext},
	{name: "Claim migration", callback: "migrate", run: claimNext},
	{name: "Claim unmarshaler", callback: "unmarshal", run: claimNext},
}

// option returns a TxOption that calls fn.
func option[O ~func(P), P any](_ O, fn func()) O { return func(P) { fn() } }

var sqlSites = []site{
	{name: "Write", callback: "fn", inTx: true, run: inWrite(slipInSQL)},
	{name: "Read", callback: "fn", run: inRead(slipInSQL)},
	{name: "Read Valuer", callback: "value", run: inRead(queryValuer)},
	{name: "query Valuer", callback: "value", inTx: true, run: inWrite(queryValuer)},
	{name: "statement Valuer", callback: "value", inTx: true, run: inWrite(func(ctx context.Context, q custody.Querier, sc *scene) error {
		stmt, err := q.PrepareContext(ctx, insertEntry)
		if err != nil {
			return err
		}
		defer stmt.Close()
		return errOf(stmt.ExecContext(ctx, sc.mood))
	})},
	{name: "QueryOne Scanner", callback: "scan", inTx: true, run: inWrite(func(ctx context.Context, q custody.Querier, sc *scene) error {
		return errOf(custody.QueryScalar[mood](ctx, q, echo, sc.mood.hero))
	})},
	{name: "Rows Scanner", callback: "scan", inTx: true, run: inWrite(func(ctx context.Context, q custody.Querier, sc *scene) error {
		rows, err := q.QueryContext(ctx, echo, sc.mood.hero)
		for err == nil && rows.Next() {
			err = rows.Scan(new(mood))
		}
		return err
	})},
	{name: "Row Scanner", callback: "scan", inTx: true, stuck: true, run: inWrite(func(ctx context.Context, q custody.Querier, sc *scene) error {
		return q.QueryRowContext(ctx, echo, sc.mood.hero).Scan(new(mood))
	})},
}

// stage brings a hero online with one unsaved coin, and starts the call in which vice strikes, once.
func (s *server) stage(at site, vice func()) *scene {
	w := s.w
	sc := &scene{server: s, site: at, heroes: heroesOf(s, 0), next: heroesOf(s, 1), slipped: make(chan struct{}), over: make(chan struct{})}
	sc.letters = must(custody.NewMailbox[mood](sc.heroes, "moods"))(w)
	sc.mood = newHero(sc.heroes, w, at.name)
	sc.held = must(sc.heroes.Claim(w.ctx, sc.mood.hero))(w)
	w.NoError(sc.earn())
	armed := callback{at.callback, sc.mood}
	arm := func() {
		slips.Store(armed, func() {
			slips.Delete(armed)
			close(sc.slipped)
			vice()
		})
	}
	go func() {
		defer close(sc.over)
		defer func() { sc.panicked = recover() }()
		if !at.inTx {
			arm()
			sc.err = at.run(w.ctx, sc)
			return
		}
		arm := sync.OnceFunc(arm)
		sc.err = s.Tx(w.ctx, func(ctx context.Context) error {
			h, err := sc.held.Edit(ctx)
			if err != nil {
				return err
			}
			arm()
			return cmp.Or(sc.change(h), at.run(ctx, sc))
		})
	}()
	select {
	case <-sc.slipped:
	case <-sc.over:
		select {
		case <-sc.slipped:
		default:
			w.Fatalf("%s: the callback was never called: %v", at.name, sc.err)
		}
	case <-time.After(patience):
		w.Fatalf("%s: the callback was never called", at.name)
	}
	return sc
}

func (sc *scene) earn() error {
	return sc.held.TryUpdate(sc.w.ctx, func(h *hero) error { h.Gold++; return nil })
}

func (sc *scene) storedGold(on *server) int {
	return must(heroesOf(on, 0).Get(sc.w.ctx, sc.mood.hero))(sc.w).Value.Gold
}

func (sc *scene) handOver(to *server, gold int) {
	w := sc.w
	taken := must(heroesOf(to, 0).Claim(w.ctx, sc.mood.hero))(w)
	w.NoError(taken.View(w.ctx, func(h *hero) { w.Equal(gold, h.Gold, sc.name) }))
	await(w, sc.held.Done())
	w.ErrorIs(sc.held.Err(), custody.ErrHandedOff, sc.name)
}

// scanRecovers says whether database/sql lets a driver call a Scanner, and so return its panic as an error.
var scanRecovers = slices.Contains(build.Default.ReleaseTags, "go1.27")

func noGrace(o *custody.Options) { o.Grace = time.Millisecond }

// unwind checks every site with a vice that unwinds the stack. No time limit is short enough to help.
func (w *world) unwind(vice func(), panicked any) {
	a, b := w.withLedger("a", noGrace), w.open("b")
	for _, at := range slices.Concat(recordSites, sqlSites) {
		asError := at.callback == "scan" && panicked != nil && scanRecovers
		if at.stuck && !asError {
			continue
		}
		sc := a.stage(at, vice)
		select {
		case <-sc.over:
		case <-time.After(patience):
			w.Fatalf("%s: the call hangs", at.name)
		}
		if asError {
			w.ErrorContains(sc.err, errGame.Error(), at.name)
		} else {
			w.Equal(panicked, sc.panicked, at.name)
		}
		w.NoError(sc.earn(), at.name)
		sc.handOver(b, 2)
		w.until(at.name+" gives its connection back", func() bool { return a.Stats().Pool.InUse == 0 })
	}
	w.NoError(a.book(w.ctx, "afterwards"))
	w.Equal([]string{"afterwards"}, w.entries())
}

func panicInAnyCallbackReachesTheCaller(w *world) { w.unwind(panics, errGame) }
func goexitInAnyCallbackFreesThePlayer(w *world)  { w.unwind(runtime.Goexit, nil) }

// stageHangs starts every site with a hang. The SQL sites are split over servers, since a hung Valuer keeps its connection.
func (w *world) stageHangs(hangs func(), tune ...func(*custody.Options)) (servers []*server, scenes []*scene) {
	for i, sites := range [][]site{recordSites, sqlSites[:4], sqlSites[4:]} {
		s := w.withLedger(fmt.Sprint("a", i), append(tune, stallsSoon, noGrace)...)
		servers = append(servers, s)
		for _, at := range sites {
			if at.stuck && !scanRecovers {
				scenes = append(scenes, s.stage(at, panics))
			} else {
				scenes = append(scenes, s.stage(at, hangs))
			}
		}
	}
	return servers, scenes
}

func hangInAnyCallbackStopsNoAutosaveOrHandoff(w *world) {
	hangs, wake := w.hang()
	_, scenes := w.stageHangs(hangs, eagerAutosave)
	b := w.open("b")
	for _, sc := range scenes {
		gold := 1
		if !sc.updating {
			w.until(sc.name+" lets go of the session", func() bool { return sc.earn() == nil })
			gold++
		}
		w.until(sc.name+" lets the autosave through", func() bool { return sc.storedGold(b) == gold })
		sc.handOver(b, gold)
	}
	wake()
	for _, sc := range scenes {
		if sc.inTx && !sc.stuck {
			await(w, sc.over)
			w.ErrorIs(sc.err, custody.ErrTimeout, sc.name)
			w.Equal(2, sc.storedGold(b), sc.name)
		}
	}
	w.Empty(w.entries())
}

func hangInAnyCallbackStopsNoClose(w *world) {
	hangs, _ := w.hang()
	servers, scenes := w.stageHangs(hangs)
	w.outside(`DELETE FROM ledger`) // the last hang may keep SQLite's writer for as long as these servers' MaxWait
	w.NoError(await(w, start(func() error { return inParallel(len(servers), func(i int) error { return servers[i].Close() }) })))
	b := w.open("b")
	for _, sc := range scenes {
		w.Equal(1, sc.storedGold(b), sc.name)
	}
}

func migrateSurvivesAnyCallback(w *world) {
	a := w.open("a", stallsSoon)
	hangs, _ := w.hang()
	old := heroesOf(a, 0)
	var bad []mood
	for _, name := range []string{"migrate", "unmarshal", "validate"} {
		for _, vice := range []func(){panics, runtime.Goexit, hangs} {
			m := newHero(old, w, name)
			slips.Store(callback{name, m}, vice)
			bad = append(bad, m)
		}
	}
	newHero(old, w, "sound")
	result, err := heroesOf(a, 1).Migrate(w.ctx)
	w.Equal(custody.MigrateResult{Migrated: 1, Failed: len(bad)}, result)
	w.ErrorIs(err, custody.ErrSchema)
	w.ErrorContains(err, errGame.Error())
	for _, m := range bad {
		w.ErrorContains(err, m.hero)
		w.Zero(w.raw(record.NewKey("hero", m.hero)).Schema)
	}
}

func panicWhileASavepointIsUndoneFailsTheTx(w *world) {
	a := w.open("a")
	heroes := heroesOf(a, 0)
	m := newHero(heroes, w, "alice")
	w.ErrorIs(a.Tx(w.ctx, func(ctx context.Context) error {
		w.PanicsWithValue(errGame, func() {
			_ = a.Tx(ctx, func(ctx context.Context) error {
				// Undoing a record's first edit decodes the record again.
				must(heroes.Edit(ctx, m.hero))(w).Gold = 100
				slips.Store(callback{"unmarshal", m}, panics)
				return errGame
			})
		})
		slips.Delete(callback{"unmarshal", m})
		return nil
	}), custody.ErrInvalid)
	w.Zero(must(heroes.Get(w.ctx, m.hero))(w).Value.Gold)
}

func hungTxGivesUpAFreeRecordAndMayStillCommit(w *world) {
	a := w.open("a", stallsSoon)
	a.create("bank", 0)
	hangs, wake := w.hang()
	inside := make(chan struct{})
	enter := sync.OnceFunc(func() { close(inside) })
	slow := start(func() error {
		return a.Tx(w.ctx, func(ctx context.Context) error {
			err := a.creditFree(ctx, "bank", 100)
			enter()
			hangs()
			return err
		})
	})
	await(w, inside)
	const n = 5
	for range n {
		a.tx(func(ctx context.Context) error { return a.creditFree(ctx, "bank", 1) })
	}
	wake()
	w.NoError(await(w, slow))
	w.Equal(100+n, a.stored("bank").Value.Gold)
}
