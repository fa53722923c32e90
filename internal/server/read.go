package server

import (
	"cmp"
	"context"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/txn"
	pb "github.com/custody/custody/proto/custody/v1"
)

func recordOf(r record.Record, holder string) *pb.Record {
	out := &pb.Record{Version: r.Version, Stamp: record.Stamp(r.Token), Schema: r.Schema, Holder: holder, Parts: make(map[string]string, len(r.Parts))}
	out.Kind, out.Id = r.Key.Split()
	for _, p := range r.Parts {
		out.Parts[p.Name] = string(p.Data)
	}
	return out
}

func (s *service) snapshot(ctx context.Context, r record.Record) (*pb.Record, error) {
	holder, err := s.core.HolderName(ctx, r.Holder)
	return recordOf(r, holder), err
}

func (s *service) Get(ctx context.Context, r *pb.GetRequest) (*pb.GetResponse, error) {
	key, err := record.KeyOf(r.Kind, r.Id)
	if err != nil {
		return nil, err
	}
	stored, err := s.core.Get(ctx, key)
	if err != nil {
		return nil, record.About(err, key)
	}
	rec, err := s.snapshot(ctx, stored)
	return &pb.GetResponse{Record: rec}, err
}

// page reads one page of a range, which fits a reply and has room.
func (s *service) page(ctx context.Context, read core.Pager, r engine.Range, limit int32) (page engine.Page, err error) {
	if err := checkRange("limit", int(limit), maxItems); err != nil {
		return page, err
	}
	r.Parts, r.Limit = true, int(cmp.Or(limit, 100))
	size, err := replyLimit(ctx)
	if err != nil {
		return page, err
	}
	size = min(size, usualReply)
	r.Bytes = size / 2 // no more could fit
	queued, cancel := context.WithTimeout(ctx, s.core.MaxWait)
	defer cancel()
	if s.pagers.Acquire(queued, 1) != nil {
		return page, errFull
	}
	defer s.pagers.Release(1)
	err = s.core.Retry.Do(ctx, func() error {
		page, err = read(ctx, r)
		return err
	})
	if err != nil {
		return page, err
	}
	page, size = fitting(page, size)
	return page, shareOf(ctx).take(size)
}

func (s *service) List(ctx context.Context, r *pb.ListRequest) (*pb.ListResponse, error) {
	rng, err := core.KindRange(r.Kind, r.Prefix, r.After)
	if err = cmp.Or(record.CheckName("the kind", r.Kind), err); err != nil {
		return nil, err
	}
	page, err := s.page(ctx, s.core.Page, rng, r.Limit)
	if err != nil {
		return nil, err
	}
	reply := &pb.ListResponse{Records: make([]*pb.Record, len(page.Records))}
	for i, stored := range page.Records {
		if reply.Records[i], err = s.snapshot(ctx, stored); err != nil {
			return nil, err
		}
	}
	if page.More {
		reply.Next = reply.Records[len(page.Records)-1].Id
	}
	return reply, nil
}

// addressOf returns the key of the record that a mailbox belongs to.
func addressOf(kind, id, mailbox string) (record.Key, error) {
	key, err := record.KeyOf(kind, id)
	return key, cmp.Or(err, record.CheckName("the mailbox", mailbox))
}

func (s *service) ListMail(ctx context.Context, r *pb.ListMailRequest) (*pb.ListMailResponse, error) {
	key, err := addressOf(r.Kind, r.Id, r.Mailbox)
	if err = cmp.Or(err, record.CheckText("after", r.After, record.MaxID)); err != nil {
		return nil, err
	}
	prefix := key.Mailbox(r.Mailbox)
	page, err := s.page(ctx, s.core.MailPage, engine.Range{Prefix: prefix, After: prefix + record.Key(r.After)}, r.Limit)
	if err != nil {
		return nil, err
	}
	reply := &pb.ListMailResponse{Letters: make([]*pb.Letter, len(page.Records))}
	for i, stored := range page.Records {
		_, _, id, _ := stored.Key.Letter()
		reply.Letters[i] = &pb.Letter{
			Id: id, SentUs: record.LetterSent(id).UnixMicro(), Schema: stored.Schema, Value: string(record.PartData(stored.Parts, record.ValuePart)),
		}
	}
	if page.More {
		reply.Next = reply.Letters[len(page.Records)-1].Id
	}
	return reply, nil
}

func (s *service) ListMailboxes(ctx context.Context, r *pb.ListMailboxesRequest) (*pb.ListMailboxesResponse, error) {
	const pageSize = 100
	key, err := record.KeyOf(r.Kind, r.Id)
	if err = cmp.Or(err, record.CheckText("after", r.After, record.MaxID)); err != nil {
		return nil, err
	}
	names, err := s.core.Mailboxes(ctx, key, r.After, pageSize+1)
	if len(names) > pageSize {
		return &pb.ListMailboxesResponse{Mailboxes: names[:pageSize], Next: names[pageSize-1]}, nil
	}
	return &pb.ListMailboxesResponse{Mailboxes: names}, err
}

func (s *service) GetOnce(ctx context.Context, r *pb.GetOnceRequest) (*pb.GetOnceResponse, error) {
	request, err := onceRequest(r.Request)
	if err != nil {
		return nil, err
	}
	var result []byte
	err = s.runner.Do(ctx, "GetOnce", func(t *txn.Tx) (err error) {
		_, result, err = t.Once(ctx, r.Key, request)
		return err
	})
	return &pb.GetOnceResponse{Result: string(result)}, err
}
