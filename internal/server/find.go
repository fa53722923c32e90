package server

import (
	"cmp"
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/search"
	pb "github.com/custody/custody/proto/custody/v1"
)

// openQuery returns the index that a query names, and the query as that takes it.
func (s *service) openQuery(ctx context.Context, in *pb.Query) (*search.Index, index.Query, error) {
	q := index.Query{From: jsontext.Value(in.GetFrom()), To: jsontext.Value(in.GetTo()), Descending: in.GetDescending()}
	for _, v := range in.GetEqual() {
		q.Equal = append(q.Equal, jsontext.Value(v))
	}
	if err := cmp.Or(record.CheckName("the kind", in.GetKind()), record.CheckName("the index", in.GetIndex())); err != nil {
		return nil, q, err
	}
	x, err := s.search.Open(ctx, in.Kind, in.Index)
	return x, q, err
}

func (s *service) Find(ctx context.Context, r *pb.FindRequest) (*pb.FindResponse, error) {
	x, q, err := s.openQuery(ctx, r.Query)
	if err != nil {
		return nil, err
	}
	var hits []engine.Hit
	reply := new(pb.FindResponse)
	page, err := s.page(ctx, func(ctx context.Context, rng engine.Range) (page engine.Page, err error) {
		q.After, q.Limit = r.After, rng.Limit
		hits, reply.Next, err = x.Page(ctx, q, !r.KeysOnly)
		for _, hit := range hits {
			// The key and the cursor take room in the reply too.
			room := record.Part{Data: make([]byte, 4*len(hit.Value)+len(hit.Key))}
			page.Records = append(page.Records, record.Record{Key: hit.Key, Parts: append([]record.Part{room}, hit.Record.Parts...)})
		}
		return page, err
	}, engine.Range{}, r.Limit)
	if err != nil {
		return nil, err
	}
	for _, hit := range hits[:len(page.Records)] {
		m := &pb.Match{Cursor: x.Cursor(hit.Position)}
		_, m.Id = hit.Key.Split()
		for _, v := range index.JSON(hit.Value) {
			m.Key = append(m.Key, string(v))
		}
		if !r.KeysOnly {
			if m.Record, err = s.snapshot(ctx, hit.Record); err != nil {
				return nil, err
			}
		}
		if reply.Matches = append(reply.Matches, m); page.More {
			reply.Next = m.Cursor
		}
	}
	return reply, nil
}

func (s *service) Count(ctx context.Context, r *pb.CountRequest) (*pb.CountResponse, error) {
	x, q, err := s.openQuery(ctx, r.Query)
	if err != nil {
		return nil, err
	}
	n, err := x.Count(ctx, q)
	return &pb.CountResponse{Count: n}, err
}

func (s *service) Rank(ctx context.Context, r *pb.RankRequest) (*pb.RankResponse, error) {
	x, q, err := s.openQuery(ctx, r.Query)
	if err = cmp.Or(err, record.CheckID("the ID", r.Id)); err != nil {
		return nil, err
	}
	key := record.NewKey(x.Kind, r.Id)
	rank, err := x.Rank(ctx, key, q)
	return &pb.RankResponse{Rank: rank}, record.About(err, key)
}

func (s *service) ListIndexes(ctx context.Context, r *pb.ListIndexesRequest) (*pb.ListIndexesResponse, error) {
	if err := record.CheckName("the kind", r.Kind); err != nil {
		return nil, err
	}
	set, err := s.search.Definitions(ctx)
	if err != nil {
		return nil, err
	}
	reply := &pb.ListIndexesResponse{UniqueFields: uniqueFields(set, r.Kind)}
	for _, ix := range set.Of(r.Kind) {
		if set.Named(ix.Kind, ix.Name) == ix {
			shown := &pb.Index{Name: ix.Name, Paths: ix.Paths, Unique: ix.Unique, Fold: ix.Fold, Built: ix.Built}
			for _, t := range ix.Types {
				shown.Types = append(shown.Types, string(t))
			}
			reply.Indexes = append(reply.Indexes, shown)
		}
	}
	return reply, nil
}

// uniqueFields returns nil if a kind has no unique index.
func uniqueFields(set *index.Set, kind string) *pb.UniqueFields {
	if names, all := set.UniqueFields(kind); all || names != nil {
		return &pb.UniqueFields{Names: names, All: all}
	}
	return nil
}
