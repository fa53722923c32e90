package server

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/connect/v2/connectproto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/auth"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/testing/testbed/engines"
	pb "github.com/custody/custody/proto/custody/v1"
	rpc "github.com/custody/custody/proto/custody/v1/custodyv1connect"
	"github.com/custody/custody/sqlite"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

var quiet = slog.New(slog.DiscardHandler)

func newSQLite(t testing.TB) engine.Database {
	return sqlite.File(filepath.Join(t.TempDir(), "custody.db"))
}

// onEachEngine runs a test with two instances on one database.
func onEachEngine(t *testing.T, test func(t *testing.T, a, b *instance)) {
	engines.Each(t, func(t *testing.T, db engine.Database) { test(t, start(t, db, Options{}), start(t, db, Options{})) })
}

// instance is a running server, and a client of it with the role server.
type instance struct {
	rpc.CustodyServiceClient
	t          testing.TB
	db         engine.Database
	core       *core.Core
	server     *Server
	url, token string
	stop       func()
}

func start(t testing.TB, db engine.Database, o Options) *instance {
	c, err := core.Open(t.Context(), db, core.Config{Logger: quiet})
	require.NoError(t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	in := &instance{t: t, db: db, core: c, server: New(c, o), url: "http://" + l.Addr().String()}
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- in.server.Serve(ctx, l) }()
	in.stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(t, <-served)
		assert.NoError(t, c.Close())
	})
	t.Cleanup(in.stop)
	in.token = in.newToken(auth.Server)
	in.CustodyServiceClient = rpc.NewCustodyServiceClient(in.dial(in.token, false))
	return in
}

func (in *instance) newToken(role auth.Role) string {
	token, err := in.server.Tokens().Create(in.t.Context(), rand.Text(), role)
	require.NoError(in.t, err)
	return token
}

// bearer is an HTTP client that sends a token.
type bearer struct {
	*http.Transport
	token string
}

func (b bearer) Do(r *http.Request) (*http.Response, error) {
	if b.token != "" {
		r.Header.Set("Authorization", "Bearer "+b.token)
	}
	return b.RoundTrip(r)
}

