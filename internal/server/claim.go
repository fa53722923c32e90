package server

import (
	"cmp"
	"context"
	"fmt"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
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
	lease := core.Lease{Key: key, Token: record.Digest(fmt.Appendf(nil, "%d %s", rec.hash, r.Holder))}
	loaded, err := s.claim(ctx, r, h, lease, rec, limit)
	if err != nil {
		if _, err = s.settle(ctx, rec, record.About(err, key)); err == nil {
			loaded, err = s.reclaim(ctx, lease)
		}
	}
	if err != nil {
		return nil, err
	}
	s.shapes.put(key, s.core.Epoch(), shapeOf(loaded))
	return &pb.ClaimResponse{Lease: lease.String(), Record: recordOf(loaded, h.name), HasMail: loaded.HasMail}, nil
}

// claim makes this copy's attempt. It takes no record that a reply of limit bytes could not deliver.
func (s *service) claim(ctx context.Context, r *pb.ClaimRequest, h holder, lease core.Lease, rec receipt, limit int) (record.Record, error) {
	op, err := rec.op(nil)
	if err != nil {
		return record.Record{}, err
	}
	wait, cancel := s.waitFor(r.WaitMs)
	defer cancel()
	claim := core.Claim{
		Lease: lease, Holder: h.id, Wait: r.WaitMs > 0, Stop: wait.Done(),
		With: func(engine.Op) []engine.Op { return []engine.Op{op} },
		Accept: func(loaded record.Record) error {
			stored, err := s.core.Load(ctx, engine.Query{Key: rec.key})
			if err == nil && stored.Exists() {
				err = errRepeated
			}
			return cmp.Or(err, record.CheckSchema(loaded.Schema, r.GetSchema()), checkDeliverable(loaded, limit))
		},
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
func (s *service) reclaim(ctx context.Context, lease core.Lease) (record.Record, error) {
	loaded, err := s.core.Load(ctx, engine.Query{Key: lease.Key, Parts: true, Mail: true})
	if err != nil {
		return loaded, unknown(err)
	}
	return loaded, lease.Check(loaded.Head, false)
}

func (s *service) Verify(ctx context.Context, r *pb.VerifyRequest) (*pb.VerifyResponse, error) {
	if len(r.Leases) == 0 {
		return &pb.VerifyResponse{}, nil
	}
	var err error
	leases, queries := make([]core.Lease, len(r.Leases)), make([]engine.Query, len(r.Leases))
	for i, text := range r.Leases {
		if leases[i], err = core.ParseLease(text); err != nil {
			return nil, err
		}
		queries[i] = engine.Query{Key: leases[i].Key, Mail: true}
	}
	var records []record.Record
	err = s.core.Retry.Do(ctx, func() error {
		if records, err = s.core.Loader.Load(ctx, queries...); err != nil {
			return err
		}
		return s.core.Confirm(ctx, records...) // a client learns from the version that a doubtful save landed
	})
	if err != nil {
		return nil, err
	}
	reply := &pb.VerifyResponse{Standings: make([]*pb.Standing, len(records))}
	for i, loaded := range records {
		if reply.Standings[i] = new(pb.Standing); leases[i].Check(loaded.Head, false) == nil {
			reply.Standings[i] = &pb.Standing{Current: true, Version: loaded.Version, HasMail: loaded.HasMail}
		}
	}
	return reply, nil
}

func (s *service) Surrender(ctx context.Context, r *pb.SurrenderRequest) (*pb.SurrenderResponse, error) {
	lease, err := core.ParseLease(r.Lease)
	if err != nil {
		return nil, err
	}
	return &pb.SurrenderResponse{}, s.core.Retry.Do(ctx, func() error { return s.core.Surrender(ctx, lease) })
}
