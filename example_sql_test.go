package custody_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/custody/custody"
)

// openLedger opens a store whose database has a table of the game's own.
func openLedger() (store *custody.Store, cleanUp func()) {
	store, cleanUp = openStore()
	orDie(store.Write(context.Background(), func(ctx context.Context, q custody.Querier) error {
		_, err := q.ExecContext(ctx, `CREATE TABLE ledger (player TEXT, gold BIGINT CONSTRAINT no_debt CHECK (gold >= 0))`)
		return err
	}))
	return store, cleanUp
}

func ExampleStore_Write() {
	store, cleanUp := openLedger()
	defer cleanUp()

	err := store.Write(context.Background(), func(ctx context.Context, q custody.Querier) error {
		_, err := q.ExecContext(ctx, `INSERT INTO ledger VALUES ($1, $2)`, "alice", -5)
		return err
	})
	if e, ok := errors.AsType[*custody.Error](err); ok {
		fmt.Println(errors.Is(err, custody.ErrCheck), e.Constraint)
	}
	// Output: true no_debt
}

func ExampleQueryAll() {
	store, cleanUp := openLedger()
	defer cleanUp()

	type Entry struct {
		Player string
		Gold   int
	}
	var entries []Entry
	orDie(store.Write(context.Background(), func(ctx context.Context, q custody.Querier) (err error) {
		entries, err = custody.QueryAll[Entry](ctx, q, `INSERT INTO ledger VALUES ($1, $3), ($2, $3) RETURNING *`, "alice", "bob", 10)
		return err
	}))
	fmt.Println(entries)
	// Output: [{alice 10} {bob 10}]
}

func ExampleStore_Assert() {
	store, cleanUp := openLedger()
	defer cleanUp()
	ctx := context.Background()

	// The record holds no data. It only says who may write the player's rows.
	players := sure(custody.NewKind(store, "player", custody.KindOptions[struct{}]{}))
	sure(players.Create(ctx, "alice", struct{}{}))
	lease := sure(players.Claim(ctx, "alice")).Lease()

	reward := func(ctx context.Context, q custody.Querier) error {
		if err := store.Assert(ctx, lease); err != nil {
			return err
		}
		_, err := q.ExecContext(ctx, `INSERT INTO ledger VALUES ('alice', 10)`)
		return err
	}
	fmt.Println(store.Write(ctx, reward))

	sure(players.Claim(ctx, "alice")) // she logs in again
	fmt.Println(errors.Is(store.Write(ctx, reward), custody.ErrLost))
	// Output:
	// <nil>
	// true
}

func ExampleStore_Stats() {
	store, cleanUp := openLedger()
	defer cleanUp()

	err := store.Read(context.Background(), func(ctx context.Context, q custody.Querier) error {
		_, err := custody.QueryScalar[int](ctx, q, `SELECT gold FROM ledger WHERE player = $1`, "nobody")
		return err
	}, custody.Name("balance"))

	balance := store.Stats().Operations["balance"]
	fmt.Println(errors.Is(err, custody.ErrNotFound), balance.Count, balance.Errors)
	// Output: true 1 1
}
