package server

import (
	"context"
	"errors"
	"log/slog"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/retry"
	"github.com/custody/custody/internal/write"
	pb "github.com/custody/custody/proto/custody/v1"
)

// receiptAge is how long a request ID is remembered.
var receiptAge = record.MaxAge(record.RequestKind)

// errRepeated means that another copy of the request has an outcome.
var errRepeated = errors.New("the request has a receipt")

// receipt is the record that gives a request its one outcome. It is created in the group that does the work, or alone
// for a refusal, so of any number of copies of a request one decides. Its token is a hash of the request.
// It has a part only if the outcome does not follow from the request.
type receipt struct {
	key  record.Key
	hash int64
}

func newReceipt(id string, request proto.Message) (receipt, error) {
	if err := record.CheckID("request_id", id); err != nil {
		return receipt{}, err
	}
	hash, err := digest(request)
	return receipt{record.NewKey(record.RequestKind, id), hash}, err
}

// digest returns a number that is the same for every copy of a request, in any encoding.
func digest(request proto.Message) (int64, error) {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(request)
	return record.Digest(data), err
}

// step creates the receipt. outcome may be nil.
func (r receipt) step(outcome *pb.Outcome) (write.Step, error) {
	step := write.Create(r.key, 0, nil)
	step.After.Token = r.hash
	if outcome == nil {
		return step, nil
	}
	data, err := protojson.Marshal(outcome)
	step.Parts = []record.Part{{Name: record.ValuePart, Data: data}}
	return step, err
}

// settle finds the outcome of a request whose attempt here failed with cause: that refusal, once it is on record, or
// whatever another copy came to first. It returns an error for a refusal, and nil for a success whose outcome was not stored.
func (s *service) settle(ctx context.Context, r receipt, cause error) (*pb.Outcome, error) {
	if undecided(cause) {
		return nil, unknown(cause)
	}
	var stored record.Record
	first := &pb.Outcome{Error: describe(cause)}
	err := s.core.Retry.Do(ctx, func() error {
		step, err := r.step(first)
		if err != nil {
			return err
		}
		stored = record.Record{Head: step.After.Head, Parts: step.Parts}
		if !errors.Is(cause, errRepeated) {
			if err = s.core.CommitSteps(ctx, write.Cause{Name: "Commit"}, step); !errors.Is(err, write.ErrStale) {
				return err
			}
		}
		if stored, err = s.core.Load(ctx, engine.Query{Key: r.key, Parts: true}); err != nil {
			return err
		}
		return s.core.Confirm(ctx, stored)
	})
	switch {
	case err != nil:
		return nil, unknown(err)
	case !stored.Exists():
		return nil, unknown(errors.New("its receipt has just been removed"))
	case stored.Token != r.hash:
		return nil, fault.New(fault.KeyReused, "the request_id was first used for another request")
	case len(stored.Parts) == 0:
		return nil, nil
	}
	if err := protojson.Unmarshal(stored.Parts[0].Data, first); err != nil {
		return nil, unknown(err)
	}
	if first.Error != nil {
		return nil, settled{first.Error}
	}
	return first, nil
}

// unknown is the answer to a request without an outcome. Even if this copy did nothing, another may commit.
func unknown(cause error) error {
	return fault.Wrap(fault.OutcomeUnknown, cause, "send the same request again")
}

// keepPruning removes old receipts. Every instance does, at its own irregular times.
func (s *service) keepPruning() {
	pause := retry.NewPause(receiptAge/10, receiptAge/10)
	for pause.Sleep(s.draining) {
		if _, err := s.core.Prune(s.draining, record.RequestKind, receiptAge); err != nil && !undecided(err) {
			s.core.Logger.Warn("custody: old request IDs could not be removed", slog.Any("error", err))
		}
	}
}
