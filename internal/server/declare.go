package server

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/custody/custody/internal/catalog"
	"github.com/custody/custody/internal/catalog/conform"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
	pb "github.com/custody/custody/proto/custody/v1"
)

// types is the service's view of the catalog.
type types struct {
	core      *core.Core
	rules     *conform.Cache
	claimants *lru.Cache[claimant, *catalog.Declaration]
	compiled  *lru.Cache[string, *pb.Rules] // by ID
}

type claimant struct {
	holder int64
	kind   string
	schema int32
}

func newTypes(c *core.Core) *types {
	claimants, _ := lru.New[claimant, *catalog.Declaration](4096) // it fails only for a size below 1
	compiled, _ := lru.New[string, *pb.Rules](512)
	return &types{c, conform.NewCache(c), claimants, compiled}
}

func (s *service) Declare(ctx context.Context, r *pb.DeclareRequest) (*pb.DeclareResponse, error) {
	var h holder
	var badHolder error
	if r.Holder != "" {
		h, badHolder = parseHolder(r.Holder)
	}
	subject, t := catalog.Subject{Kind: r.Kind, Mailbox: r.Mailbox}, catalog.Type{Schema: r.GetSchema(), JSONSchema: jsontext.Value(r.JsonSchema)}
	if err := cmp.Or(badHolder, subject.Check(), checkSchema(r.Schema), checkJSON("json_schema", t.JSONSchema)); err != nil {
		return nil, err
	}
	// The catalog stores it in this form, and its digest must not change on the way.
	if err := cmp.Or(t.JSONSchema.Format(), conform.CheckType(t)); err != nil {
		return nil, err
	}
	reply := new(pb.DeclareResponse)
	return reply, s.core.Retry.Do(ctx, func() error {
		err := catalog.Declare(ctx, s.core, h.id, subject, t)
		if err == nil {
			_, err = s.types.rules.Rules(ctx, subject, conform.Exact)
		}
		if err == nil && r.Mailbox == "" {
			reply.Rules, err = s.types.rulesUnless(ctx, "", r.Kind, t.Schema, conform.Recent)
		}
		return err
	})
}

// admitClaim tells the catalog a claimant's schema number, and refuses a handoff that the claimant might not survive.
func (t *types) admitClaim(ctx context.Context, r *pb.ClaimRequest, h holder, stored record.Head) error {
	c := claimant{h.id, r.Kind, r.GetSchema()}
	d, known := t.claimants.Get(c)
	if !known {
		d = catalog.NewDeclaration(t.core, h.id, catalog.Subject{Kind: r.Kind}, c.schema, func() []byte { return nil })
		t.claimants.Add(c, d)
	}
	if c.schema > 0 { // nobody is older than 0
		if err := d.Ensure(ctx); err != nil {
			return err
		}
	}
	if stored.Exists() && c.schema > stored.Schema { // a session whose every save would be refused must not begin
		raise := step{Lease: lease.Lease{Key: record.NewKey(r.Kind, r.Id)}, write: new(pb.Write)}
		if err := t.checkWrite(ctx, &raise, stored, c.schema); err != nil {
			return err
		}
	}
	if r.WaitMs == 0 {
		return nil
	}
	return d.CheckHandoff(ctx, stored)
}

// checkWrite holds a step's changes to its kind's types. before is the head that it replaces, and schema the new number.
// A write under a lease reads nothing else, so it does not read the catalog each time either.
func (t *types) checkWrite(ctx context.Context, s *step, before record.Head, schema int32) error {
	raised := schema > before.Schema
	if s.write == nil || s.write.Delete || len(s.changes) == 0 && !raised && before.Exists() {
		return nil
	}
	freshness := conform.Declared
	if s.Token != 0 {
		freshness = conform.Recent
	}
	subject, _ := catalog.SubjectOf(s.Key)
	err := t.rules.Check(ctx, subject, freshness, func(r *conform.Rules) []string {
		if why := r.TooNew(schema); raised && why != "" {
			return []string{why}
		}
		return r.Misfits(conform.Value{Schema: schema, Parts: s.changes, Whole: !before.Exists()})
	})
	if s.write.Accepted && fault.CodeOf(err) == fault.Schema {
		// To refuse it would lose this and every later change of the session.
		t.core.Logger.Warn("custody: an update that its holder had accepted is saved as it is", slog.Any("error", record.About(err, s.Key)))
		return nil
	}
	return err
}

// checkLetter holds a letter to its mailbox's types.
func (t *types) checkLetter(ctx context.Context, m *pb.Send) error {
	letter := conform.Value{Schema: m.GetSchema(), Parts: []record.Part{{Name: record.ValuePart, Data: []byte(m.Value)}}}
	return t.rules.Check(ctx, catalog.Subject{Kind: m.Kind, Mailbox: m.Mailbox}, conform.Declared, func(r *conform.Rules) []string {
		if why := r.TooNew(letter.Schema); why != "" {
			return []string{why}
		}
		if m.Schema == nil && !r.Describes(0) && r.Current() != nil { // the migrations would run on what may be a new letter
			return []string{fmt.Sprintf("state the letter's schema number, since %v is at %d", r.Subject, slices.Max(r.Current()))}
		}
		return r.Misfits(letter)
	})
}
