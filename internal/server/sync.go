package server

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/retry"
	pb "github.com/custody/custody/proto/custody/v1"
)

// cursor is what a holder was last told. The holder carries it, so that any instance can answer its next Sync.
type cursor struct {
	epoch    int64
	instance int64   // that last renewed the lease
	renewed  int64   // and when, in Unix nanoseconds on its clock
	signals  []int64 // the IDs of those that the reply stood for
}

func (c cursor) String() string {
	data, _ := binary.Append(nil, binary.BigEndian, append([]int64{c.epoch, c.instance, c.renewed}, c.signals...)) // numbers always encode
	return base64.RawURLEncoding.EncodeToString(data)
}

func parseCursor(text string) (cursor, error) {
	if text == "" {
		return cursor{}, nil
	}
	data, err := base64.RawURLEncoding.DecodeString(text)
	n := make([]int64, len(data)/8)
	if err == nil {
		_, err = binary.Decode(data, binary.BigEndian, n)
	}
	if err != nil || len(n) < 3 || len(n) > 3+lease.MaxSignals {
		return cursor{}, invalid("%.64q is not the cursor of a Sync", text)
	}
	return cursor{n[0], n[1], n[2], n[3:]}, nil
}

// concern is a reason to look at one claim.
type concern struct {
	lease.Lease
	version      int64 // that the holder knows, if it asked for a check
	wanted, mail bool
}

