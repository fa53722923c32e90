package torture

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/fault"
)

// play is one kind of operation that reaches the database.
type play struct {
	name    string
	weight  int
	session bool // it needs one
	sql     bool
	guarded bool // it needs a driver that counts assets
	rare    bool // it seldom gets through on a crowded machine
	run     func(c *client, name string, h *held)
}

var plays = []play{
	{name: opSave, weight: 50, session: true, run: (*client).save},
	{name: opTrade, weight: 60, session: true, run: (*client).trade},
	{name: opCheat, weight: 6, session: true, guarded: true, run: (*client).cheat},
	{name: "guild bank", weight: 20, session: true, run: (*client).bank},
	{name: "send", weight: 15, session: true, run: (*client).send},
	{name: "list mail", weight: 25, session: true, run: (*client).collect},
	{name: "once", weight: 10, session: true, run: (*client).reward},
	{name: opVault, weight: 6, session: true, sql: true, run: (*client).vault},
	{name: "assert", weight: 6, sql: true, run: (*client).assert},
	{name: opGet, weight: 80, run: (*client).get},
	{name: "offline trade", weight: 10, rare: true, run: (*client).offline},
	{name: "read and write", weight: 15, rare: true, run: (*client).skew},
	{name: "survey", weight: 8, rare: true, run: (*client).survey},
	{name: "list the roster", weight: 6, run: (*client).listRecords},
	{name: "list the roster's mail", weight: 3, run: (*client).listLetters},
}

// client is one goroutine of a worker.
type client struct {
	*worker
	r *rand.Rand
}

// keepPlaying runs operations until the worker is told to rest.
func (c *client) keepPlaying() {
	_, hasSQL := c.driver.(sqlTransaction)
	hasSQL = hasSQL && !c.NoSQL
	_, unguarded := c.driver.(*remote)
	var deck []*play
	for i, p := range plays {
		if (hasSQL || !p.sql) && (!unguarded || !p.guarded) {
			deck = append(deck, slices.Repeat([]*play{&plays[i]}, p.weight)...)
		}
	}
	for ; c.playing.Err() == nil; time.Sleep(c.Pause) {
		switch p, h := pick(c.r, deck), c.live.pick(c.r); {
		case h != nil && hasSQL && c.pausing.Load():
			c.vault(opVault, h)
		case h != nil && c.r.IntN(100) < c.Updates:
			_ = c.update(h)
		case h != nil || !p.session:
			p.run(c, p.name, h)
		}
	}
}

// keepClaiming takes and gives up players. It is apart from play because a claim can wait out a whole lease.
func (c *client) keepClaiming() {
	for sleep(c.playing, upTo(c.r, 20*time.Millisecond)) {
		if h := c.live.pick(c.r); h != nil && c.r.IntN(4) == 0 {
			c.release(h)
			continue
		}
		among := players
		if len(c.crowd) > 0 && c.r.IntN(8) == 0 {
			among = c.crowd
		}
		if h := c.claim(pick(c.r, []string{opClaim, opTryClaim}), pick(c.r, among)); h != nil {
			c.adopt(h)
		}
	}
}

// claim returns nil if it fails.
func (c *client) claim(name, id string) (h *held) {
	if c.do(name, func(ctx context.Context, e *entry) (err error) {
		h, err = claim(ctx, c.driver, id, e)
		return err
	}) != nil {
		return nil
	}
	return h
}

// claim makes the claim that e names, and notes in e what it found.
func claim(ctx context.Context, d driver, id string, e *entry) (*held, error) {
	s, first, err := d.claim(ctx, id, e.Name == opClaim)
	e.Touches = []touch{{ID: id, Session: e.Op}}
	if first != nil {
		e.Touches[0].Before = first.state()
	}
	return &held{s, id, e.Op}, err
}

// adopt shares a session with the other clients until it ends. Some sessions use their grace for a last update.
func (c *client) adopt(h *held) {
	var wanted <-chan struct{}
	if c.r.IntN(4) == 0 {
		wanted = h.Wanted()
	}
	c.live.add(h)
	c.former.add(h)
	c.follow(h, wanted)
}

