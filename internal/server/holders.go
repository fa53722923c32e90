package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
	pb "github.com/custody/custody/proto/custody/v1"
)

// holder is a game process. Its handle, "h1.<secret>.<lease in ms>.<name>", holds all that a renewal needs.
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
	_, err = s.core.Beat(ctx, h.id, h.name, h.lease, true)
	return &pb.RegisterHolderResponse{Holder: handle, HeartbeatMs: int32(lease.BeatInterval(h.lease).Milliseconds())}, err
}

func (s *service) RetireHolder(ctx context.Context, r *pb.RetireHolderRequest) (*pb.RetireHolderResponse, error) {
	h, err := parseHolder(r.Holder)
	if err != nil {
		return nil, err
	}
	return &pb.RetireHolderResponse{}, s.core.Retire(ctx, h.id)
}

// waitFor returns a context that ends after ms, or when the instance drains.
func (s *service) waitFor(ms int32) (context.Context, context.CancelFunc) {
	return context.WithTimeout(s.draining, time.Duration(ms)*time.Millisecond)
}

func checkWait(ms int32) error { return checkRange("wait_ms", int(ms), int(maxWait.Milliseconds())) }
