package torture

import "context"

// attempt is one run of an operation's function. After a step has failed, the others do nothing.
type attempt struct {
	entry
	c      *client
	ctx    context.Context
	t      transaction // nil for an update or a put
	values []*account  // for each touch, the value being changed, or nil
	err    error
}

func (c *client) attempt(ctx context.Context, op *entry, t transaction) *attempt {
	return &attempt{entry: entry{Op: op.Op, Name: op.Name, Call: op.Call, Key: op.Key, Stamp: c.ids.next()}, c: c, ctx: ctx, t: t}
}

func (a *attempt) step(fn func() error) {
	if a.err == nil {
		a.err = fn()
	}
}

// write notes v as it was read, and stamps it.
func (a *attempt) write(id string, session int64, v *account) *account {
	a.Touches, a.values = append(a.Touches, touch{ID: id, Session: session, Before: v.state()}), append(a.values, v)
	v.Stamp = a.Stamp
	return v
}

// open writes what edit returns. After a failure it returns a blank account, so that the caller need not stop.
func (a *attempt) open(id string, session int64, edit func() (*account, error)) *account {
	var v *account
	a.step(func() (err error) {
		v, err = edit()
		return err
	})
	if a.err != nil {
		return &account{}
	}
	return a.write(id, session, v)
}

func (a *attempt) session(h *held) *account {
	return a.open(h.id, h.number, func() (*account, error) { return a.t.editSession(a.ctx, h.session) })
}

func (a *attempt) record(id string) *account {
	return a.open(id, 0, func() (*account, error) { return a.t.edit(a.ctx, id) })
}

func (a *attempt) read(id string) {
	a.step(func() error {
		v, err := a.t.read(a.ctx, id)
		a.Touches, a.values = append(a.Touches, touch{ID: id, Before: v.state()}), append(a.values, nil)
		return err
	})
}

func (a *attempt) vault(player string, fn func(*account)) {
	id := vaultOf(player)
	a.step(func() error {
		return a.t.(sqlTransaction).editVault(a.ctx, id, func(v *account) { fn(a.write(id, 0, v)) })
	})
	if a.err == nil {
		a.c.pauseIfAsked()
	}
}

// finish logs the attempt, and returns what its function should. A few attempts are aborted.
func (a *attempt) finish() error {
	if a.err != nil {
		return a.err
	}
	if _, hasSQL := a.t.(sqlTransaction); a.t != nil && (!hasSQL || a.c.NoSQL) {
		a.c.pauseIfAsked()
	}
	for i, v := range a.values {
		if v != nil {
			a.Touches[i].After = v.state()
		}
	}
	a.At = now()
	a.c.log(&a.entry)
	if a.c.r.IntN(100) == 0 {
		return errAbort
	}
	return nil
}
