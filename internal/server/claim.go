package server

import (
	"cmp"
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/custody/custody/internal/catalog/conform"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
	pb "github.com/custody/custody/proto/custody/v1"
)

func (s *service) Claim(ctx context.Context, r *pb.ClaimRequest) (*pb.ClaimResponse, error) {
	h, badHolder := parseHolder(r.Holder)
	key, badKey := record.KeyOf(r.Kind, r.Id)
	rec, badID := newReceipt(r.RequestId, r)
	limit, badLimit := replyLimit(ctx)
	if err := cmp.Or(badHolder, badKey, badID, badLimit, checkSchema(r.Schema), checkWait(r.WaitMs)); err != nil {
		return nil, err
	}
	// Every copy of the request comes to the same token, which nobody can guess without the holder's handle.
	claimed := lease.Lease{Key: key, Token: record.Digest(fmt.Appendf(nil, "%d %s", rec.hash, r.Holder))}
	loaded, err := s.claim(ctx, r, h, claimed, rec, limit)
	if err != nil {
		if _, err = s.settle(ctx, rec, record.About(err, key)); err == nil {
			loaded, err = s.reclaim(ctx, claimed)
		}
	}
	if err != nil {
		return nil, err
	}
	rules, err := s.types.rulesUnless(ctx, r.KnownRules, r.Kind, r.GetSchema(), conform.Recent)
	if err != nil {
		return nil, unknown(err)
	}
	s.recent.add(claimed)
	s.states.put(key, s.core.Epoch(), loaded.State)
	return &pb.ClaimResponse{
		Lease: claimed.String(), Record: recordOf(loaded.Record, h.name), HasMail: loaded.HasMail,
		UniqueFields: uniqueFields(s.core.Indexes(), r.Kind), Rules: rules,
	}, nil
}

// claim makes this copy's attempt. It takes no record that a reply of limit bytes could not deliver.
func (s *service) claim(ctx context.Context, r *pb.ClaimRequest, h holder, claimed lease.Lease, rec receipt, limit int) (lease.Claimed, error) {
	noted, err := rec.step(nil)
	if err != nil {
		return lease.Claimed{}, err
	}
	wait, cancel := s.waitFor(r.WaitMs)
	defer cancel()
	claim := lease.Claim{
		Lease: claimed, Holder: h.id, Wait: r.WaitMs > 0, Stop: wait.Done(),
		With: func() []write.Step { return []write.Step{noted} }, Cause: write.Cause{Name: "Claim", Server: h.name},
		Accept: func(loaded record.Record) error {
			stored, err := s.core.Load(ctx, engine.Query{Key: rec.key})
			if err == nil && stored.Exists() {
				err = errRepeated
			}
			// The reply must have every type that was declared before the claim.
			rules, unread := s.types.rulesUnless(ctx, r.KnownRules, r.Kind, r.GetSchema(), conform.Declared)
			if err = cmp.Or(err, unread, record.CheckSchema(loaded.Schema, r.GetSchema()), checkDeliverable(loaded, limit-proto.Size(rules))); err != nil {
				return err
			}
			return s.types.admitClaim(ctx, r, h, loaded.Head)
		},
	}
	if r.Create != nil {
		first := step{Lease: lease.Lease{Key: claimed.Key}, write: &pb.Write{On: &pb.Basis{}, Schema: r.Schema, Set: r.Create.Parts}}
		if first.changes, err = parseWrite(first.write); err != nil {
			return lease.Claimed{}, err
		}
		claim.Create = func() (int32, []record.Part, error) {
			return r.GetSchema(), first.changes, s.types.checkWrite(ctx, &first, record.Head{}, r.GetSchema())
		}
	}
	loaded, err := s.core.Claim(ctx, claim)
	switch {
	case err == nil:
	case ctx.Err() != nil: // the client has gone, and its repeat should go on waiting
		err = fault.Context(ctx)
	case s.draining.Err() != nil && undecided(err):
		err = errDraining
	case claim.Wait && wait.Err() != nil && undecided(err): // a last look, which names the holder
		claim.Wait = false
		return s.core.Claim(ctx, claim)
	}
	return loaded, err
}

// reclaim answers the repeat of a claim that succeeded.
func (s *service) reclaim(ctx context.Context, claimed lease.Lease) (lease.Claimed, error) {
	loaded, err := s.core.Load(ctx, engine.Query{Key: claimed.Key, Parts: true, Mail: true})
	if err == nil { // this instance may have made no commit since an index was declared
		_, err = s.core.ReloadIndexes(ctx)
	}
	if err != nil {
		return lease.Claimed{}, unknown(err)
	}
	return lease.Claimed{Record: loaded, State: write.StateOf(loaded)}, claimed.Check(loaded.Head, false)
}

func (s *service) Surrender(ctx context.Context, r *pb.SurrenderRequest) (*pb.SurrenderResponse, error) {
	claimed, err := lease.ParseLease(r.Lease)
	if err != nil {
		return nil, err
	}
	return &pb.SurrenderResponse{}, s.core.Retry.Do(ctx, func() error { return s.core.Surrender(ctx, claimed) })
}
