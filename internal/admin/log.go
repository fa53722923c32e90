package admin

import (
	"context"
	"iter"
	"time"

	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/record"
)

// Commit is an entry of the log.
type Commit struct {
	ID           string        `json:"id"`
	Time         time.Time     `json:"time"`
	Members      []Member      `json:"members"`
	Transactions []Transaction `json:"transactions"` // several if they shared the commit
}

// Subject names a record, a letter to a record, or a Once key.
type Subject struct {
	Kind    string `json:"kind,omitzero"`
	ID      string `json:"id,omitzero"`
	Mailbox string `json:"mailbox,omitzero"`
	Letter  string `json:"letter,omitzero"`
	Once    string `json:"once,omitzero"`
}

// SubjectOf takes a key apart.
func SubjectOf(key record.Key) (s Subject) {
	if to, mailbox, letter, ok := key.Letter(); ok {
		key, s.Mailbox, s.Letter = to, mailbox, letter
	}
	if s.Kind, s.ID = key.Split(); s.Kind == record.OnceKind {
		return Subject{Once: s.ID}
	}
	return s
}

// Member is something that a commit wrote.
type Member struct {
	Subject
	Before    int64 `json:"before"` // its version, or 0 if it did not exist
	After     int64 `json:"after"`  // 0 if the commit removed it
	NoHistory bool  `json:"no_history,omitzero"`
}

// Transaction is one of those in a commit.
type Transaction struct {
	Name    string    `json:"name"`
	Server  string    `json:"server"`
	Actor   string    `json:"actor,omitzero"`
	Reason  string    `json:"reason,omitzero"`
	SQL     bool      `json:"sql,omitzero"`     // the game's SQL may have written
	Members []Subject `json:"members,omitzero"` // those that it wrote, if it shared the commit
	Assets  Assets    `json:"assets,omitzero"`
}

// NewCommit describes a stored entry.
func NewCommit(stored history.Commit) Commit {
	c := Commit{ID: stored.ID, Time: history.Time(stored.At)}
	for _, m := range stored.Members {
		c.Members = append(c.Members, Member{SubjectOf(m.Key), m.Before, m.After, m.NoHistory})
	}
	for _, t := range stored.Transactions {
		described := Transaction{Name: t.Name, Server: t.Server, Actor: t.Actor, Reason: t.Reason, SQL: t.SQL, Assets: newAssets(t.Assets)}
		for _, key := range t.Keys {
			described.Members = append(described.Members, SubjectOf(key))
		}
		c.Transactions = append(c.Transactions, described)
	}
	return c
}

// LogFilter selects commits. The zero LogFilter selects all.
type LogFilter struct {
	Since, Until time.Time // both inclusive
	Asset        string    // only the transactions that moved, minted or burned it, and of their assets only this one
	AnyFamily    bool      // an Asset such as "7f3a" also stands for "item/7f3a" and its like
	After        string    // the ID at which the previous page ended
	Descending   bool      // newest first
	Bound        *Bound    // nil for none
}

// Bound ends a reading of the log at a deadline, though never between two commits of one time or before the first.
type Bound struct {
	Deadline time.Time
	Unread   time.Time // set if the deadline ended it: the time of the next commit
}

// Log streams logged commits, oldest first unless f is Descending.
func (a *Admin) Log(ctx context.Context, f LogFilter) iter.Seq2[Commit, error] {
	return func(yield func(Commit, error) bool) {
		var previous int64
		for stored, err := range a.core.History.Log(ctx, history.LogRange{Since: micros(f.Since), Until: micros(f.Until), After: f.After, Descending: f.Descending}) {
			if err == nil && f.Bound != nil && previous != 0 && stored.At != previous && time.Now().After(f.Bound.Deadline) {
				f.Bound.Unread = history.Time(stored.At)
				return
			}
			previous = stored.At
			if c := NewCommit(stored); (err != nil || f.Asset == "" || c.about(f)) && !yield(c, err) {
				return
			}
		}
	}
}

// Commit returns the logged commit with this ID, or fault.NotFound.
func (a *Admin) Commit(ctx context.Context, id string) (Commit, error) {
	stored, err := a.core.History.Commit(ctx, id)
	return NewCommit(stored), err
}
