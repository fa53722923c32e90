package history

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// Store is what a Reader needs of an open store.
type Store interface {
	Load(context.Context, engine.Query) (record.Record, error)
	Scan(context.Context, engine.Range) iter.Seq2[record.Record, error]
	// Attempt runs a read with a time limit, and again after a transient fault.
	Attempt(context.Context, func(context.Context) error) error
}

// Rows is the reads of engine.History, for one query each.
type Rows interface {
	Notes(context.Context, engine.NoteRange) ([]engine.Note, error)
	Log(context.Context, record.Key) (engine.Note, error)
	Past(context.Context, engine.Moment) ([]engine.PastRow, error)
}

// Reader reads a store's history. Its methods retry transient faults, and hold nothing in the database between pages.
type Reader struct {
	store Store
	db    Rows
}

// NewReader returns a reader.
func NewReader(store Store, db Rows) *Reader { return &Reader{store, db} }

func (h *Reader) load(ctx context.Context, key record.Key, parts bool) (r record.Record, err error) {
	err = h.store.Attempt(ctx, func(ctx context.Context) error {
		r, err = h.store.Load(ctx, engine.Query{Key: key, Parts: parts})
		return err
	})
	return r, err
}

// Settings returns the settings as they are stored.
func (h *Reader) Settings(ctx context.Context) (Settings, error) {
	r, err := h.load(ctx, SettingsKey, true)
	if err != nil {
		return Settings{}, err
	}
	return SettingsOf(r)
}

// notes streams a range. Across keys, it may pass over a key's later notes once it has yielded one.
func notes[T any](ctx context.Context, h *Reader, r engine.NoteRange, decode func(engine.Note) (T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		r := r
		for r.Limit = 8; ; r.Limit = min(4*r.Limit, 512) {
			var page []engine.Note
			err := h.store.Attempt(ctx, func(ctx context.Context) (err error) {
				page, err = h.db.Notes(ctx, r)
				return err
			})
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, n := range page {
				if v, err := decode(n); !yield(v, err) || err != nil {
					return
				}
			}
			if len(page) < r.Limit {
				return
			}
			switch last := page[len(page)-1]; {
			case r.Key != "" && r.Descending:
				r.To = last.At - 1
			case r.Key != "":
				r.From = last.At + 1
			case r.Descending:
				r.Before = last.Key
			default:
				r.After = last.Key
			}
		}
	}
}

// Since streams a key's points that ended at or after a time, oldest first. Given a point's Ended, their commits are
// all the logged ones that have written the record since that point, unless one of them is a Gap or is Erased.
func (h *Reader) Since(ctx context.Context, key record.Key, ended int64) iter.Seq2[Point, error] {
	return notes(ctx, h, engine.NoteRange{Key: key, From: ended, To: math.MaxInt64}, decodePoint)
}

// State is a point, and where it came from as far as that is known.
type State struct {
	Point
	From Origin
}

// States streams a key's current state, whether or not it has a head, and then its points, newest first.
func (h *Reader) States(ctx context.Context, key record.Key) iter.Seq2[State, error] {
	return h.states(ctx, key, math.MaxInt64)
}

// states is States without the points that ended after a time. The origin of the first may then be unknown.
func (h *Reader) states(ctx context.Context, key record.Key, until int64) iter.Seq2[State, error] {
	return func(yield func(State, error) bool) {
		r, err := h.load(ctx, key, false)
		if err != nil {
			yield(State{}, err)
			return
		}
		s, before := State{Point: current(r)}, engine.NoteRange{Key: key, To: min(r.Changed, until), Descending: true}
		if r.Version == 0 {
			before.To = until
		}
		for p, err := range notes(ctx, h, before, decodePoint) {
			if err != nil {
				yield(State{}, err)
				return
			}
			if s.Version == 0 {
				s.Began = p.Ended
			}
			if p.Ended == s.Began {
				s.From = p.Origin
			} else if s.Held && !p.Gap { // a claim ends a point, so only the holder has written since
				s.From.Server = p.Server
			}
			if !yield(s, nil) {
				return
			}
			s = State{Point: p}
		}
		yield(s, nil)
	}
}

func current(r record.Record) Point {
	p := PointOf(r.Head)
	p.Key = r.Key
	return p
}

// PointOf describes the state that has this head.
func PointOf(h record.Head) Point {
	return Point{Version: h.Version, Began: h.Changed, Schema: h.Schema, Born: h.Born, Deleted: h.Deleted, Held: h.Holder > 0}
}