func (in *instance) http(token string, http2 bool) bearer {
	transport := &http.Transport{MaxIdleConnsPerHost: 1024, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(!http2)
	transport.Protocols.SetUnencryptedHTTP2(http2)
	in.t.Cleanup(transport.CloseIdleConnections)
	return bearer{transport, token}
}

func (in *instance) dial(token string, grpc bool) *connect.Client {
	options := []connecthttp.Option{connecthttp.WithReadMaxBytes(0)}
	if grpc {
		options = append(options, connecthttp.WithGRPC())
	}
	return connect.NewClient(connecthttp.NewTransport(in.http(token, grpc), in.url, options...))
}

// detailOf returns the Error of a call that must have failed.
func detailOf(t testing.TB, err error) *pb.Error {
	t.Helper()
	failed, ok := errors.AsType[*connect.Error](err)
	require.True(t, ok, "the call returned %v", err)
	require.Len(t, failed.Details(), 1, "%v", err)
	detail, err := connectproto.UnmarshalErrorDetail(failed.Details()[0])
	require.NoError(t, err)
	return detail.(*pb.Error)
}

type parts = map[string]string

// commit sends one transaction, giving it a request ID if it has none.
func (in *instance) commit(tx *pb.Transaction) *pb.Outcome {
	in.t.Helper()
	if tx.RequestId == "" {
		tx.RequestId = rand.Text()
	}
	reply, err := in.Commit(in.t.Context(), &pb.CommitRequest{Transactions: []*pb.Transaction{tx}})
	require.NoError(in.t, err)
	return reply.Outcomes[0]
}

// must is commit for a transaction that has to succeed.
func (in *instance) must(tx *pb.Transaction) *pb.Outcome {
	in.t.Helper()
	outcome := in.commit(tx)
	require.Empty(in.t, outcome.GetError().GetMessage())
	return outcome
}

// code commits, and returns the code of the error.
func (in *instance) code(tx *pb.Transaction) string {
	in.t.Helper()
	return in.commit(tx).GetError().GetCode()
}

func writes(w ...*pb.Write) *pb.Transaction { return &pb.Transaction{Writes: w} }

func set(on *pb.Basis, p parts) *pb.Write { return &pb.Write{On: on, Schema: new(int32), Set: p} }

func missing(id string) *pb.Basis { return &pb.Basis{Kind: "player", Id: id} }

func asRead(r *pb.Record) *pb.Basis {
	return &pb.Basis{Kind: r.Kind, Id: r.Id, Version: r.Version, Stamp: r.Stamp}
}

// held is the basis of a claim after so many writes.
func held(c *pb.ClaimResponse, writes int64) *pb.Basis {
	return &pb.Basis{Lease: c.Lease, Version: c.Record.Version + writes}
}

func (in *instance) create(ids ...string) {
	in.t.Helper()
	for _, id := range ids {
		in.must(writes(set(missing(id), parts{"gold": "10"})))
	}
}

func (in *instance) get(id string) *pb.Record {
	in.t.Helper()
	reply, err := in.Get(in.t.Context(), &pb.GetRequest{Kind: "player", Id: id})
	require.NoError(in.t, err)
	return reply.Record
}

func (in *instance) letters(id string) []*pb.Letter {
	in.t.Helper()
	reply, err := in.ListMail(in.t.Context(), &pb.ListMailRequest{Kind: "player", Id: id, Mailbox: "gifts"})
	require.NoError(in.t, err)
	return reply.Letters
}

func gift(to, value string) []*pb.Send {
	return []*pb.Send{{Kind: "player", Id: to, Mailbox: "gifts", Value: value}}
}

// register returns a holder that lives for the whole test without heartbeats.
func (in *instance) register(name string) string {
	in.t.Helper()
	reply, err := in.RegisterHolder(in.t.Context(), &pb.RegisterHolderRequest{Name: name, LeaseMs: 600_000})
	require.NoError(in.t, err)
	return reply.Holder
}

func claimOf(holder, id string, waitMs int32) *pb.ClaimRequest {
	return &pb.ClaimRequest{RequestId: rand.Text(), Holder: holder, Kind: "player", Id: id, Schema: new(int32), WaitMs: waitMs}
}

func (in *instance) claim(holder, id string) *pb.ClaimResponse {
	in.t.Helper()
	reply, err := in.Claim(in.t.Context(), claimOf(holder, id, 30_000))
	require.NoError(in.t, err)
	return reply
}

// sync makes one call, and returns its reply.
func (in *instance) sync(holder, cursor string, checks ...*pb.Check) *pb.SyncResponse {
	in.t.Helper()
	reply, err := in.Sync(in.t.Context(), &pb.SyncRequest{Holder: holder, Cursor: cursor, Checks: checks})
	require.NoError(in.t, err)
	return reply
}

// attention waits until one of a holder's sessions needs attention.
func (in *instance) attention(holder string) *pb.SessionState {
	in.t.Helper()
	for reply := new(pb.SyncResponse); ; {
		if reply = in.sync(holder, reply.Cursor); len(reply.Sessions) > 0 {
			return reply.Sessions[0]
		}
	}
}

type player struct {
	Gold  int64    `json:"gold"`
	Items []string `json:"items"`
}

// goServer opens the instance's database with the library.
func (in *instance) goServer() (*custody.Store, *custody.Kind[player]) {
	store, err := custody.Open(in.t.Context(), in.db, custody.Options{Server: "go", Logger: quiet})
	require.NoError(in.t, err)
	in.t.Cleanup(func() { assert.NoError(in.t, store.Close()) })
	players, err := custody.NewKind(store, "player", custody.KindOptions[player]{})
	require.NoError(in.t, err)
	return store, players
}
