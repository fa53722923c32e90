package dump

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/custody/custody/internal/catalog"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// NewKind is a kind of the input that the store has neither declared nor stored.
type NewKind struct {
	Kind    string `json:"new_kind"`
	Nearest string `json:"nearest"` // of the store's kinds
}

func distance(a, b string) int {
	return levenshtein.ComputeDistance(strings.ToLower(a), strings.ToLower(b))
}

// Mistyped reports whether the two are so alike that the nearest was probably meant.
func (k NewKind) Mistyped() bool { return distance(k.Kind, k.Nearest) <= min(2, len(k.Nearest)/3) }

// NewKinds returns those of s.Kinds that the store does not know. It returns none for a store that knows no kind.
func (s *Staged) NewKinds(ctx context.Context, c *core.Core) (unknown []NewKind, err error) {
	known, err := storedKinds(ctx, c)
	if err != nil {
		return nil, err
	}
	for subject, err := range catalog.Subjects(ctx, c) {
		if err != nil {
			return nil, err
		}
		known = append(known, subject.Kind)
	}
	for _, kind := range slices.Sorted(maps.Keys(s.Kinds)) {
		if len(known) > 0 && !slices.Contains(known, kind) {
			nearest := slices.MinFunc(known, func(a, b string) int { return cmp.Compare(distance(kind, a), distance(kind, b)) })
			unknown = append(unknown, NewKind{kind, nearest})
		}
	}
	return unknown, nil
}

// storedKinds reads one head of each kind, and leaps over the others.
func storedKinds(ctx context.Context, c *core.Core) (kinds []string, err error) {
	for r := (engine.Range{Limit: 1, Tombstones: true}); ; {
		var page engine.Page
		err := c.Retry.Do(ctx, func() (err error) {
			page, err = c.Page(ctx, r)
			return err
		})
		if err != nil || len(page.Records) == 0 {
			return kinds, err
		}
		kind, _ := page.Last().Split()
		if r.After = record.NewKey(kind, "").End(); !page.Last().Reserved() {
			kinds = append(kinds, kind)
		}
	}
}
