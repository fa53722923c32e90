package admin

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/search"
)

// Search asks for the records that some text names.
type Search struct {
	Kind      string   // "" for every kind
	Spellings []string // the ways to read the text, none empty, the likeliest first
	After     string   // the Next of the page before
	Limit     int      // of the records on a page
	Deadline  time.Time
}

// ids returns the spellings that can be an ID or a part of one.
func (s Search) ids() []string {
	return slices.DeleteFunc(slices.Clone(s.Spellings), func(id string) bool { return record.CheckID("", id) != nil })
}

// Named returns the records, deleted ones too, whose ID is one of the spellings.
func (a *Admin) Named(ctx context.Context, s Search) (named []Found, err error) {
	kinds := []string{s.Kind}
	if s.Kind == "" {
		if kinds, err = a.Kinds(ctx); err != nil {
			return nil, err
		}
	}
	for _, id := range s.ids() {
		for _, kind := range kinds {
			if f, err := a.Look(ctx, kind, id); err == nil {
				named = append(named, f)
			} else if fault.CodeOf(err) != fault.NotFound {
				return nil, err
			}
		}
	}
	return named, nil
}

// IDPage is one page of a search in IDs.
type IDPage struct {
	Found []Found
	Next  string // empty if the search is complete
	Cut   bool   // the deadline ended the page
	Read  int64  // how many IDs it looked at
}

// The passes of a search in IDs. A cursor is one of them and a Filter.After.
const (
	byStart = "start"
	byPart  = "part"
)

// leastRead is how many IDs a page looks at whatever its deadline, so that going on always gets further.
const leastRead = 64

// SearchIDs returns the records, deleted ones too, whose IDs hold a spelling in any case and Unicode form, less those that
// Named returns. First come the IDs that start with the likeliest spelling, which take no time to find. For the others
// it reads every head of the kinds, a page of the database at a time, until the deadline.
func (a *Admin) SearchIDs(ctx context.Context, s Search) (page IDPage, err error) {
	ids := s.ids()
	if len(ids) == 0 {
		return page, nil
	}
	holds, servers := holdsAny(ids), map[int64]*Server{}
	passes := []string{byStart, byPart}
	first, after, _ := strings.Cut(s.After, ":")
	if first == byPart {
		passes = passes[1:]
	} else if first != byStart && s.After != "" {
		return page, fault.New(fault.Invalid, "the address does not say where the search had got to; search again")
	}
	for _, pass := range passes {
		f := Filter{Kind: s.Kind, After: after}
		if pass == byStart {
			f.Prefix = ids[0]
		}
		ranges, err := a.ranges(ctx, f)
		if err != nil {
			return page, err
		}
		for _, heads := range ranges {
			heads.Tombstones = true
			for r, err := range a.core.Scan(ctx, heads) {
				if err != nil {
					return page, err
				}
				_, id := r.Key.Split()
				match := !slices.Contains(ids, id) && (pass == byStart || !strings.HasPrefix(id, ids[0]) && holds(id))
				if full := match && len(page.Found) == s.Limit; full || page.Read >= leastRead && time.Now().After(s.Deadline) {
					page.Next, page.Cut = pass+":"+after, !full
					return page, nil
				}
				if match {
					found, err := a.found(ctx, r, servers)
					if err != nil {
						return page, err
					}
					page.Found = append(page.Found, found)
				}
				if page.Read, after = page.Read+1, id; s.Kind == "" {
					after = string(r.Key)
				}
			}
		}
		after = ""
	}
	return page, nil
}

// holdsAny returns a test of whether text holds one of the parts, as a folding index compares them.
func holdsAny(parts []string) func(text string) bool {
	fold := func(s string) []byte {
		if !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf }) { // most IDs, and many times as fast
			return []byte(strings.ToLower(s))
		}
		return index.Fold([]byte(s))
	}
	var folded [][]byte
	for _, part := range parts {
		folded = append(folded, fold(part))
	}
	return func(text string) bool {
		whole := fold(text)
		return slices.ContainsFunc(folded, func(part []byte) bool { return bytes.Contains(whole, part) })
	}
}

// IndexPage is what one index has of a search.
type IndexPage struct {
	index.Definition
	Hits []Hit
	Next string // empty if the index has no more
	Err  error  // why it could not answer
}

// Hit is a record, and the key under which an index has it.
type Hit struct {
	Found
	Key []index.Value
}

// SearchIndexes asks each index whose first path can hold a spelling, or only the one with this name. A number must be
// equal, and text must start with the spelling. An index that cannot answer by the deadline says so in its page.
func (a *Admin) SearchIndexes(ctx context.Context, s Search, name string) (pages []IndexPage, err error) {
	searcher := search.New(a.core)
	set, err := searcher.Definitions(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithDeadline(ctx, s.Deadline)
	defer cancel()
	for _, ix := range set.All {
		if s.Kind != "" && ix.Kind != s.Kind || name != "" && ix.Name != name || set.Named(ix.Kind, ix.Name) != ix {
			continue
		}
		if queries := queriesOf(ix, s.Spellings); len(queries) > 0 {
			page := IndexPage{Definition: ix.Definition}
			page.Err = a.fill(ctx, searcher, &page, queries, s)
			pages = append(pages, page)
		}
	}
	return pages, nil
}

// queriesOf returns the queries for the spellings that an index's first path can hold. No two select the same entry.
func queriesOf(ix *index.Index, spellings []string) (queries []index.Query) {
	quoted := func(s string) jsontext.Value { return index.Value{Type: index.Text, Text: s}.JSON() }
	var wanted []index.Query
	for _, s := range spellings {
		if number := jsontext.Value(s); number.IsValid() && number.Kind() == '0' {
			wanted = append(wanted, index.Query{Equal: []jsontext.Value{number}})
		}
		if t := ix.Types[0]; t == index.Text || t == index.Any {
			wanted = append(wanted, index.Query{From: quoted(s), To: quoted(s + string(unicode.MaxRune))})
		}
	}
	var taken []engine.Seek
	for _, q := range wanted {
		seek, err := ix.Seek(q) // it refuses a value of another type, and one that is too long
		if err == nil && !slices.ContainsFunc(taken, func(t engine.Seek) bool { return seek.From < t.To && t.From < seek.To }) {
			queries, taken = append(queries, q), append(taken, seek)
		}
	}
	return queries
}

// fill finds the hits of a page. Its cursor is a dot for each query that is done, and the index's cursor in the next.
func (a *Admin) fill(ctx context.Context, searcher *search.Searcher, page *IndexPage, queries []index.Query, s Search) error {
	x, err := searcher.Open(ctx, page.Kind, page.Name)
	if err != nil {
		return err
	}
	after := strings.TrimLeft(s.After, ".")
	for i := len(s.After) - len(after); i < len(queries); i, after = i+1, "" {
		q := queries[i]
		q.After, q.Limit = after, s.Limit+1
		for hit, err := range x.Find(ctx, q, false) {
			if err != nil {
				return err
			} else if len(page.Hits) == s.Limit {
				page.Next = strings.Repeat(".", i) + after
				return nil
			}
			kind, id := hit.Key.Split()
			found, err := a.Look(ctx, kind, id)
			if err != nil {
				return err
			}
			page.Hits, after = append(page.Hits, Hit{found, index.Decode(hit.Value)}), x.Cursor(hit.Position)
		}
	}
	return nil
}
