package torture

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/custody/custody/internal/fault"
	pb "github.com/custody/custody/proto/custody/v1"
)

const (
	remoteTries = 10
	raceEvery   = 10 // one transaction in this many goes to two instances at once
)

// remoteTx gathers one declarative transaction.
type remoteTx struct {
	*remote
	request   pb.Transaction
	drafts    []*draft
	releasing fault.Code // if set, how its sessions end with the commit
}

// draft is a record that a transaction has read.
type draft struct {
	on      *pb.Basis
	parts   map[string]string
	value   *account
	session *remoteSession // nil for a free record
}

func fromParts(parts map[string]string) (*account, error) {
	a := new(account)
	for name, text := range parts {
		if err := a.setPart(name, []byte(text)); err != nil {
			return nil, err
		}
	}
	return a, nil
}

// changes returns the parts of the draft's value that differ from those read.
func (d *draft) changes() map[string]string {
	list := func(items []int64) string {
		text, _ := json.Marshal(items) // numbers always encode
		return string(text)
	}
	v := d.value
	parts := map[string]string{
		"Stamp": fmt.Sprint(v.Stamp), "Purse": fmt.Sprint(v.Purse), "Stash": fmt.Sprint(v.Stash), "Bag": list(v.Bag), "Worn": list(v.Worn),
	}
	maps.DeleteFunc(parts, func(name, text string) bool { return d.parts[name] == text })
	return parts
}

func (d *remote) transact(ctx context.Context, _ []session, fn func(context.Context, transaction) error) error {
	_, err := d.run(ctx, func(t *remoteTx) error { return fn(ctx, t) })
	return err
}

func (d *remote) once(ctx context.Context, _ []session, key string, fn func(context.Context, transaction) (int64, error)) (result int64, err error) {
	outcome, err := d.run(ctx, func(t *remoteTx) (err error) {
		result, err = fn(ctx, t)
		t.request.Once = &pb.Once{Key: key, Request: strconv.Quote(key), Result: fmt.Sprint(result)}
		return err
	})
	if stored := outcome.GetReplayedResult(); stored != "" {
		return strconv.ParseInt(stored, 10, 64)
	}
	return result, err
}

// run commits what fn gathers, and starts over when a free record has changed.
func (d *remote) run(ctx context.Context, fn func(*remoteTx) error) (outcome *pb.Outcome, err error) {
	for range remoteTries {
		t := &remoteTx{remote: d}
		if err = fn(t); err == nil {
			outcome, err = t.commit(ctx)
		}
		t.unlock()
		if fault.CodeOf(err) != fault.Conflict || t.sessionOf(err) != nil {
			return outcome, err
		}
	}
	return nil, fault.Wrap(fault.Busy, err, "")
}

// sessionOf returns the session that an error names, if any.
func (t *remoteTx) sessionOf(err error) *remoteSession {
	e, ok := errors.AsType[*fault.Error](err)
	for _, d := range t.drafts {
		if ok && d.session != nil && d.session.id == e.ID {
			return d.session
		}
	}
	return nil
}

func (t *remoteTx) unlock() {
	for _, d := range t.drafts {
		if d.session != nil {
			d.session.turn.Unlock()
		}
	}
}

func (t *remoteTx) open(d *draft) (_ *account, err error) {
	t.drafts = append(t.drafts, d)
	d.value, err = fromParts(d.parts)
	return d.value, err
}

func (t *remoteTx) editSession(_ context.Context, held session) (*account, error) {
	s := held.(*remoteSession)
	// Waiting for a second session could deadlock.
	if !slices.ContainsFunc(t.drafts, func(d *draft) bool { return d.session != nil }) {
		s.turn.Lock()
	} else if !s.turn.TryLock() {
		return nil, fault.New(fault.Busy, "")
	}
	if err := s.Err(); err != nil {
		s.turn.Unlock()
		return nil, err
	}
	return t.open(&draft{on: &pb.Basis{Lease: s.lease, Version: s.version.Load()}, parts: s.parts, session: s})
}