// Restorable is States without those that tell a reader nothing: before the first creation, or erased.
// Unless before is 0, it also leaves out those that began at or after it.
func (h *Reader) Restorable(ctx context.Context, key record.Key, before int64) iter.Seq2[State, error] {
	return func(yield func(State, error) bool) {
		before, until := cmp.Or(before, math.MaxInt64), int64(math.MaxInt64)
		if next, found, err := first(h.Since(ctx, key, before)); err != nil {
			yield(State{}, err)
			return
		} else if found {
			until = next.Ended
		}
		for s, err := range h.states(ctx, key, until) {
			if (err != nil || s.Version > 0 && !s.Erased && s.Began < before) && !yield(s, err) {
				return
			}
		}
	}
}

// PointAt returns a key's newest point that began no later than a time, which may be its current state or have no value.
// It returns fault.NotFound if history does not say what the key held, and an Erased point if it has been erased since.
// It does not look at the horizon.
func (h *Reader) PointAt(ctx context.Context, key record.Key, at int64) (Point, error) {
	r, err := h.load(ctx, key, false)
	if err != nil {
		return Point{}, err
	}
	return h.pointOfHeadAt(ctx, r, at)
}

// pointOfHeadAt is PointAt for a key whose head has just been loaded.
func (h *Reader) pointOfHeadAt(ctx context.Context, r record.Record, at int64) (Point, error) {
	key := r.Key
	if r.Version > 0 && r.Changed <= at {
		return current(r), nil
	}
	// The answer is the first point to end after the time if that had begun by then, and otherwise the one before it.
	next, later, err := first(h.Since(ctx, key, at+1))
	if err != nil || later && next.Began <= at {
		return next, err
	}
	last, earlier, err := first(notes(ctx, h, engine.NoteRange{Key: key, To: at, Descending: true}, decodePoint))
	switch {
	case err != nil:
		return last, err
	case !later && r.Version == 0:
		return current(r), nil
	case earlier && last.Erased: // its tombstone is a point, unless history has been off since
	case earlier:
		return last, nil
	}
	return Point{}, record.About(fault.New(fault.NotFound, "it has no restore point that old"), key)
}

func first[T any](all iter.Seq2[T, error]) (v T, found bool, err error) {
	for v, err := range all {
		return v, err == nil, err
	}
	return v, false, nil
}

// Before returns a member's point just before a commit, or fault.NotFound if that was not kept or has been erased.
func (h *Reader) Before(ctx context.Context, key record.Key, c Commit) (Point, error) {
	p, found, err := first(notes(ctx, h, engine.NoteRange{Key: key, From: c.At, To: c.At}, decodePoint))
	if err == nil && !found {
		err = gone(key)
	}
	return p, err
}

func gone(key record.Key) error {
	return record.About(fault.New(fault.NotFound, "the restore point is not in its history"), key)
}

// Read returns the record at a point, free and without a token. It has no parts unless the point Exists.
// It returns fault.NotFound if the point has been pruned or erased, or was a current state that has ended and was not kept.
func (h *Reader) Read(ctx context.Context, p Point) (record.Record, error) {
	r := record.Record{Key: p.Key, Head: record.Head{Version: p.Version, Changed: p.Began, Born: p.Born, Schema: p.Schema, Deleted: !p.Exists()}}
	if !p.Exists() {
		return r, nil
	}
	if p.Ended == 0 {
		now, err := h.load(ctx, p.Key, true)
		if err != nil || now.Version == p.Version && now.Changed == p.Began {
			r.Parts = now.Parts
			return r, err
		}
		ended, found, err := first(h.Since(ctx, p.Key, p.Began+1))
		if err != nil {
			return r, err
		} else if !found || ended.Began != p.Began || ended.Erased {
			return r, gone(p.Key)
		}
		p = ended
	}
	var rows []engine.PastRow
	err := h.store.Attempt(ctx, func(ctx context.Context) (err error) {
		rows, err = h.db.Past(ctx, engine.Moment{Key: p.Key, At: p.Ended})
		return err
	})
	if err != nil {
		return r, err
	}
	if !slices.ContainsFunc(rows, func(row engine.PastRow) bool { return row.Name == "" && row.At == p.Ended }) {
		return r, gone(p.Key)
	}
	// A part was as its first later copy shows it, or else as it is now. Nothing after a copy of the whole record counts.
	until := int64(math.MaxInt64)
	if i := slices.IndexFunc(rows, func(row engine.PastRow) bool { return row.Name == engine.WholeRow }); i >= 0 {
		until = rows[i].At
	}
	for _, row := range rows {
		if name, isPart := strings.CutPrefix(row.Name, engine.PartRow); isPart && row.At <= until && len(row.Data) > 0 {
			r.Parts = append(r.Parts, record.Part{Name: name, Data: row.Data})
		}
	}
	return r, nil
}

