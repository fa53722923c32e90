package batch

import (
	"context"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// History answers concurrent reads of history in shared round trips. Its methods are those of engine.History, for one query each.
type History struct {
	db    engine.History
	notes reads[engine.NoteRange, []engine.Note]
	logs  reads[record.Key, engine.Note]
	past  reads[engine.Moment, []engine.PastRow]
}

// NewHistory starts a reader that allows timeout for a round trip.
func NewHistory(db engine.Engine, timeout time.Duration) *History {
	h := &History{db: db}
	if db.Traits().Sharded() {
		h.notes.key = func(r engine.NoteRange) record.Key { return r.Key }
		h.past.key = func(m engine.Moment) record.Key { return m.Key }
	}
	h.notes.start(db, db.Notes, timeout)
	h.logs.start(db, db.Logs, timeout)
	h.past.start(db, db.Past, timeout)
	return h
}

// Close fails what is queued and waits for what is in flight.
func (h *History) Close() {
	h.notes.close()
	h.logs.close()
	h.past.close()
}

// Notes returns the start of a range.
func (h *History) Notes(ctx context.Context, r engine.NoteRange) ([]engine.Note, error) {
	if r.Key == "" { // a search across keys can take long, so nothing waits with it
		return only(h.db.Notes(ctx, []engine.NoteRange{r}))
	}
	return h.notes.one(ctx, r)
}

// Log returns the entry of the log that a key names, or a zero Note.
func (h *History) Log(ctx context.Context, key record.Key) (engine.Note, error) {
	return h.logs.one(ctx, key)
}

// Past returns the rows from which a key's value at a time is made.
func (h *History) Past(ctx context.Context, m engine.Moment) ([]engine.PastRow, error) {
	return h.past.one(ctx, m)
}
