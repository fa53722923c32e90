package torture

import (
	"context"

	"github.com/custody/custody"
)

// driver is how a worker reaches Custody. Its errors carry Custody's codes, and mean what they mean in the Go API.
type driver interface {
	// claim returns a session and the value that it began with, which is nil if the session has ended already.
	claim(ctx context.Context, id string, wait bool) (session, *account, error)
	// get returns a record as last saved, and a function that stores another value if the record is still unchanged.
	get(ctx context.Context, id string) (account, func(context.Context, account) error, error)
	// letters returns the IDs of the letters that wait for a record.
	letters(ctx context.Context, to string) ([]string, error)
	// rosterRecords lists the whole roster.
	rosterRecords(ctx context.Context) ([]rosterItem, error)
	// rosterLetters lists the whole mailbox of one of its records.
	rosterLetters(ctx context.Context, owner string) ([]rosterItem, error)
	// transact commits what fn does, and may run it again. fn edits no sessions but these.
	transact(ctx context.Context, sessions []session, fn func(context.Context, transaction) error) error
	// once is transact, at most once for a key. It returns the result of the run that committed.
	once(ctx context.Context, sessions []session, key string, fn func(context.Context, transaction) (int64, error)) (int64, error)
	// close ends every session.
	close() error
}

// session is a claimed record. The exported methods are those of custody.Session.
type session interface {
	Update(context.Context, func(*account) error) error
	Save(context.Context) error
	Release(context.Context) error
	Wanted() <-chan struct{}
	Done() <-chan struct{}
	Err() error
}

// transaction is one run of a transaction's function.
type transaction interface {
	editSession(context.Context, session) (*account, error)
	edit(ctx context.Context, id string) (*account, error)
	read(ctx context.Context, id string) (account, error)
	send(ctx context.Context, to string, parcel account) error
	take(ctx context.Context, to, letter string) (account, error)
}

// sqlTransaction is the transaction of a driver that can run the game's SQL.
type sqlTransaction interface {
	assert(ctx context.Context, s session, options ...custody.AssertOption) error
	editVault(ctx context.Context, id string, fn func(*account)) error
}
