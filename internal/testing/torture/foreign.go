package torture

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"github.com/custody/custody/internal/fault"
	lines "github.com/custody/custody/internal/testing/driver"
)

// Language is a client of custody serve, and the command that starts its driver.
type Language struct {
	Name    string
	Command []string
}

// foreign drives a client in another language.
type foreign struct{ *lines.Driver }

func openForeign(o orders, name string) (foreign, error) {
	d, err := lines.Start(o.Language.Command)
	if err != nil {
		return foreign{}, err
	}
	options := o.options()
	_, err = d.Do(lines.Command{
		Op: "connect", URLs: o.Instances, Token: o.Token, Name: name, LeaseMs: options.Lease.Milliseconds(),
		AutosaveMs: options.Autosave.Milliseconds(), GraceMs: options.Grace.Milliseconds(), PatienceMs: options.MaxWait.Milliseconds(),
	})
	if err != nil {
		return foreign{}, errors.Join(err, d.Stop())
	}
	return foreign{d}, nil
}

func (f foreign) close() error {
	_, err := f.Do(lines.Command{Op: "close"})
	if fault.CodeOf(err) == fault.Lost { // a session's end has told of that
		err = nil
	}
	return errors.Join(err, f.Stop())
}

func (f foreign) claim(_ context.Context, id string, wait bool) (session, *account, error) {
	call := f.Send(lines.Command{Op: "claim", Record: id, Wait: wait})
	reply, err := call.Wait()
	if err != nil {
		return nil, nil, err
	}
	s := &foreignSession{foreign: f, number: call.ID, wanted: make(chan struct{}), done: make(chan struct{})}
	go s.follow(call.Events)
	return s, (*account)(reply.Value), nil
}

func (f foreign) get(_ context.Context, id string) (account, func(context.Context, account) error, error) {
	call := f.Send(lines.Command{Op: "get", Record: id, Keep: true})
	reply, err := call.Wait()
	if err != nil {
		return account{}, nil, err
	}
	return account(*reply.Value), func(_ context.Context, a account) error {
		_, err := f.Do(lines.Command{Op: "put", Snapshot: call.ID, Value: (*lines.Account)(&a)})
		return err
	}, nil
}

func (f foreign) letters(_ context.Context, to string) ([]string, error) {
	reply, err := f.Do(lines.Command{Op: "letters", Record: to})
	return reply.IDs, err
}

func (f foreign) rosterRecords(context.Context) ([]rosterItem, error) {
	return f.roster(lines.Command{Op: "list", Kind: rosterKind})
}

func (f foreign) rosterLetters(_ context.Context, owner string) ([]rosterItem, error) {
	return f.roster(lines.Command{Op: "letters", Kind: rosterKind, Record: owner})
}

func (f foreign) roster(c lines.Command) (items []rosterItem, err error) {
	reply, err := f.Do(c)
	if err == nil {
		err = json.Unmarshal(reply.Values, &items)
	}
	return items, err
}

func (f foreign) transact(ctx context.Context, sessions []session, fn func(context.Context, transaction) error) error {
	_, err := f.once(ctx, sessions, "", func(ctx context.Context, t transaction) (int64, error) { return 0, fn(ctx, t) })
	return err
}

func (f foreign) once(ctx context.Context, sessions []session, key string, fn func(context.Context, transaction) (int64, error)) (int64, error) {
	command := lines.Command{Op: "tx", Key: key}
	for _, s := range sessions {
		command.Sessions = append(command.Sessions, s.(*foreignSession).number)
	}
	call := f.Send(command)
	var own error // with which the last run failed
	for call.Running() {
		t := &foreignTx{call: call, edits: map[int64]*account{}}
		result, err := fn(ctx, t)
		if own = err; own == nil {
			own = t.flush()
		}
		if own == nil {
			call.Send(lines.Command{Op: "return", Result: result})
		} else {
			call.Send(lines.Command{Op: "throw", Code: fault.CodeOf(own) != ""})
		}
	}
	reply, err := call.Wait()
	if reply.Error == lines.Thrown && own != nil {
		err = own
	}
	return reply.Result, err
}

// foreignTx is one run of a transaction's function.
type foreignTx struct {
	call  *lines.Call
	edits map[int64]*account // by the command that returned each
}

func (t *foreignTx) open(c lines.Command) (*account, error) {
	reply, err := t.call.Do(c)
	if err == nil {
		t.edits[reply.ID] = (*account)(reply.Value)
	}
	return (*account)(reply.Value), err
}

// flush passes on what the function did to the values that it edited.
func (t *foreignTx) flush() error {
	for id, v := range t.edits {
		if _, err := t.call.Do(lines.Command{Op: "set", Of: id, Value: (*lines.Account)(v)}); err != nil {
			return err
		}
	}
	return nil
}

func (t *foreignTx) editSession(_ context.Context, s session) (*account, error) {
	return t.open(lines.Command{Op: "edit", Session: s.(*foreignSession).number})
}

func (t *foreignTx) edit(_ context.Context, id string) (*account, error) {
	return t.open(lines.Command{Op: "edit", Record: id})
}

func (t *foreignTx) read(_ context.Context, id string) (account, error) {
	return t.value(lines.Command{Op: "edit", Record: id})
}

func (t *foreignTx) take(_ context.Context, to, letter string) (account, error) {
	return t.value(lines.Command{Op: "take", Record: to, Letter: letter})
}

func (t *foreignTx) value(c lines.Command) (account, error) {
	reply, err := t.call.Do(c)
	if err != nil {
		return account{}, err
	}
	return account(*reply.Value), nil
}

func (t *foreignTx) send(_ context.Context, to string, parcel account) error {
	_, err := t.call.Do(lines.Command{Op: "send", Record: to, Value: (*lines.Account)(&parcel)})
	return err
}

// foreignSession is a session that a driver has.
type foreignSession struct {
	foreign
	number       int64
	wanted, done chan struct{}
	err          error
}

func (s *foreignSession) follow(events <-chan lines.Line) {
	want := sync.OnceFunc(func() { close(s.wanted) })
	for e := range events {
		switch e.Event {
		case "wanted":
			want()
		case "ended":
			s.err = e.Err()
			close(s.done)
			return
		}
	}
}

// Update runs fn here, since a client's own function cannot wait for a line. The stamp shows if another change came between.
func (s *foreignSession) Update(_ context.Context, fn func(*account) error) error {
	for {
		reply, err := s.Do(lines.Command{Op: "view", Session: s.number})
		if err != nil {
			return err
		}
		stamp := reply.Value.Stamp
		if err := fn((*account)(reply.Value)); err != nil {
			return err
		}
		if reply, err = s.Do(lines.Command{Op: "update", Session: s.number, Stamp: stamp, Value: reply.Value}); reply.Error != lines.Thrown {
			return err
		}
	}
}

func (s *foreignSession) Save(context.Context) error {
	_, err := s.Do(lines.Command{Op: "save", Session: s.number})
	return err
}

func (s *foreignSession) Release(context.Context) error {
	_, err := s.Do(lines.Command{Op: "release", Session: s.number})
	return err
}

func (s *foreignSession) Wanted() <-chan struct{} { return s.wanted }

func (s *foreignSession) Done() <-chan struct{} { return s.done }

func (s *foreignSession) Err() error {
	select {
	case <-s.done:
		return s.err
	default:
		return nil
	}
}
