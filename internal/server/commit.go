package server

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/txn"
	"github.com/custody/custody/internal/write"
	pb "github.com/custody/custody/proto/custody/v1"
)

// transactionWeight is what a transaction in flight counts for against Options.MaxBytes, besides its bytes.
const transactionWeight = 8 << 10

func (s *service) Commit(ctx context.Context, r *pb.CommitRequest) (*pb.CommitResponse, error) {
	n, call := len(r.Transactions), shareOf(ctx)
	limit, err := replyLimit(ctx)
	if err == nil {
		err = call.take(n * transactionWeight)
	}
	if err == nil && r.Holder != "" {
		var h holder
		h, err = parseHolder(r.Holder)
		ctx = context.WithValue(ctx, callerKey{}, h.name)
	}
	if err != nil {
		return nil, err
	}
	reply := &places{call: call, size: int64(min(limit, maxCommitBody) - n*(smallOutcome+8))}
	outcomes := make([]*pb.Outcome, n)
	var pending sync.WaitGroup
	pending.Add(n)
	answer := func(i int) {
		defer pending.Done()
		ctx, own := s.room.transactions.open(ctx)
		defer own.close()
		outcome, err := s.transact(ctx, r.Transactions[i])
		if err == nil {
			err = reply.take(outcome)
		}
		if err != nil {
			outcome = &pb.Outcome{Error: describe(err)}
		}
		s.meters.count(outcome)
		outcomes[i] = outcome
	}
	for i := 1; i < n; i++ {
		s.workers.run(func() { answer(i) })
	}
	if n > 0 {
		answer(0)
	}
	pending.Wait()
	return &pb.CommitResponse{Outcomes: outcomes}, nil
}

// transact returns the one outcome of a transaction, whichever copy of it decides.
func (s *service) transact(ctx context.Context, in *pb.Transaction) (*pb.Outcome, error) {
	t, err := parseTransaction(in)
	if err != nil {
		return nil, err
	}
	switch {
	case t.save:
		return s.save(ctx, t)
	case t.receipt.key == "":
		return s.attempt(ctx, t, nil)
	}
	predicted := t.predicted()
	rec := &receiptMember{receipt: t.receipt, stores: predicted == nil}
	outcome, err := s.attempt(ctx, t, rec)
	if err != nil {
		if outcome, err = s.settle(ctx, t.receipt, err); outcome == nil {
			outcome = predicted
		}
	}
	return outcome, err
}

// attempt is this copy's try at a transaction. rec, if it is set, commits with the work.
func (s *service) attempt(ctx context.Context, t *transaction, rec *receiptMember) (outcome *pb.Outcome, err error) {
	// A once-key may be used between the reads of one attempt, so then a refusal counts only if those reads still hold.
	options := txn.Options{Name: "Commit", Server: callerOf(ctx), Own: t.Once == nil && !guarded(t.Transaction), Accepted: t.accepted}
	err = s.runner.Run(ctx, options, func(ctx context.Context) error {
		err := s.runner.Join(ctx, func(tx *txn.Tx) (err error) {
			if outcome, err = s.stage(ctx, tx, t); err != nil || rec == nil {
				return err
			}
			if rec.stores {
				rec.outcome = outcome
			}
			return join(ctx, tx, t.receipt.key, rec)
		})
		if err != nil || outcome.ReplayedResult != "" {
			return err
		}
		return declareSupply(ctx, t.Transaction)
	})
	return outcome, err
}

// save commits one write under a lease. The head keeps its ID, so it needs no receipt while the lease lasts.
func (s *service) save(ctx context.Context, t *transaction) (*pb.Outcome, error) {
	// A unique value can be taken for one copy and free for the next, so then only a receipt makes a refusal final.
	var rec *receiptMember
	if step := &t.steps[0]; s.core.Indexes().CheckUpdate(step.Key, step.changes) != nil {
		rec = &receiptMember{receipt: receipt{write.SaveReceipt(-step.saveID), step.saveID}}
	}
	outcome, err := s.attempt(ctx, t, rec)
	switch code := fault.CodeOf(err); {
	case err == nil:
		return outcome, nil
	case slices.Contains([]fault.Code{fault.Conflict, fault.Lost, fault.NotFound, fault.Schema, fault.Invalid}, code):
		err = s.savedBefore(ctx, t, err) // no delayed copy could do better
	case rec == nil:
		return nil, unknown(err)
	}
	if err != nil && rec != nil {
		_, err = s.settle(ctx, rec.receipt, err)
	}
	return t.predicted(), err
}

