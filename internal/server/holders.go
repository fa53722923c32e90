package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
	pb "github.com/custody/custody/proto/custody/v1"
)

// holder is a game process. Its handle, "h1.<secret>.<lease in ms>.<name>", holds all that a heartbeat needs.
// Its ID is a hash of the handle, so knowing an ID does not let anyone act as that holder.
type holder struct {
	id    int64
	name  string
	lease time.Duration
}

func parseHolder(handle string) (holder, error) {
	fields := strings.SplitN(handle, ".", 4)
	if len(fields) != 4 || fields[0] != "h1" {
		return holder{}, fault.New(fault.Invalid, "%.64q is not a holder; RegisterHolder returns one", handle)
	}
	ms, _ := strconv.Atoi(fields[2])
	h := holder{id: record.Digest([]byte(handle)), name: fields[3], lease: time.Duration(ms) * time.Millisecond}
	return h, cmp.Or(checkRange("lease_ms", ms, int(maxLease.Milliseconds())), lease.CheckHolder(h.name, h.lease))
}

func (s *service) RegisterHolder(ctx context.Context, r *pb.RegisterHolderRequest) (*pb.RegisterHolderResponse, error) {
	handle := fmt.Sprintf("h1.%s.%d.%s", rand.Text(), cmp.Or(r.LeaseMs, int32(s.core.Lease.Milliseconds())), r.Name)
	h, err := parseHolder(handle)
	if err != nil {
		return nil, err
	}
	pulse, err := s.core.Beat(ctx, h.id, h.name, h.lease, true)
	return &pb.RegisterHolderResponse{Holder: handle, HeartbeatMs: int32(lease.BeatInterval(h.lease).Milliseconds()), Epoch: pulse.Epoch}, err
}

func (s *service) Heartbeat(ctx context.Context, r *pb.HeartbeatRequest) (*pb.HeartbeatResponse, error) {
	h, err := parseHolder(r.Holder)
	if err != nil {
		return nil, err
	}
	// There is no retry: the holder must hear of a failure, to verify its claims afterwards.
	pulse, err := s.core.Beat(ctx, h.id, h.name, h.lease, r.AfterFailure)
	return &pb.HeartbeatResponse{Lapsed: pulse.Lapsed, Epoch: pulse.Epoch}, err
}

func (s *service) RetireHolder(ctx context.Context, r *pb.RetireHolderRequest) (*pb.RetireHolderResponse, error) {
	h, err := parseHolder(r.Holder)
	if err != nil {
		return nil, err
	}
	return &pb.RetireHolderResponse{}, s.core.Retire(ctx, h.id)
}

var reasons = map[engine.Reason]pb.Hint_Reason{
	engine.Wanted: pb.Hint_REASON_WANTED, engine.Lost: pb.Hint_REASON_LOST, engine.Mail: pb.Hint_REASON_MAIL,
	engine.Redefined: pb.Hint_REASON_INDEXES,
}

func hintOf(sig engine.Signal) *pb.Hint {
	claimed := lease.Lease{Key: sig.Key, Token: sig.Token}.String()
	kind, id := sig.Key.Split()
	return &pb.Hint{Reason: reasons[sig.Reason], Lease: claimed, Kind: kind, Id: id, Ack: fmt.Sprintf("%d.%s", sig.ID, claimed)}
}

// acknowledged returns the signals that acks name.
func (h holder) acknowledged(acks []string) ([]engine.Signal, error) {
	signals := make([]engine.Signal, len(acks))
	for i, ack := range acks {
		number, text, _ := strings.Cut(ack, ".")
		id, badID := strconv.ParseInt(number, 10, 64)
		claimed, badLease := lease.ParseLease(text)
		if badID != nil || badLease != nil {
			return nil, fault.New(fault.Invalid, "%.64q is not the ack of a hint", ack)
		}
		signals[i] = engine.Signal{ID: id, Holder: h.id, Key: claimed.Key}
	}
	return signals, nil
}

// waitFor returns a context that ends after ms, or when the instance drains.
func (s *service) waitFor(ms int32) (context.Context, context.CancelFunc) {
	return context.WithTimeout(s.draining, time.Duration(ms)*time.Millisecond)
}

func checkWait(ms int32) error { return checkRange("wait_ms", int(ms), int(maxWait.Milliseconds())) }

func (s *service) Poll(ctx context.Context, r *pb.PollRequest) (*pb.PollResponse, error) {
	h, err := parseHolder(r.Holder)
	if err = cmp.Or(err, checkWait(r.WaitMs)); err != nil {
		return nil, err
	}
	done, err := h.acknowledged(r.Acks)
	if err != nil {
		return nil, err
	}
	if err := s.core.Dismiss(ctx, done...); err != nil {
		return nil, err
	}
	bell, unwatch := s.core.Watch(h.id)
	defer unwatch()
	wait, cancel := s.waitFor(r.WaitMs)
	defer cancel()
	tick := time.NewTicker(min(s.core.Traits.Poll, lease.BeatInterval(h.lease)))
	defer tick.Stop()
	for reply := new(pb.PollResponse); ; {
		signals, err := s.core.Signals(ctx, h.id)
		for _, sig := range signals {
			reply.Hints = append(reply.Hints, hintOf(sig))
		}
		if err != nil {
			return nil, err
		}
		if len(signals) > 0 {
			return reply, shareOf(ctx).take(proto.Size(reply))
		}
		select {
		case <-bell:
		case <-tick.C:
		case <-wait.Done():
			return reply, nil
		case <-ctx.Done():
			return nil, fault.Context(ctx)
		}
	}
}
