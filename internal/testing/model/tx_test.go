package model

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/custody/custody"
)

// step is one call within a transaction, as the real thing makes it and as the model does.
type step struct {
	real  func(context.Context) error
	model func() error
}

// tx is a random transaction.
type tx struct {
	m       *machine
	by      *server
	hasSQL  bool
	got     []value // what the last real run read
	sentIDs map[int]string

	staged   world
	want     []value
	members  []int // the sessions that it has, which a savepoint does not give back
	releases []int
}

func (m *machine) transact(t *rapid.T) {
	x := &tx{m: m, by: draw(t, m.servers, "server"), sentIDs: map[int]string{}}
	body := x.block(t, 2)
	var meddle func()
	if !x.hasSQL && rapid.Bool().Draw(t, "another server writes before the commit") {
		id := draw(t, m.ids, "record")
		meddle = func() { m.meddle(t, m.servers[1-slices.Index(m.servers, x.by)], id) }
	}
	run := func(ctx context.Context) error {
		x.got = nil
		err := body.real(ctx)
		if once := meddle; err == nil && once != nil {
			meddle = nil
			once()
		}
		return err
	}

	var err error
	var key string
	var result int
	fresh := m.number()
	if sometimes(t, "once") {
		key = fmt.Sprint(m.ids[0], rapid.Bool().Draw(t, "key"))
		result, err = custody.Once(ctx, x.by.store, key, "request", func(ctx context.Context) (int, error) { return fresh, run(ctx) })
	} else {
		err = x.by.store.Tx(ctx, run)
	}
	if first, repeated := m.results[key]; repeated {
		expect(t, err, nil)
		require.Equal(t, first, result)
		return
	}

	x.staged = m.clone()
	want := body.model()
	if slices.ContainsFunc(x.members, func(token int) bool { return !m.current(token) }) {
		// A lost session fails the Tx: at the commit, or sooner if it knows already. Until then the Tx trusts it,
		// so a Tx that fails anyway may do so at another step than the model's.
		if want == nil {
			expect(t, err, custody.ErrLost)
		} else {
			require.Error(t, err)
		}
		return
	}
	if expect(t, err, want); err != nil {
		return
	}
	require.Equal(t, x.want, x.got, "what the Tx read")
	x.commit()
	if key != "" {
		require.Equal(t, fresh, result)
		m.results[key] = fresh
	}
}

func (x *tx) commit() {
	m := x.m
	m.world = x.staged
	for _, token := range x.members {
		if slices.Contains(x.releases, token) {
			m.save(token, custody.ErrReleased)
		} else {
			m.save(token, nil)
		}
	}
	for _, l := range m.letters {
		if id, ok := x.sentIDs[l.value]; ok {
			m.letterIDs[l.value], m.sent = id, append(m.sent, l)
		}
	}
}

// meddle writes a record, if it can, while a transaction of the other server's is running.
func (m *machine) meddle(t *rapid.T, by *server, id string) {
	edit := m.number()
	err := by.store.Tx(ctx, func(ctx context.Context) error {
		v, err := by.records.Edit(ctx, id)
		if err == nil {
			*v = v.with(edit)
		}
		return err
	})
	if expect(t, err, m.available(by, id)); err == nil {
		m.put(id, m.records[id].value.with(edit))
	}
}

// block draws a few steps, which may end in a failure of the function's own.
func (x *tx) block(t *rapid.T, depth int) step {
	var steps []step
	for range rapid.IntRange(1, 3).Draw(t, "steps") {
		steps = append(steps, x.step(t, depth))
	}
	if sometimes(t, "fail") {
		steps = append(steps, step{func(context.Context) error { return errAbort }, func() error { return errAbort }})
	}
	all := func(call func(step) error) (err error) {
		for i := 0; err == nil && i < len(steps); i++ {
			err = call(steps[i])
		}
		return err
	}
	return step{
		func(ctx context.Context) error { return all(func(s step) error { return s.real(ctx) }) },
		func() error { return all(func(s step) error { return s.model() }) },
	}
}

