package torture

import (
	"context"
	"errors"
	"log/slog"

	"github.com/custody/custody"
)

// local drives the Go library. It is its own transaction, since the context carries that.
type local struct {
	store    *custody.Store
	accounts *custody.Kind[account]
	parcels  *custody.Mailbox[account]
	roster   *custody.Kind[rosterItem]
	notes    *custody.Mailbox[rosterItem]
	founded  int // how many records it has created, if it is the auditor
}

func openLocal(ctx context.Context, address string, o custody.Options) (*local, error) {
	o.Logger = slog.New(slog.DiscardHandler)
	store, err := custody.Open(ctx, database(address), o)
	if err != nil {
		return nil, err
	}
	l := &local{store: store}
	if l.accounts, err = custody.NewKind(store, kindName, custody.KindOptions[account]{}); err == nil {
		l.parcels, err = custody.NewMailbox[account](l.accounts, mailboxName)
	}
	if err == nil {
		l.roster, err = custody.NewKind(store, rosterKind, custody.KindOptions[rosterItem]{})
	}
	if err == nil {
		l.notes, err = custody.NewMailbox[rosterItem](l.roster, rosterMailbox)
	}
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return l, nil
}

func (l *local) close() error { return l.store.Close() }

func (l *local) claim(ctx context.Context, id string, wait bool) (session, *account, error) {
	claim := l.accounts.TryClaim
	if wait {
		claim = l.accounts.Claim
	}
	s, err := claim(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	var first *account
	_ = s.View(ctx, func(a *account) { first = a }) // it fails only if the session has ended
	return s, first, nil
}

func (l *local) get(ctx context.Context, id string) (account, func(context.Context, account) error, error) {
	r, err := l.accounts.Get(ctx, id)
	return r.Value, func(ctx context.Context, a account) error {
		r.Value = a
		_, err := l.accounts.Put(ctx, r)
		return err
	}, err
}

func (l *local) letters(ctx context.Context, to string) (ids []string, err error) {
	for letter, err := range l.parcels.List(ctx, to) {
		if err != nil {
			return nil, err
		}
		ids = append(ids, letter.ID)
	}
	return ids, nil
}

func (l *local) transact(ctx context.Context, _ []session, fn func(context.Context, transaction) error) error {
	return l.store.Tx(ctx, func(ctx context.Context) error { return fn(ctx, l) })
}

func (l *local) once(ctx context.Context, _ []session, key string, fn func(context.Context, transaction) (int64, error)) (int64, error) {
	return custody.Once(ctx, l.store, key, key, func(ctx context.Context) (int64, error) { return fn(ctx, l) })
}

func (l *local) editSession(ctx context.Context, s session) (*account, error) {
	return s.(*custody.Session[account]).Edit(ctx)
}

func (l *local) edit(ctx context.Context, id string) (*account, error) {
	return l.accounts.Edit(ctx, id)
}

func (l *local) read(ctx context.Context, id string) (account, error) {
	r, err := l.accounts.Get(ctx, id)
	return r.Value, err
}

func (l *local) send(ctx context.Context, to string, parcel account) error {
	_, err := l.parcels.Send(ctx, to, parcel)
	return err
}

func (l *local) take(ctx context.Context, to, letter string) (account, error) {
	return l.parcels.Take(ctx, to, letter)
}

func (l *local) assert(ctx context.Context, s session, options ...custody.AssertOption) error {
	return l.store.Assert(ctx, s.(*custody.Session[account]).Lease(), options...)
}

func (l *local) editVault(ctx context.Context, id string, fn func(*account)) error {
	return l.store.Write(ctx, func(ctx context.Context, q custody.Querier) error {
		var a account
		if err := q.QueryRowContext(ctx, `SELECT stamp, gold FROM torture_vaults WHERE id = $1`, id).Scan(&a.Stamp, &a.Purse); err != nil {
			return err
		}
		fn(&a)
		_, err := q.ExecContext(ctx, `UPDATE torture_vaults SET stamp = $1, gold = $2 WHERE id = $3`, a.Stamp, a.Purse, id)
		return err
	})
}