// follow logs the end of a session. If wanted closes first, it makes a last update and releases.
func (c *client) follow(h *held, wanted <-chan struct{}) {
	watcher := &client{c.worker, rand.New(rand.NewPCG(c.r.Uint64(), 0))}
	c.watchers.Go(func() {
		select {
		case <-wanted:
			_ = watcher.update(h)
			watcher.release(h)
		case <-h.Done():
		}
		<-h.Done()
		c.live.remove(h)
		e := entry{Op: c.ids.next(), Name: noteEnd, Touches: h.touches()}
		e.end(h.Err())
		c.log(&e)
	})
}

// do runs an operation and logs its outcome.
func (c *client) do(name string, fn func(context.Context, *entry) error) error {
	ctx, cancel := c.context(c.r)
	defer cancel()
	e := entry{Op: c.ids.next(), Name: name, Call: now()}
	err := fn(ctx, &e)
	if e.end(err); ctx.Err() != nil && err != nil {
		c.interrupted.next()
	}
	c.log(&e)
	// Asking again at once would fill the history with refusals.
	if code := fault.CodeOf(err); code == fault.Unavailable || code == fault.Released || code == fault.HandedOff {
		time.Sleep(time.Millisecond)
	}
	return err
}

func (c *client) update(h *held) error {
	return c.do(opUpdate, func(ctx context.Context, e *entry) error {
		err := h.Update(ctx, func(v *account) error {
			a := c.attempt(ctx, e, nil)
			a.write(h.id, h.number, v).rearrange(c.r)
			return a.finish()
		})
		if code := fault.CodeOf(err); code == fault.Released || code == fault.HandedOff {
			c.live.remove(h) // its last save may take long
		}
		return err
	})
}

func (c *client) save(name string, h *held) { c.flush(name, h, h.Save) }

func (c *client) release(h *held) { c.flush(opRelease, h, h.Release) }

func (c *client) flush(name string, h *held, call func(context.Context) error) {
	_ = c.do(name, func(ctx context.Context, e *entry) error {
		e.Touches = h.touches()
		return call(ctx)
	})
}

// transact runs fn as a transaction.
func (c *client) transact(name string, sessions []session, fn func(*attempt)) {
	_ = c.do(name, func(ctx context.Context, e *entry) error {
		return c.driver.transact(ctx, sessions, func(ctx context.Context, t transaction) error {
			a := c.attempt(ctx, e, t)
			fn(a)
			return a.finish()
		})
	})
}

func (c *client) trade(name string, h *held) {
	if other := c.live.pick(c.r); other != nil && other.id != h.id {
		c.tradeWith(name, h, other)
	}
}

func (c *client) tradeWith(name string, h, other *held) {
	c.transact(name, []session{h.session, other.session}, func(a *attempt) { a.session(h).give(c.r, a.session(other)) })
}

// cheat is a trade with a bug, which the guard must refuse: the giver keeps what she gives, and the taker gains a coin.
func (c *client) cheat(name string, h *held) {
	if other := c.live.pick(c.r); other != nil && other.id != h.id {
		c.transact(name, []session{h.session, other.session}, func(a *attempt) {
			giver, taker := *a.session(h), a.session(other)
			giver.give(c.r, taker)
			taker.Purse++
		})
	}
}

func (c *client) bank(name string, h *held) {
	guild, deposit := pick(c.r, guilds), c.r.IntN(3) > 0
	c.transact(name, []session{h.session}, func(a *attempt) {
		if deposit {
			a.session(h).give(c.r, a.record(guild))
		} else {
			a.record(guild).give(c.r, a.session(h))
		}
	})
}

func (c *client) offline(name string, _ *held) {
	if from, to := pick(c.r, pick(c.r, [][]string{players, guilds})), pick(c.r, guilds); from != to {
		c.transact(name, nil, func(a *attempt) { a.record(from).give(c.r, a.record(to)) })
	}
}

// skew reads one guild of a pair and writes the other, which only the validation of reads keeps serializable.
func (c *client) skew(name string, _ *held) {
	i := c.r.IntN(len(guilds))
	c.transact(name, nil, func(a *attempt) {
		a.read(guilds[i^1])
		a.record(guilds[i]).rearrange(c.r)
	})
}

// survey reads every guild in a transaction that writes nothing. Its first run leaves time for a trade half way.
func (c *client) survey(name string, _ *held) {
	delay := upTo(c.r, 20*time.Millisecond)
	c.transact(name, nil, func(a *attempt) {
		for i, guild := range guilds {
			if a.read(guild); i+1 == len(guilds)/2 {
				time.Sleep(delay)
				delay = 0
			}
		}
	})
}