func (x *tx) step(t *rapid.T, depth int) step {
	m := x.m
	own := slices.DeleteFunc(slices.Clone(m.tokens), func(token int) bool { return m.sessions[token].server != x.by })
	kinds := []string{"read", "edit", "send"}
	if len(own) > 0 {
		kinds = append([]string{"edit session", "edit session", "release"}, kinds...)
	}
	if len(m.sent) > 0 {
		kinds = append(kinds, "take")
	}
	if len(m.tokens) > 0 {
		kinds = append(kinds, "assert")
	}
	if depth > 0 {
		kinds = append(kinds, "savepoint")
	}
	switch rapid.SampledFrom(kinds).Draw(t, "step") {
	case "read":
		return x.read(draw(t, m.ids, "record"))
	case "edit":
		return x.edit(draw(t, m.ids, "record"), m.number())
	case "edit session":
		return x.editSession(draw(t, own, "session"), m.number())
	case "release":
		return x.release(draw(t, own, "session"))
	case "send":
		return x.send(letter{draw(t, m.ids, "record"), m.number()})
	case "take":
		return x.take(draw(t, m.sent, "letter"))
	case "assert":
		return x.assert(m.session(t), rapid.Bool().Draw(t, "allow unclaimed"))
	}
	return x.savepoint(x.block(t, depth-1))
}

func (x *tx) savepoint(body step) step {
	forgive := func(err error) error {
		if errors.Is(err, errAbort) {
			return nil
		}
		return err
	}
	return step{func(ctx context.Context) error { return forgive(x.by.store.Tx(ctx, body.real)) }, func() error {
		staged, releases := x.staged.clone(), x.releases
		err := body.model()
		if err != nil {
			x.staged, x.releases = staged, releases
		}
		return forgive(err)
	}}
}

func (x *tx) read(id string) step {
	return step{func(ctx context.Context) error {
		r, err := x.by.records.Get(ctx, id)
		x.got = append(x.got, r.Value)
		return err
	}, func() error {
		r, err := x.staged.records[id], x.staged.available(x.by, id)
		if x.want = append(x.want, r.value); err == nil && r.held {
			x.staged.put(id, r.value) // even reading it takes it from an expired holder
		}
		return err
	}}
}

// change notes what an Edit returned, and makes an edit to it.
func (x *tx) change(v *value, err error, edit int) error {
	if err == nil {
		x.got, *v = append(x.got, *v), v.with(edit)
	}
	return err
}

func (x *tx) edit(id string, edit int) step {
	return step{func(ctx context.Context) error {
		v, err := x.by.records.Edit(ctx, id)
		return x.change(v, err, edit)
	}, func() error {
		v, err := x.staged.records[id].value, x.staged.available(x.by, id)
		x.want = append(x.want, v)
		x.staged.put(id, v.with(edit))
		return err
	}}
}

func (x *tx) editSession(token, edit int) step {
	return step{func(ctx context.Context) error {
		v, err := x.m.real[token].Edit(ctx)
		return x.change(v, err, edit)
	}, func() error {
		s := x.staged.sessions[token]
		if s.ended == nil {
			x.want, x.members = append(x.want, s.value), append(x.members, token)
			x.staged.update(token, edit)
		}
		return s.ended
	}}
}

func (x *tx) release(token int) step {
	return step{x.m.real[token].Release, func() error {
		if x.staged.sessions[token].ended == nil {
			x.members, x.releases = append(x.members, token), append(x.releases, token)
		}
		return nil
	}}
}

func (x *tx) send(l letter) step {
	return step{func(ctx context.Context) (err error) {
		x.sentIDs[l.value], err = x.by.mail.Send(ctx, l.to, l.value)
		return err
	}, func() error {
		if !x.staged.records[l.to].exists {
			return custody.ErrNotFound
		}
		x.staged.letters = append(x.staged.letters, l)
		return nil
	}}
}

func (x *tx) take(l letter) step {
	return step{func(ctx context.Context) error {
		n, err := x.by.mail.Take(ctx, l.to, x.m.letterIDs[l.value])
		x.got = append(x.got, value{A: n})
		return err
	}, func() error {
		i := slices.Index(x.staged.letters, l)
		if i < 0 {
			return custody.ErrNotFound
		}
		x.want, x.staged.letters = append(x.want, value{A: l.value}), slices.Delete(x.staged.letters, i, i+1)
		return nil
	}}
}

func (x *tx) assert(token int, allowUnclaimed bool) step {
	x.hasSQL = true
	var options []custody.AssertOption
	if allowUnclaimed {
		options = append(options, custody.AllowUnclaimed)
	}
	return step{func(ctx context.Context) error { return x.by.store.Assert(ctx, x.m.real[token].Lease(), options...) }, func() error {
		// It asks what is stored, whatever the Tx has staged.
		if r := x.m.records[x.m.sessions[token].id]; r.token != token || !r.held && !allowUnclaimed {
			return custody.ErrLost
		}
		return nil
	}}
}
