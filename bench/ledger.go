package main

import (
	"errors"
	"fmt"
	"iter"
	"reflect"
	"sync/atomic"

	"github.com/custody/custody"
)

var errNotStored = errors.New("the database does not hold what was acknowledged")

// id names record i, so that IDs sort as their numbers do.
func id(i int) string { return fmt.Sprintf("p%08d", i) }

// records streams a side's stored records in the order of their IDs.
type records[T any] = iter.Seq2[custody.Record[T], error]

// A ledger notes the acknowledged changes to records 0 to n-1, apart from the side that makes them.
type ledger[T any] struct {
	shape[T]
	ids   []string
	added []atomic.Int64
}

func newLedger[T any](sh shape[T], n int) *ledger[T] {
	l := &ledger[T]{shape: sh, ids: make([]string, n), added: make([]atomic.Int64, n)}
	for i := range l.ids {
		l.ids[i] = id(i)
	}
	return l
}

// note counts a change of record i by n if err is nil, and returns err.
func (l *ledger[T]) note(i int, n int64, err error) error {
	if err == nil {
		l.added[i].Add(n)
	}
	return err
}

func (l *ledger[T]) audit(stored records[T]) error {
	return audit(stored, len(l.ids), func(i int) T {
		v := l.build(i)
		if n := l.added[i].Load(); n != 0 {
			l.add(&v, n)
		}
		return v
	})
}

// audit fails unless stored is exactly records 0 to n-1, each equal to want's in every field.
func audit[T any](stored records[T], n int, want func(i int) T) error {
	i := 0
	for r, err := range stored {
		switch {
		case err != nil:
			return err
		case i >= n || r.ID != id(i):
			return fmt.Errorf("%w: %s stands in place %d of %d", errNotStored, r.ID, i, n)
		case !reflect.DeepEqual(r.Value, want(i)):
			return fmt.Errorf("%w: %s differs", errNotStored, r.ID)
		}
		i++
	}
	return expect("records", i, n)
}

func expect[N int | int64](what string, got, want N) error {
	if got != want {
		return fmt.Errorf("%w: %d %s, and not %d", errNotStored, got, what, want)
	}
	return nil
}

// numbered presents values as records 0 to n-1.
func numbered[T any](values []T) records[T] {
	return func(yield func(custody.Record[T], error) bool) {
		for i, v := range values {
			if !yield(custody.Record[T]{ID: id(i), Value: v}, nil) {
				return
			}
		}
	}
}
