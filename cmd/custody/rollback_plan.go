package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/custody/custody/internal/rollback"
)

func planSize(p *rollback.Plan) string {
	count := func(n int, noun string) string {
		if n != 1 {
			noun += "s"
		}
		return fmt.Sprint(n, " ", noun)
	}
	return count(len(p.Records), "record") + ", " + count(len(p.Letters), "letter") + " and " + count(len(p.Once), "once-key")
}

// printPlan shows up to limit lines of each part of a plan, or all if that is 0.
func printPlan(w io.Writer, p *rollback.Plan, limit uint) {
	_ = say(w, "Going back to %s changes %s.", exact(p.Request.To), planSize(p))
	section(w, "Records", p.Records, len(p.Records), limit, func(m rollback.Member) []any {
		what := map[rollback.Effect]string{rollback.Reverts: "goes back to ", rollback.Returns: "is undeleted, as of "}[m.Effect] + exact(m.To)
		if m.Effect == rollback.Vanishes {
			what = "is deleted"
		} else if m.To.IsZero() {
			what = "stays deleted"
		}
		if m.Online {
			what += " (online)"
		}
		return []any{m.Ref, what, amounts(m.Gains), via(m)}
	})
	section(w, "Letters", p.Letters, len(p.Letters), limit, func(m rollback.Member) []any {
		return []any{m.Ref, m.Effect, amounts(m.Gains), via(m)}
	})
	section(w, "Once-keys", p.Once, len(p.Once), limit, func(m rollback.Member) []any {
		if m.Effect == rollback.Vanishes {
			return []any{m.Ref, "is undone, and may be delivered again", via(m)}
		}
		return []any{m.Ref, m.Effect, via(m)}
	})
	title := "Commits that are undone"
	if p.Request.Alone {
		title = "Commits that are undone for this record alone; their other members keep what they got, which duplicates it"
	}
	section(w, title, p.Commits, p.CommitCount, limit, func(c rollback.Commit) []any {
		var members []string
		for _, key := range c.Keys {
			members = append(members, rollback.Ref{Key: key}.String())
		}
		if rest := c.Members - len(c.Keys); rest > 0 {
			members = append(members, fmt.Sprintf("and %d more", rest))
		}
		return []any{c.ID, exact(c.At), strings.Join(c.Names, ", "), strings.Join(members, ", ")}
	})
	section(w, "Earlier rollbacks that are undone, so that what they removed can come back", p.Reinstates, len(p.Reinstates), limit, oneCell)
	section(w, "Changes in supply", slices.Sorted(maps.Keys(p.Supply)), len(p.Supply), limit, func(asset string) []any {
		return []any{asset, fmt.Sprintf("%+d", p.Supply[asset])}
	})
	section(w, "Cannot be undone, and needs --force", p.Obstacles, len(p.Obstacles), limit, oneCell)
	section(w, "Clashes, which stop the rollback", p.Clashes, len(p.Clashes), limit, oneCell)
	if len(p.Request.Keep) > 0 {
		fmt.Fprintln(w)
		_ = say(w, "Kept as they are: %s. The amounts above do not allow for that.", strings.Join(p.Request.Keep, ", "))
	}
	fmt.Fprintln(w)
}

func oneCell[T any](item T) []any { return []any{item} }

// section prints a titled table of the first of total items, unless there are none.
func section[T any](w io.Writer, title string, items []T, total int, limit uint, cells func(T) []any) {
	if total == 0 {
		return
	}
	fmt.Fprintf(w, "\n%s:\n", title)
	t, shown := newTable(w), items[:min(cmp.Or(limit, uint(total)), uint(len(items)))]
	for _, item := range shown {
		t.row(append([]any{""}, cells(item)...)...)
	}
	_ = t.Flush()
	if len(shown) < total {
		fmt.Fprintf(w, "  and %d more\n", total-len(shown))
	}
}

func via(m rollback.Member) string {
	if m.Via == "" {
		return ""
	}
	return "through " + m.Via
}

func amounts(gains map[string]int64) string {
	const most = 6
	var words []string
	for _, asset := range slices.Sorted(maps.Keys(gains)) {
		words = append(words, fmt.Sprintf("%+d %s", gains[asset], asset))
	}
	if len(words) > most {
		words = append(words[:most], fmt.Sprintf("and %d more", len(words)-most))
	}
	return strings.Join(words, ", ")
}
