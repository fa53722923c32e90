package console

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/admin"
)

// readTime is how long a page reads IDs or the log before it shows what it has, and offers to go on.
const readTime = 3 * time.Second

// indexRows is how many hits of each index the first page of a search shows.
const indexRows = 10

var escapes = regexp.MustCompile(`(?:\\u[0-9a-fA-F]{4})+`)

// unescape undoes what text and plain do to unseen characters.
func unescape(s string) string {
	return escapes.ReplaceAllStringFunc(s, func(run string) string {
		decoded, err := jsontext.AppendUnquote(nil, `"`+run+`"`)
		if err != nil {
			return run
		}
		return string(decoded)
	})
}

// spellings returns the ways to read typed text, which is not empty, with the likeliest first.
// An ID may end in a space or hold a backslash, but more often a pasted one has picked those up.
func spellings(typed string) (all []string) {
	trimmed := strings.TrimSpace(typed)
	for _, s := range []string{unescape(trimmed), trimmed, unescape(typed), typed} {
		if s != "" && !slices.Contains(all, s) {
			all = append(all, s)
		}
	}
	return all
}

// indexHits is what the page shows of one index.
type indexHits struct {
	admin.IndexPage
	Problem *problem
	More    string // the address of its next hits
}

// results is a page of a search. The first has every section. A later one goes on with the IDs, or with one index.
type results struct {
	admin.Filter
	Kinds    []string
	Text     string // as it was understood
	Named    []admin.Found
	Indexes  []indexHits
	IDs      *admin.IDPage
	First    bool
	Any      bool // something was found
	Patience time.Duration
	Pager    pager
}

func (c *console) search(v *visit, f admin.Filter, kinds []string) (err error) {
	ctx, only, started := v.Context(), v.query.Get("index"), time.Now()
	s := admin.Search{Kind: f.Kind, Spellings: spellings(f.Prefix), After: f.After, Limit: pageRows}
	page := results{Filter: f, Kinds: kinds, Text: s.Spellings[0], First: only == "" && f.After == "", Patience: c.readTime}
	if page.First {
		if page.Named, err = c.admin.Named(ctx, s); err != nil {
			return err
		}
	}
	if page.First || only != "" {
		inIndexes := s
		// Pages name an item as the asset "item/7f3a", and an index has only its ID.
		if _, id, _ := strings.Cut(page.Text, "/"); id != "" {
			inIndexes.Spellings = append(slices.Clone(s.Spellings), id)
		}
		if inIndexes.Deadline = started.Add(readTime); page.First {
			inIndexes.Limit = indexRows
		}
		all, err := c.admin.SearchIndexes(ctx, inIndexes, only)
		if err != nil {
			return err
		}
		for _, p := range all {
			hits := indexHits{IndexPage: p}
			if p.Err != nil {
				hits.Problem = describe(p.Err)
			} else if p.Next != "" {
				hits.More = link("/records", "kind", p.Kind, "q", f.Prefix, "index", p.Name, "after", p.Next)
			}
			page.Indexes, page.Any = append(page.Indexes, hits), page.Any || len(p.Hits) > 0
		}
	}
	if only == "" {
		s.Deadline = started.Add(c.readTime)
		ids, err := c.admin.SearchIDs(ctx, s)
		if err != nil {
			return err
		}
		page.IDs, page.Pager = &ids, v.pager("after", ids.Next, ids.Next != "")
		page.Any = page.Any || len(page.Named)+len(ids.Found) > 0
	}
	return v.show("search", "Search", page)
}