// At returns a record at its newest point not after a time. It returns fault.NotFound if it had no value then,
// and fault.Invalid for a time before the horizon.
func (h *Reader) At(ctx context.Context, key record.Key, at int64) (record.Record, error) {
	settings, err := h.Settings(ctx)
	if err == nil {
		err = settings.Reaches(at)
	}
	if err != nil {
		return record.Record{}, err
	}
	r, err := h.load(ctx, key, false)
	if err == nil && r.Exists() && r.Changed <= at { // the current state must be read in one piece with its head
		r, err = h.load(ctx, key, true)
	}
	if err == nil && r.Changed <= at {
		err = r.Readable()
	} else if err == nil {
		var p Point
		if p, err = h.pointOfHeadAt(ctx, r, at); err == nil {
			r, err = h.Read(ctx, p)
		}
	}
	if err == nil && !r.Exists() {
		err = fault.New(fault.NotFound, "it had no value at that time")
	}
	r.Holder, r.Token = 0, 0
	return r, err
}

// LogRange selects commits.
type LogRange struct {
	Since, Until int64  // both inclusive; an Until of 0 is open
	After        string // the ID at which the previous page ended
	Descending   bool
}

// Log streams logged commits in the order of their times. A commit shows once it is durable, a little after its time.
func (h *Reader) Log(ctx context.Context, l LogRange) iter.Seq2[Commit, error] {
	r := engine.NoteRange{After: logPrefix + record.Key(timePrefix(l.Since)), Before: logPrefix.End(), To: math.MaxInt64, Descending: l.Descending}
	if l.Until != 0 {
		r.Before = logPrefix + record.Key(timePrefix(l.Until+1))
	}
	if after := logPrefix + record.Key(l.After); l.After != "" && l.Descending {
		r.Before = min(r.Before, after)
	} else {
		r.After = max(r.After, after)
	}
	if err := record.CheckText("the commit's ID", l.After, record.MaxName); err != nil {
		return func(yield func(Commit, error) bool) { yield(Commit{}, err) }
	}
	return notes(ctx, h, r, decodeCommit)
}

// Commit returns the entry with this ID, or fault.NotFound.
func (h *Reader) Commit(ctx context.Context, id string) (Commit, error) {
	if err := record.CheckName("the commit's ID", id); err != nil {
		return Commit{}, err
	}
	var n engine.Note
	err := h.store.Attempt(ctx, func(ctx context.Context) (err error) {
		n, err = h.db.Log(ctx, logPrefix+record.Key(id))
		return err
	})
	if err != nil {
		return Commit{}, err
	} else if n.Key == "" {
		return Commit{}, fault.New(fault.NotFound, "the log has no commit %q", id)
	}
	return decodeCommit(n)
}

// Changed streams each record, letter and Once key that has been written after a time, once: first those that have a head,
// and then those that have none any more. It reads every head of the store.
func (h *Reader) Changed(ctx context.Context, after int64) iter.Seq2[record.Key, error] {
	return func(yield func(record.Key, error) bool) {
		listed := map[record.Key]bool{} // the letters and Once keys that have a head
		for r, err := range h.store.Scan(ctx, engine.Range{Tombstones: true}) {
			if (err != nil || r.Changed > after && r.Key.HasHistory()) && !yield(r.Key, err) || err != nil {
				return
			}
			if r.Changed > after && r.Key.Reserved() {
				listed[r.Key] = true
			}
		}
		for _, kind := range []string{record.MailKind, record.OnceKind} {
			for key, err := range h.Keys(ctx, record.NewKey(kind, ""), after) {
				if listed[key] {
					continue
				}
				var r record.Record
				if err == nil {
					r, err = h.load(ctx, key, false)
				}
				if r.Version == 0 && !yield(key, err) || err != nil {
					return
				}
			}
		}
	}
}

// Keys streams, in order, the keys with this prefix that have a point which ended after a time.
func (h *Reader) Keys(ctx context.Context, prefix record.Key, after int64) iter.Seq2[record.Key, error] {
	return func(yield func(record.Key, error) bool) {
		var last record.Key
		r := engine.NoteRange{After: prefix, Before: prefix.End(), From: after + 1, To: math.MaxInt64}
		for key, err := range notes(ctx, h, r, func(n engine.Note) (record.Key, error) { return n.Key, nil }) {
			if (err != nil || key != last) && !yield(key, err) {
				return
			}
			last = key
		}
	}
}
