package console

import (
	"html/template"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/admin"
)

// Limits of the diffs on one page. Each part gets an equal share, so that a large one hides no other.
const (
	maxDiffLines = 4000
	maxDiffBytes = 2 * maxEditable
)

type diff struct {
	Part  string
	Hunks [][]diffLine
	Cut   bool
}

type diffLine struct {
	Kind     string // "delete", "insert" or "equal"
	Old, New int    // line numbers
	HTML     template.HTML
}

func diffs(changes []admin.Change) ([]diff, error) { return sharedDiffs(changes, 1) }

// sharedDiffs is diffs for one of several sets of changes on a page.
func sharedDiffs(changes []admin.Change, sets int) (all []diff, err error) {
	for _, change := range changes {
		d, err := newDiff(change, maxDiffLines/sets/len(changes), maxDiffBytes/sets/len(changes))
		if err != nil {
			return nil, err
		}
		all = append(all, d)
	}
	return all, nil
}

func newDiff(c admin.Change, maxLines, room int) (diff, error) {
	lines := func(data []byte) string {
		if data == nil {
			return ""
		}
		return source(data) + "\n"
	}
	before, after := lines(c.Old), lines(c.New)
	unified, err := udiff.ToUnifiedDiff("", "", before, udiff.Lines(before, after), udiff.DefaultContextLines)
	d, shown := diff{Part: c.Name}, 0
	for _, hunk := range unified.Hunks {
		var rows []diffLine
		from, to := hunk.FromLine, hunk.ToLine
		for _, line := range hunk.Lines {
			if d.Cut = d.Cut || shown == maxLines; d.Cut {
				break
			}
			var content string
			content, d.Cut = cut(strings.TrimSuffix(line.Content, "\n"), room)
			shown, room = shown+1, room-len(content)
			row := diffLine{Kind: line.Kind.String(), HTML: highlight(content)}
			if line.Kind != udiff.Insert {
				row.Old, from = from, from+1
			}
			if line.Kind != udiff.Delete {
				row.New, to = to, to+1
			}
			rows = append(rows, row)
		}
		if rows != nil {
			d.Hunks = append(d.Hunks, rows)
		}
	}
	return d, err
}

// between returns the parts in which two JSON objects differ. An empty value stands for an empty object.
func between(before, after jsontext.Value) (changes []admin.Change, err error) {
	var sides [2]map[string]jsontext.Value
	for i, object := range []jsontext.Value{before, after} {
		if len(object) > 0 {
			if err := json.Unmarshal(object, &sides[i]); err != nil {
				return nil, err
			}
		}
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(sides[0])), maps.Keys(sides[1]))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if !admin.Equal(sides[0][name], sides[1][name]) {
			changes = append(changes, admin.Change{Name: name, Old: sides[0][name], New: sides[1][name]})
		}
	}
	return changes, nil
}
