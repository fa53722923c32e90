package admin

import (
	"context"
	"iter"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/catalog"
	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/search"
)

// Index is a definition and how it stands.
type Index struct {
	index.Definition
	State   string   `json:"state"`            // built, building, checking (for migrations) or dropping
	Passed  int64    `json:"passed,omitzero"`  // records, while it is building or checking
	Servers []string `json:"servers,omitzero"` // the live ones that have declared it
}

// Indexes lists the indexes of a kind, or of all kinds if it is empty.
func (a *Admin) Indexes(ctx context.Context, kind string) iter.Seq2[Index, error] {
	return func(yield func(Index, error) bool) {
		s := search.New(a.core)
		set, err := s.Definitions(ctx)
		if err != nil {
			yield(Index{}, err)
			return
		}
		for _, ix := range set.All {
			if kind != "" && ix.Kind != kind {
				continue
			}
			shown, err := a.describeIndex(ctx, s, ix)
			if !yield(shown, err) || err != nil {
				return
			}
		}
	}
}

func (a *Admin) describeIndex(ctx context.Context, s *search.Searcher, ix *index.Index) (Index, error) {
	shown := Index{Definition: ix.Definition, State: "built"}
	switch {
	case ix.Dropped:
		shown.State = "dropping"
	case !ix.Built:
		shown.State = "building"
	case !ix.Ready():
		shown.State = "checking"
	}
	holders, err := a.core.Holders(ctx)
	for _, h := range holders {
		if !h.Expired && slices.Contains(ix.Users, h.ID) {
			shown.Servers = append(shown.Servers, h.Name)
		}
	}
	if err == nil && !ix.Ready() {
		shown.Passed, err = s.Passed(ctx, ix)
	}
	return shown, err
}

// CreateIndex declares and builds an index. If d has no types, it takes them from the kind's newest declared type,
// which must have the paths. It calls passed as the build goes on.
func (a *Admin) CreateIndex(ctx context.Context, d index.Definition, passed func(records int64)) (index.Definition, error) {
	var entry *catalog.Entry
	err := a.core.Retry.Do(ctx, func() (err error) {
		entry, err = catalog.Read(ctx, a.core, catalog.Subject{Kind: d.Kind}, nil)
		return err
	})
	if err != nil {
		return d, err
	}
	var newest catalog.Type
	if len(entry.Types) > 0 {
		newest = entry.Types[0]
	}
	if d.Schema = newest.Schema; d.Types == nil && newest.JSONSchema == nil {
		d.Types = slices.Repeat([]index.Type{index.Any}, len(d.Paths))
	} else if d.Types == nil {
		if d.Types, err = index.TypesOf(newest.JSONSchema, d.Paths); err != nil {
			return d, err
		}
	}
	_, err = search.New(a.core).Declare(ctx, search.Declaration{Definition: d, Progress: passed})
	return d, err
}

// Match is an entry that a query found.
type Match struct {
	ID     string           `json:"id"`
	Key    []jsontext.Value `json:"key"`
	Cursor string           `json:"cursor"`
	Value  jsontext.Value   `json:"value,omitzero"` // of the record, if it was asked for
}

// Find streams the matches of a query, with their records' values if whole is set.
func Find(ctx context.Context, x *search.Index, q index.Query, whole bool) iter.Seq2[Match, error] {
	return func(yield func(Match, error) bool) {
		for hit, err := range x.Find(ctx, q, whole) {
			m := Match{Key: index.JSON(hit.Value), Cursor: x.Cursor(hit.Position)}
			if _, m.ID = hit.Key.Split(); whole {
				m.Value = Join(hit.Record.Parts)
			}
			if !yield(m, err) {
				return
			}
		}
	}
}