func (t *remoteTx) edit(ctx context.Context, id string) (*account, error) {
	reply, err := repeat(ctx, t.remote, api.Get, &pb.GetRequest{Kind: kindName, Id: id})
	if err != nil {
		return nil, err
	}
	r := reply.Record
	return t.open(&draft{on: &pb.Basis{Kind: kindName, Id: id, Version: r.Version, Stamp: r.Stamp}, parts: r.Parts})
}

func (t *remoteTx) read(ctx context.Context, id string) (account, error) {
	v, err := t.edit(ctx, id)
	if err != nil {
		return account{}, err
	}
	return *v, nil
}

func (t *remoteTx) send(_ context.Context, to string, parcel account) error {
	text, err := json.Marshal(parcel)
	t.request.Sends = append(t.request.Sends, &pb.Send{Kind: kindName, Id: to, Mailbox: mailboxName, Value: string(text)})
	return err
}

func (t *remoteTx) take(ctx context.Context, to, id string) (parcel account, err error) {
	letters, err := t.mail(ctx, to)
	if err != nil {
		return parcel, err
	}
	i := slices.IndexFunc(letters, func(l *pb.Letter) bool { return l.Id == id })
	if i < 0 {
		return parcel, fault.New(fault.NotFound, "")
	}
	t.request.Takes = append(t.request.Takes, &pb.Take{Kind: kindName, Id: to, Mailbox: mailboxName, LetterId: id})
	err = json.Unmarshal([]byte(letters[i].Value), &parcel)
	return parcel, err
}

func (t *remoteTx) commit(ctx context.Context) (*pb.Outcome, error) {
	t.request.RequestId = rand.Text()
	var written []*draft
	for _, d := range t.drafts {
		// Every write changes the stamp. Other parts may differ only in how they are spelled.
		if set := d.changes(); set["Stamp"] != "" || t.releasing != "" {
			written = append(written, d)
			t.request.Writes = append(t.request.Writes, &pb.Write{On: d.on, Schema: new(int32), Set: set, Release: t.releasing != ""})
		} else {
			t.request.Checks = append(t.request.Checks, d.on)
		}
	}
	outcome, err := t.deliver(ctx)
	if err == nil && outcome.Error != nil {
		err = fromWire(outcome.Error)
	}
	if s := t.sessionOf(err); s != nil && fault.CodeOf(err) == fault.Lost {
		s.end(fault.Lost)
	}
	for i, w := range outcome.GetWrites() {
		if s := written[i].session; s != nil {
			s.version.Store(w.Version)
			if maps.Copy(s.parts, t.request.Writes[i].Set); t.releasing != "" {
				s.end(t.releasing)
			}
		}
	}
	return outcome, err
}

// deliver repeats the transaction until it has an outcome. Now and then two copies race, and must get the same one.
func (t *remoteTx) deliver(ctx context.Context) (*pb.Outcome, error) {
	outcomes := make([]*pb.Outcome, 1, 2)
	if t.calls.Load()%raceEvery == 0 {
		outcomes = outcomes[:2]
	}
	err := each([]int{0, 1}[:len(outcomes)], func(i int) (err error) {
		outcomes[i], err = repeat(ctx, t.remote, commitOne, &t.request)
		return err
	})
	if last := outcomes[len(outcomes)-1]; err == nil && !proto.Equal(outcomes[0], last) {
		err = fmt.Errorf("two copies of %v had different outcomes: %v and %v", &t.request, outcomes[0], last)
	}
	return outcomes[0], err
}

// commitOne is api.Commit for one transaction, and fails if that has no outcome yet.
func commitOne(instance api, ctx context.Context, t *pb.Transaction) (*pb.Outcome, error) {
	reply, err := instance.Commit(ctx, &pb.CommitRequest{Transactions: []*pb.Transaction{t}})
	if err != nil {
		return nil, err
	}
	if reply.Outcomes[0].Error.GetRepeat() {
		return nil, errRepeat
	}
	return reply.Outcomes[0], nil
}