// savedBefore returns nil if it was another copy of a save that moved the record on, and otherwise the refusal.
func (s *service) savedBefore(ctx context.Context, t *transaction, refusal error) error {
	step := &t.steps[0]
	r, err := s.core.Load(ctx, engine.Query{Key: step.Key})
	if err == nil {
		err = s.core.Confirm(ctx, r)
	}
	switch {
	case err != nil:
		return unknown(err)
	case r.SaveID == step.saveID:
		return nil
	case r.Token == step.Token:
		return refusal
	}
	_, err = s.settle(ctx, receipt{write.SaveReceipt(step.saveID), step.saveID}, refusal)
	return err
}

// stage makes one attempt's changes, and returns the outcome that they have if they commit.
func (s *service) stage(ctx context.Context, tx *txn.Tx, t *transaction) (*pb.Outcome, error) {
	if t.Once != nil {
		once, result, err := tx.Once(ctx, t.Once.Key, t.onceRequest)
		if err != nil || result != nil {
			return &pb.Outcome{ReplayedResult: string(result)}, err
		}
		if t.Once.Result != "" {
			if err := once.Store([]byte(t.Once.Result)); err != nil {
				return nil, err
			}
		}
	}
	outcome := &pb.Outcome{Writes: make([]*pb.Written, len(t.Writes))}
	for i := range t.steps {
		step, stage := &t.steps[i], s.stageHeld
		if step.Token == 0 {
			stage = s.stageFree
		}
		written, err := stage(ctx, tx, step)
		if err != nil {
			return nil, record.About(err, step.Key)
		}
		if step.write != nil {
			outcome.Writes[i] = written
		}
	}
	for _, m := range t.Takes {
		to := record.NewKey(m.Kind, m.Id)
		letter, err := tx.Letter(ctx, to, m.Mailbox, m.LetterId)
		if err != nil {
			return nil, record.About(err, to)
		}
		count(letter, m.Assets, nil)
		letter.Purge()
	}
	for _, m := range t.Sends {
		to := record.NewKey(m.Kind, m.Id)
		if err := s.types.checkLetter(ctx, m); err != nil {
			return nil, record.About(err, to)
		}
		id, err := tx.Send(ctx, to, m.Mailbox, m.GetSchema(), []byte(m.Value), tallyOf(m.Assets))
		if err != nil {
			return nil, record.About(err, to)
		}
		outcome.LetterIds = append(outcome.LetterIds, id)
	}
	for _, step := range t.steps {
		if step.write.GetDelete() {
			if err := tx.NoMail(ctx, step.Key); err != nil {
				return nil, record.About(err, step.Key)
			}
		}
	}
	return outcome, nil
}

// stageFree checks or writes a record without a lease.
func (s *service) stageFree(ctx context.Context, tx *txn.Tx, step *step) (*pb.Written, error) {
	r, err := tx.Record(ctx, step.Key, txn.Create)
	switch {
	case err != nil:
	case step.on.Version > 0:
		if r, err = tx.Expect(ctx, step.Key, step.on.Version, step.on.Stamp); err == nil && step.write == nil {
			_, err = tx.Record(ctx, step.Key, txn.Read)
		}
	case r.Exists():
		err = fault.New(fault.Exists, "")
	}
	if err != nil || step.write == nil {
		return nil, err
	}
	count(r, step.write.AssetsBefore, step.write.AssetsAfter)
	if step.write.Delete {
		r.Delete()
		return &pb.Written{Version: r.Version}, nil
	}
	if err := record.CheckSchema(r.Schema, step.write.GetSchema()); err != nil {
		return nil, err
	}
	if err := s.types.checkWrite(ctx, step, r.Head, step.write.GetSchema()); err != nil {
		return nil, err
	}
	r.Write(step.write.GetSchema(), step.changes)
	return &pb.Written{Version: r.Version, Stamp: record.Stamp(r.Token)}, nil
}

// stageHeld checks or writes a record under a lease.
func (s *service) stageHeld(ctx context.Context, tx *txn.Tx, step *step) (*pb.Written, error) {
	m := &heldMember{service: s, step: step, epoch: s.core.Epoch()}
	at, known := s.states.get(step.Lease, step.on.Version, m.epoch)
	if !known || m.prepare(at) != nil { // only the database may refuse
		r, err := s.core.Load(ctx, engine.Query{Key: step.Key, Parts: step.write != nil})
		if err == nil {
			if err = m.Verify(r.Head); err != nil { // the refusal of a repeat tells the client that its first copy landed
				err = cmp.Or(s.core.Confirm(ctx, r), err)
			}
		}
		if err == nil {
			err = m.prepare(write.StateOf(r))
		}
		if err != nil {
			return nil, err
		}
	}
	if err := s.types.checkWrite(ctx, step, m.staged.Before.Head, m.staged.After.Schema); err != nil {
		return nil, err
	}
	return &pb.Written{Version: m.staged.After.Version}, join(ctx, tx, step.Key, m)
}
