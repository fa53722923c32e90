package server

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/go-json-experiment/json"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
	pb "github.com/custody/custody/proto/custody/v1"
)

// callerKey is the key, in a call's context, of the name of its token.
type callerKey struct{}

// callerOf returns the name under which history and the log show a call's writes.
func callerOf(ctx context.Context) string {
	name, _ := ctx.Value(callerKey{}).(string)
	return name
}

func (s *service) ListPoints(ctx context.Context, r *pb.ListPointsRequest) (*pb.ListPointsResponse, error) {
	key, err := record.KeyOf(r.Kind, r.Id)
	if err = cmp.Or(err, checkRange("limit", int(r.Limit), maxItems)); err != nil {
		return nil, err
	}
	reply := new(pb.ListPointsResponse)
	for p, err := range s.core.History.Restorable(ctx, key, r.BeforeUs) {
		if err != nil {
			return nil, record.About(err, key)
		}
		if n := len(reply.Points); n == int(cmp.Or(r.Limit, 100)) {
			reply.NextUs = reply.Points[n-1].AtUs
			break
		}
		reply.Points = append(reply.Points, &pb.Point{
			Version: p.Version, AtUs: p.Began, Commit: p.From.Commit, Name: p.From.Name, Server: p.From.Server, Deleted: p.Deleted,
		})
	}
	return reply, shareOf(ctx).take(len(reply.Points) * valueWeight)
}

func (s *service) GetAt(ctx context.Context, r *pb.GetAtRequest) (*pb.GetAtResponse, error) {
	key, err := record.KeyOf(r.Kind, r.Id)
	if err != nil {
		return nil, err
	}
	// The size of a past record is known only once it is loaded, as with a page.
	page, err := s.page(ctx, func(ctx context.Context, _ engine.Range) (engine.Page, error) {
		past, err := s.core.History.At(ctx, key, r.AtUs)
		return engine.Page{Records: []record.Record{past}}, err
	}, engine.Range{}, 1)
	if err != nil {
		return nil, record.About(err, key)
	}
	past := recordOf(page.Records[0], "")
	past.Stamp = ""
	return &pb.GetAtResponse{Record: past}, nil
}

func (s *service) ListLog(ctx context.Context, r *pb.ListLogRequest) (*pb.ListLogResponse, error) {
	room, err := replyLimit(ctx)
	if err = cmp.Or(err, checkRange("limit", int(r.Limit), maxItems)); err != nil {
		return nil, err
	}
	room = min(room, usualReply) - envelope
	reply, last := new(pb.ListLogResponse), ""
	for c, err := range s.core.History.Log(ctx, history.LogRange{Since: r.SinceUs, Until: r.UntilUs, After: r.After}) {
		var text []byte
		if err == nil {
			text, err = json.Marshal(admin.NewCommit(c))
		}
		if err = cmp.Or(err, shareOf(ctx).take(len(text))); err != nil {
			return nil, err
		}
		if room -= len(text) + 16; last != "" && room < 0 || len(reply.Commits) == int(cmp.Or(r.Limit, 100)) {
			reply.Next = last
			break
		}
		reply.Commits, last = append(reply.Commits, string(text)), c.ID
	}
	return reply, nil
}

// erasedPart, in the receipt of an erasure, has the version of the tombstone that it wrote.
const erasedPart = "erased"

func (s *service) Erase(ctx context.Context, r *pb.EraseRequest) (*pb.EraseResponse, error) {
	key, badKey := record.KeyOf(r.Kind, r.Id)
	rec, badID := newReceipt(r.RequestId, r)
	if err := cmp.Or(badKey, badID); err != nil {
		return nil, err
	}
	wait, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	err := s.core.Erase(wait, core.Erasure{
		Key: key, Cause: write.Cause{Name: "Erase", Server: callerOf(ctx)},
		With: func(erasure write.Step) ([]write.Step, error) {
			noted, err := rec.step(nil)
			noted.Parts = []record.Part{{Name: erasedPart, Data: strconv.AppendInt(nil, erasure.After.Version, 10)}}
			return []write.Step{noted}, err
		},
		Done: func() (int64, error) {
			stored, err := s.core.Load(ctx, engine.Query{Key: rec.key, Parts: true})
			if err != nil || !stored.Exists() {
				return 0, err
			} else if stored.Token != rec.hash {
				return 0, fault.New(fault.KeyReused, "the request_id was first used for another request")
			}
			return strconv.ParseInt(string(record.PartData(stored.Parts, erasedPart)), 10, 64)
		},
	})
	if undecided(err) || errors.Is(err, fault.Held) || errors.Is(err, fault.Busy) {
		return nil, unknown(err)
	}
	return &pb.EraseResponse{}, record.About(err, key)
}

func (s *service) EraseOnce(ctx context.Context, r *pb.EraseOnceRequest) (*pb.EraseOnceResponse, error) {
	n, err := s.core.EraseOnce(ctx, r.Key, r.Prefix)
	return &pb.EraseOnceResponse{Erased: int64(n)}, err
}