func (s *service) Sync(ctx context.Context, r *pb.SyncRequest) (*pb.SyncResponse, error) {
	h, badHolder := parseHolder(r.Holder)
	at, badCursor := parseCursor(r.Cursor)
	known, badRules := parseKnownRules(r.Rules.GetIds())
	if err := cmp.Or(badHolder, badCursor, badRules); err != nil {
		return nil, err
	}
	checks := make([]concern, len(r.Checks))
	for i, c := range r.Checks {
		claimed, err := lease.ParseLease(c.Lease)
		if err != nil {
			return nil, err
		}
		checks[i] = concern{Lease: claimed, version: c.Version, mail: true}
	}

	reply, interval := new(pb.SyncResponse), lease.BeatInterval(h.lease)
	// A holder with much news calls often, and need not renew its lease each time.
	age := time.Since(time.Unix(0, at.renewed))
	if at.instance != s.core.ID || age < 0 || age >= interval/2 {
		began := time.Now()
		// There is no retry: a holder must hear of a failure, to check its sessions afterwards.
		pulse, err := s.core.Beat(ctx, h.id, h.name, h.lease, r.Cursor == "")
		if err != nil {
			return nil, err
		}
		reply.CheckAll = r.Cursor == "" || pulse.Lapsed || pulse.Epoch != at.epoch
		at.epoch, at.instance, at.renewed, age = pulse.Epoch, s.core.ID, began.UnixNano(), time.Since(began)
	}
	patience := interval - age
	if reply.CheckAll || len(checks) == maxItems { // the holder has more to send
		patience = 0
	}
	wait, cancel := context.WithTimeout(s.draining, patience)
	defer cancel()
	// Slow reads must not keep the holder from its next renewal.
	err := retry.Within(ctx, interval+max(h.lease/3, time.Second), func(ctx context.Context) error {
		n, err := s.awaitNews(ctx, wait.Done(), h, inquiry{checks, at.signals, r.Heeded})
		if reply.Sessions, at.signals = n.states, n.signals; err == nil && n.redefined != nil {
			reply.Redefinition, err = s.redefinition(ctx, n.redefined)
		}
		if err == nil {
			reply.Rules = s.types.replacements(ctx, known)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	reply.Cursor = at.String()
	return reply, shareOf(ctx).take(proto.Size(reply))
}

func (s *service) redefinition(ctx context.Context, sig *engine.Signal) (*pb.Redefinition, error) {
	indexes, err := s.core.ReloadIndexes(ctx)
	if err != nil {
		return nil, err
	}
	kind, _ := sig.Key.Split()
	return &pb.Redefinition{Id: sig.ID, Kind: kind, UniqueFields: uniqueFields(indexes, kind)}, nil
}

// inquiry is what a holder asks, and what it knows.
type inquiry struct {
	checks []concern
	told   []int64 // the IDs of the signals that its last reply stood for
	heeded int64   // and of one that it has acted on
}

// news is what needs a holder's attention.
type news struct {
	states    []*pb.SessionState
	redefined *engine.Signal
	signals   []int64 // the IDs of those that it stands for
}

// awaitNews returns as soon as there is something that the holder has not been told, or at due.
func (s *service) awaitNews(ctx context.Context, due <-chan struct{}, h holder, q inquiry) (news, error) {
	bell := s.core.NewBell(h.id, h.lease)
	defer bell.Stop()
	for {
		n, err := s.look(ctx, h, q)
		untold := func(id int64) bool { return !slices.Contains(q.told, id) }
		if err != nil || len(q.checks) > 0 && len(n.states) > 0 || slices.ContainsFunc(n.signals, untold) {
			return n, err
		}
		q.checks, q.told = nil, n.signals
		if rang := bell.Wait(ctx, due); ctx.Err() != nil {
			return n, fault.Context(ctx)
		} else if !rang {
			return n, nil
		}
	}
}

// look reads the records that checks and signals point to. A signal only says where to look: the head says what is so.
// It dismisses the signals that have served.
func (s *service) look(ctx context.Context, h holder, q inquiry) (n news, err error) {
	signals, err := s.core.Signals(ctx, h.id)
	if err != nil {
		return n, err
	}
	// Only a request for a record outlasts its telling.
	pending := func(sig engine.Signal) bool {
		return sig.Reason == engine.Wanted || sig.Reason != engine.Redefined && !slices.Contains(q.told, sig.ID)
	}
	concerns := map[lease.Lease]concern{}
	for _, c := range q.checks {
		concerns[c.Lease] = c
	}
	for _, sig := range signals {
		if claimed := (lease.Lease{Key: sig.Key, Token: sig.Token}); pending(sig) {
			c := concerns[claimed]
			concerns[claimed] = concern{claimed, c.version, c.wanted || sig.Reason == engine.Wanted, c.mail || sig.Reason == engine.Mail}
		}
	}
	states, err := s.statesOf(ctx, concerns)
	if err != nil {
		return n, err
	}
	var served []engine.Signal
	for _, sig := range signals {
		switch state := states[lease.Lease{Key: sig.Key, Token: sig.Token}]; {
		case sig.Reason == engine.Redefined && sig.ID != q.heeded:
			n.redefined, n.signals = cmp.Or(n.redefined, &sig), append(n.signals, sig.ID)
		case pending(sig) && state != nil && (state.Wanted || sig.Reason != engine.Wanted):
			n.signals = append(n.signals, sig.ID)
		default:
			served = append(served, sig)
		}
	}
	n.states = slices.Collect(maps.Values(states))
	return n, s.core.Dismiss(ctx, served...)
}

// statesOf returns the state of each claim that needs attention.
func (s *service) statesOf(ctx context.Context, concerns map[lease.Lease]concern) (map[lease.Lease]*pb.SessionState, error) {
	if len(concerns) == 0 {
		return nil, nil
	}
	var asked []concern
	var queries []engine.Query
	for _, c := range concerns {
		asked, queries = append(asked, c), append(queries, engine.Query{Key: c.Key, Mail: c.mail})
	}
	records, err := s.core.LoadAll(ctx, queries...)
	if err != nil {
		return nil, err
	}
	states := map[lease.Lease]*pb.SessionState{}
	for i, c := range asked {
		r, state := records[i], &pb.SessionState{Lease: c.String()}
		state.Kind, state.Id = c.Key.Split()
		switch {
		case c.Check(r.Head, false) != nil:
			state.Lost = true
		case r.Version < c.version: // a failover has undone saves, and the holder's memory must not be written over that
			s.core.Disown(c.Lease)
			state.Lost = true
		default:
			state.Wanted, state.Mail = c.wanted, r.HasMail
		}
		if state.Lost || state.Wanted || state.Mail {
			states[c.Lease] = state
		}
	}
	return states, nil
}

// recentClaims are claims that a letter may have raced. Such a letter saw no holder, so it left no signal.
type recentClaims struct {
	mu      sync.Mutex
	queries []engine.Query
}

func (c *recentClaims) add(l lease.Lease) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queries = append(c.queries, engine.Query{Key: l.Key, Mail: true})
}

func (c *recentClaims) take() (queries []engine.Query) {
	c.mu.Lock()
	defer c.mu.Unlock()
	queries, c.queries = c.queries, nil
	return queries
}

// keepLookingForMail signals the mail of recent claims once any send that raced them has landed.
// It does not retry, since after a fault or a restart the holders check every session.
func (s *service) keepLookingForMail() {
	const settling = 500 * time.Millisecond
	var ripe []engine.Query
	for pause := retry.NewPause(settling, settling); pause.Sleep(s.draining); ripe = s.recent.take() {
		for queries := range slices.Chunk(ripe, maxItems) {
			records, _ := s.core.LoadAll(s.draining, queries...)
			var alerts []engine.Alert
			for _, r := range records {
				if r.HasMail {
					alerts = append(alerts, engine.Alert{Key: r.Key, Reason: engine.Mail})
				}
			}
			if len(alerts) > 0 {
				s.core.AlertAgain(alerts)
			}
		}
	}
}
