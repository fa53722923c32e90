package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// Server is a holder of records.
type Server struct {
	ID      int64     `json:"id,string"`
	Name    string    `json:"name"`
	State   State     `json:"state"`
	Started time.Time `json:"started,omitzero"`
	LeaseMS int64     `json:"lease_ms"`
	AgeMS   int64     `json:"age_ms"` // since its last heartbeat
}

// State says whether a server's records may be taken over.
type State string

// The states.
const (
	Live    State = "live"
	Late    State = "late"    // silent for longer than its lease, but no live server has seen that yet
	Expired State = "expired" // its records may be taken over
	Gone    State = "gone"    // expired, and its row has been removed, so it has no name
	// RollingBack is the state of a rollback's hold, which has no heartbeat and never expires.
	RollingBack State = "rollback"
)

func newServer(h engine.Holder) Server {
	state := Live
	switch {
	case h.ID == record.RollbackHolder:
		h.Name, state = record.RollbackName, RollingBack
	case h.Name == "":
		state = Gone
	case h.Expired:
		state = Expired
	case h.Age > h.Lease:
		state = Late
	}
	return Server{h.ID, h.Name, state, h.Started.UTC(), h.Lease.Milliseconds(), h.Age.Milliseconds()}
}

// CommandName returns the server name of this process while it runs one of the commands of custody.
func CommandName(command string) string {
	host, _ := os.Hostname()
	return fmt.Sprintf("custody %s on %s:%d", command, host, os.Getpid())
}

var commandName = regexp.MustCompile(`^custody [a-z]+ on .*:\d+$`)

// IsGame reports whether the server is neither a rollback's hold nor one of the commands, such as custody serve.
func (s Server) IsGame() bool { return s.State != RollingBack && !commandName.MatchString(s.Name) }

// HasLease reports whether the server has a row, with a lease and a heartbeat.
func (s Server) HasLease() bool { return s.State != Gone && s.State != RollingBack }

// Servers returns the servers that have a row, by name. It is cheap.
func (a *Admin) Servers(ctx context.Context) ([]Server, error) {
	var rows []engine.Holder
	err := a.core.Retry.Do(ctx, func() (err error) {
		rows, err = a.core.Holders(ctx)
		return err
	})
	servers := make([]Server, len(rows))
	for i, h := range rows {
		servers[i] = newServer(h)
	}
	slices.SortFunc(servers, func(a, b Server) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return servers, err
}

// Status describes a whole store.
type Status struct {
	Engine       engine.Dialect `json:"engine"`
	Distributed  bool           `json:"distributed"`
	Servers      []ServerCount  `json:"servers"` // with those that hold records without a lease
	Kinds        []KindCount    `json:"kinds"`   // the game's, by name
	Letters      int64          `json:"letters"`
	OnceKeys     int64          `json:"once_keys"`
	AuditEntries int64          `json:"audit_entries"`
	History      HistoryStatus  `json:"history"`
}

// ServerCount is a server and how many records it holds.
type ServerCount struct {
	Server
	Held int64 `json:"held"`
}

// KindCount counts the records of one kind.
type KindCount struct {
	Kind       string `json:"kind"`
	Records    int64  `json:"records"`
	Held       int64  `json:"held"`
	Tombstones int64  `json:"tombstones"`
}

// Status reads every head, so a caller that asks often should keep the answer for a while.
func (a *Admin) Status(ctx context.Context) (Status, error) {
	var census engine.Census
	err := a.core.Retry.Do(ctx, func() (err error) {
		census, err = a.core.Census(ctx)
		return err
	})
	if err != nil {
		return Status{}, err
	}
	servers, err := a.Servers(ctx)
	if err != nil {
		return Status{}, err
	}
	s := Status{Engine: a.core.Traits.Dialect, Distributed: a.core.Traits.Sharded()}
	if s.History, err = a.historyStatus(ctx); err != nil {
		return Status{}, err
	}
	counters := map[string]*int64{"letters": &s.Letters, "once_keys": &s.OnceKeys, "audit_entries": &s.AuditEntries}
	for _, server := range servers {
		s.Servers = append(s.Servers, ServerCount{server, census.Held[server.ID]})
		delete(census.Held, server.ID)
	}
	for _, id := range slices.Sorted(maps.Keys(census.Held)) {
		s.Servers = append(s.Servers, ServerCount{newServer(engine.Holder{ID: id}), census.Held[id]})
	}
	for _, kind := range slices.Sorted(maps.Keys(census.Kinds)) {
		n, key := census.Kinds[kind], record.NewKey(kind, "")
		if reserved, _ := record.ReservedKind(key); reserved.Counter != "" {
			*counters[reserved.Counter] = n.Records
		} else if !key.Reserved() {
			s.Kinds = append(s.Kinds, KindCount{kind, n.Records, n.Held, n.Tombstones})
		}
	}
	return s, nil
}
