package admin

import (
	"context"
	"iter"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/record"
)

// Point is a restore point, or a record's current state.
type Point struct {
	Version int64     `json:"version"`
	Time    time.Time `json:"time"`
	Commit  string    `json:"commit,omitzero"` // the logged commit that stored it
	Name    string    `json:"name,omitzero"`   // of the operation, if it is known
	Server  string    `json:"server,omitzero"`
	Schema  int32     `json:"schema"`
	Deleted bool      `json:"deleted,omitzero"`
}

func newPoint(s history.State) Point {
	return Point{s.Version, history.Time(s.Began), s.From.Commit, s.From.Name, s.From.Server, s.Schema, s.Deleted}
}

// Revision is a point, and how it differs from the one before it. The oldest has all its parts in New.
type Revision struct {
	Point
	Old     jsontext.Value `json:"old"` // an object of the parts that were changed or removed
	New     jsontext.Value `json:"new"` // an object of the parts that were changed or added
	Changes []Change       `json:"-"`   // the same, in name order
	Parts   []record.Part  `json:"-"`   // the whole value, in name order
	Ended   time.Time      `json:"-"`   // when the record was next written; zero for its current state
	Gap     bool           `json:"-"`   // it was then written without history
	Oldest  bool           `json:"-"`
}

// pastValue is a point and its parts.
type pastValue struct {
	Point
	stored history.Point
	parts  []record.Part
}

// pastValues streams a key's points that began before a time, newest first, with their parts.
func (a *Admin) pastValues(ctx context.Context, key record.Key, before int64) iter.Seq2[pastValue, error] {
	return func(yield func(pastValue, error) bool) {
		for s, err := range a.core.History.Restorable(ctx, key, before) {
			var r record.Record
			if err == nil {
				if r, err = a.core.History.Read(ctx, s.Point); fault.CodeOf(err) == fault.NotFound {
					continue // it was pruned or overwritten meanwhile
				}
			}
			sortParts(r.Parts)
			if !yield(pastValue{newPoint(s), s.Point, r.Parts}, record.About(err, key)) || err != nil {
				return
			}
		}
	}
}

// History streams a record's current state and restore points, newest first. Unless before is zero, it leaves out those
// that were stored at or after it. It yields fault.NotFound for an ID that was never used.
func (a *Admin) History(ctx context.Context, kind, id string, before time.Time) iter.Seq2[Revision, error] {
	key, err := record.KeyOf(kind, id)
	if err != nil {
		return failed[Revision](err)
	}
	return func(yield func(Revision, error) bool) {
		var newer *pastValue
		for older, err := range a.pastValues(ctx, key, micros(before)) {
			if err != nil {
				yield(Revision{}, err)
				return
			}
			if newer != nil && !yield(newer.since(older.parts), nil) {
				return
			}
			newer = &older
		}
		if newer != nil {
			oldest := newer.since(nil)
			oldest.Oldest = true
			yield(oldest, nil)
		} else if before.IsZero() {
			yield(Revision{}, record.About(fault.New(fault.NotFound, ""), key))
		}
	}
}

func (v *pastValue) since(older []record.Part) Revision {
	changed := record.Diff(older, v.parts)
	sortParts(changed)
	r := Revision{Point: v.Point, Old: Join(partsNamed(older, changed)), New: Join(partsNamed(v.parts, changed))}
	if r.Parts, r.Gap = v.parts, v.stored.Gap; v.stored.Ended != 0 {
		r.Ended = history.Time(v.stored.Ended)
	}
	for _, p := range changed {
		r.Changes = append(r.Changes, Change{p.Name, record.PartData(older, p.Name), p.Data})
	}
	return r
}

// micros returns 0 for the zero time, and 1 for any other that is not after 1970.
func micros(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return max(t.UnixMicro(), 1)
}

// Past is a record at a restore point.
type Past struct {
	Summary
	Value jsontext.Value `json:"value"`
}

// At reads a record at its newest restore point not after a time.
func (a *Admin) At(ctx context.Context, kind, id string, t time.Time) (Past, error) {
	key, err := record.KeyOf(kind, id)
	if err != nil {
		return Past{}, err
	}
	r, err := a.core.History.At(ctx, key, t.UnixMicro())
	if err != nil {
		return Past{}, record.About(err, key)
	}
	sortParts(r.Parts)
	return Past{Summary{Kind: kind, ID: id, Version: r.Version, Schema: r.Schema, Changed: changedAt(r.Head)}, Join(r.Parts)}, nil
}

// HistorySettings are the settings of a store's history.
type HistorySettings struct {
	Off        bool     `json:"off"`
	KeepMS     int64    `json:"keep_ms"`
	IntervalMS int64    `json:"interval_ms"`
	Except     []string `json:"except"` // kinds without history
}

// NewHistorySettings describes stored settings.
func NewHistorySettings(s history.Settings) HistorySettings {
	return HistorySettings{s.Off, s.Keep.Milliseconds(), s.Interval.Milliseconds(), s.Except}
}

// Retention is the settings of history, and the earliest time that it answers for.
type Retention struct {
	HistorySettings
	Horizon time.Time
}

// Retention costs one read.
func (a *Admin) Retention(ctx context.Context) (Retention, error) {
	s, err := a.core.History.Settings(ctx)
	return Retention{NewHistorySettings(s), history.Time(s.Horizon(time.Now()))}, err
}

// HistoryStatus describes a store's history.
type HistoryStatus struct {
	HistorySettings
	Bytes   int64     `json:"bytes"`
	Reaches time.Time `json:"reaches,omitzero"` // the horizon, or the oldest change that is kept if that is later; zero if there is none
}

func (a *Admin) historyStatus(ctx context.Context) (HistoryStatus, error) {
	settings, err := a.core.History.Settings(ctx)
	if err != nil {
		return HistoryStatus{}, err
	}
	bytes, oldest, err := a.core.HistoryExtent(ctx)
	s := HistoryStatus{HistorySettings: NewHistorySettings(settings), Bytes: bytes}
	if oldest != 0 {
		s.Reaches = history.Time(max(oldest, settings.Horizon(time.Now())))
	}
	return s, err
}
