package server

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/custody/custody/internal/catalog"
	"github.com/custody/custody/internal/catalog/conform"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/server/shapes"
	pb "github.com/custody/custody/proto/custody/v1"
)

// knownRules is the ID of a holder's rules: "<hash>.<schema>.<kind>". The hash is the same on every instance.
type knownRules struct {
	id, kind string
	schema   int32
}

func parseKnownRules(ids []string) ([]knownRules, error) {
	if len(ids) > maxItems {
		return nil, invalid("the request names %d rules; the limit is %d", len(ids), maxItems)
	}
	known := make([]knownRules, len(ids))
	for i, id := range ids {
		_, rest, _ := strings.Cut(id, ".")
		number, kind, _ := strings.Cut(rest, ".")
		schema, err := strconv.ParseUint(number, 10, 32)
		if cmp.Or(err, record.CheckName("the kind", kind)) != nil || schema > math.MaxInt32 {
			return nil, invalid("%.64q is not the id of any rules", id)
		}
		known[i] = knownRules{id, kind, int32(schema)}
	}
	return known, nil
}

func (s *service) GetRules(ctx context.Context, r *pb.GetRulesRequest) (*pb.GetRulesResponse, error) {
	subject := catalog.Subject{Kind: r.Kind}
	if err := cmp.Or(subject.Check(), checkSchema(r.Schema)); err != nil {
		return nil, err
	}
	reply := new(pb.GetRulesResponse)
	return reply, s.core.Retry.Do(ctx, func() (err error) {
		if _, err = s.core.ReloadIndexes(ctx); err == nil {
			reply.Rules, err = s.types.rulesUnless(ctx, "", r.Kind, r.GetSchema(), conform.Declared)
		}
		return err
	})
}

// rulesUnless returns the rules of a kind at a schema number as this instance knows them, or nil if they have the ID known.
func (t *types) rulesUnless(ctx context.Context, known, kind string, schema int32, f conform.Freshness) (*pb.Rules, error) {
	declared, err := t.rules.Rules(ctx, catalog.Subject{Kind: kind}, f)
	if err != nil {
		return nil, err
	}
	var sources []byte
	types, indexes := declared.At(schema), t.core.Indexes().Of(kind)
	for _, declared := range types {
		sources = fmt.Appendln(sources, declared.Digest, declared.Binds)
	}
	for _, ix := range indexes {
		sources = fmt.Appendln(sources, ix.ID)
	}
	id := fmt.Sprintf("%x.%d.%s", uint64(record.Digest(sources)), schema, kind)
	if id == known {
		return nil, nil
	}
	rules, found := t.compiled.Get(id)
	if !found {
		rules = shapes.Compile(types, indexes)
		rules.Id, rules.Kind, rules.Schema = id, kind, schema
		t.compiled.Add(id, rules)
	}
	return rules, nil
}

// replacements returns the current rules in place of those that are out of date.
// It leaves out what it cannot read, since a holder must keep its lease regardless, and asks again in its next Sync.
func (t *types) replacements(ctx context.Context, known []knownRules) (current []*pb.Rules) {
	if len(known) == 0 {
		return nil
	}
	if _, err := t.core.ReloadIndexes(ctx); err != nil {
		return nil
	}
	for _, k := range known {
		rules, _ := t.rulesUnless(ctx, k.id, k.kind, k.schema, conform.Recent)
		if rules != nil { // the holder may have heard of a declaration before this instance has
			rules, _ = t.rulesUnless(ctx, k.id, k.kind, k.schema, conform.Exact)
		}
		if rules != nil {
			current = append(current, rules)
		}
	}
	return current
}