// addressee returns the session's player, or one of a few whose letters everyone races to take.
func (c *client) addressee(h *held) string { return pick(c.r, []string{h.id, pick(c.r, players[:4])}) }

func (c *client) send(name string, h *held) {
	to := c.addressee(h)
	c.transact(name, []session{h.session}, func(a *attempt) {
		parcel := account{Stamp: a.Stamp}
		a.session(h).give(c.r, &parcel)
		a.Sent = true
		a.step(func() error { return a.t.send(a.ctx, to, parcel) })
	})
}

func (c *client) collect(name string, h *held) {
	to := c.addressee(h)
	var letters []string
	if c.do(name, func(ctx context.Context, _ *entry) (err error) {
		letters, err = c.driver.letters(ctx, to)
		return err
	}) != nil || len(letters) == 0 {
		return
	}
	c.transact(opTake, []session{h.session}, func(a *attempt) {
		var parcel account
		a.step(func() (err error) {
			parcel, err = a.t.take(a.ctx, to, letters[0])
			return err
		})
		player := a.session(h)
		a.Took, player.Purse, player.Bag = parcel.Stamp, player.Purse+parcel.Purse, append(player.Bag, parcel.Bag...)
	})
}

// reward pays from a guild under a key that comes from the clock, so that all workers compete for it.
func (c *client) reward(name string, h *held) {
	key := fmt.Sprintf("%d/%d", c.Round, now()/int64(50*time.Millisecond)-c.r.Int64N(3))
	guild := pick(c.r, guilds)
	_ = c.do(name, func(ctx context.Context, e *entry) (err error) {
		e.Key = key
		e.Stamp, err = c.driver.once(ctx, []session{h.session}, key, func(ctx context.Context, t transaction) (int64, error) {
			a := c.attempt(ctx, e, t)
			a.record(guild).give(c.r, a.session(h))
			return a.Stamp, a.finish()
		})
		return err
	})
}

// vault moves gold between a session and the game's own table.
func (c *client) vault(name string, h *held) {
	c.transact(name, []session{h.session}, func(a *attempt) {
		player := a.session(h)
		before := player.Purse
		a.vault(h.id, func(vault *account) {
			vault.pay(c.r, player)
			player.pay(c.r, vault)
		})
		if drawn := player.Purse - before; drawn > 0 { // the guard does not see the vault
			a.step(func() error { return custody.Mint(a.ctx, goldAsset, drawn, name) })
		} else if drawn < 0 {
			a.step(func() error { return custody.Burn(a.ctx, goldAsset, -drawn, name) })
		}
	})
}

// assert writes the game's table under a lease alone, which half the time is that of a session that may be long over.
func (c *client) assert(name string, h *held) {
	if h == nil || c.r.IntN(2) == 0 {
		if h = c.former.pick(c.r); h == nil {
			return
		}
	}
	options := pick(c.r, [][]custody.AssertOption{nil, {custody.AllowUnclaimed}})
	c.transact(name, nil, func(a *attempt) {
		a.Asserted = h.number
		a.step(func() error { return a.t.(sqlTransaction).assert(a.ctx, h.session, options...) })
		a.vault(h.id, func(*account) {})
	})
}

// get reads a record, and now and then puts it back changed: at once, or after its session here has been released.
func (c *client) get(name string, h *held) {
	id, late := pick(c.r, records), h != nil && c.r.IntN(100) == 0
	if late {
		id = h.id
	}
	var v account
	var put func(context.Context, account) error
	if c.do(name, func(ctx context.Context, e *entry) (err error) {
		v, put, err = c.driver.get(ctx, id)
		e.Touches = []touch{{ID: id, Before: v.state()}}
		return err
	}) != nil || !late && c.r.IntN(8) > 0 {
		return
	}
	if late {
		c.release(h)
	}
	_ = c.do(opPut, func(ctx context.Context, e *entry) error {
		a := c.attempt(ctx, e, nil)
		a.write(id, 0, &v).rearrange(c.r)
		if err := a.finish(); err != nil {
			return err
		}
		return put(ctx, v)
	})
}
