package torture

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/connect/v2/connectproto"

	"github.com/custody/custody/internal/fault"
	pb "github.com/custody/custody/proto/custody/v1"
	rpc "github.com/custody/custody/proto/custody/v1/custodyv1connect"
)

type api = rpc.CustodyServiceClient

// remote drives instances of custody serve, as docs/protocol.md says. Its sessions keep nothing unsaved, since it is
// the server that is under test.
type remote struct {
	instances []api
	transport *http.Transport
	calls     counter
	lease     time.Duration
	holder    string
	stop      context.CancelFunc
	tasks     sync.WaitGroup

	mu        sync.Mutex
	sessions  map[string]*remoteSession // by lease
	unchecked []*remoteSession
	claiming  map[string]int // claims without an outcome, by record
}

type bearer struct {
	*http.Transport
	token string
}

func (b bearer) Do(r *http.Request) (*http.Response, error) {
	r.Header.Set("Authorization", "Bearer "+b.token)
	return b.RoundTrip(r)
}

func openRemote(o orders, name string) (*remote, error) {
	d := &remote{
		transport: &http.Transport{MaxIdleConnsPerHost: 64}, lease: o.options().Lease,
		sessions: map[string]*remoteSession{}, claiming: map[string]int{},
	}
	for _, url := range o.Instances {
		d.instances = append(d.instances, rpc.NewCustodyServiceClient(connect.NewClient(connecthttp.NewTransport(bearer{d.transport, o.Token}, url))))
	}
	reply, err := repeat(context.Background(), d, api.RegisterHolder, &pb.RegisterHolderRequest{Name: name, LeaseMs: int32(d.lease.Milliseconds())})
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	d.holder, d.stop = reply.Holder, stop
	d.tasks.Go(func() { d.keepSyncing(ctx) })
	return d, nil
}

// method is one of api's.
type method[Q, R any] func(api, context.Context, *Q) (*R, error)

// errRepeat is the cause of an error that leaves a request without an outcome.
var errRepeat = errors.New("the request must be repeated")

func fromWire(e *pb.Error) error {
	if e.Repeat {
		return errRepeat
	}
	return &fault.Error{Code: fault.Code(e.Code), ID: e.Id, Detail: e.Message}
}

// call sends a request once, to the next instance.
func call[Q, R any](ctx context.Context, d *remote, m method[Q, R], request *Q) (*R, error) {
	ctx, cancel := context.WithTimeout(ctx, max(3*d.lease, 3*time.Second))
	defer cancel()
	reply, err := m(d.instances[d.calls.next()%int64(len(d.instances))], ctx, request)
	if err == nil {
		return reply, nil
	}
	if failed, ok := errors.AsType[*connect.Error](err); ok && len(failed.Details()) > 0 {
		detail, _ := connectproto.UnmarshalErrorDetail(failed.Details()[0])
		if e, ok := detail.(*pb.Error); ok {
			return nil, fromWire(e)
		}
	}
	return nil, errRepeat
}

// repeat sends a request until it has an outcome. ctx may cut off only the first copy.
func repeat[Q, R any](ctx context.Context, d *remote, m method[Q, R], request *Q) (*R, error) {
	reply, err := call(ctx, d, m, request)
	if errors.Is(err, errRepeat) && eventually(func() error {
		if reply, err = call(context.Background(), d, m, request); errors.Is(err, errRepeat) {
			return err
		}
		return nil
	}) != nil {
		return nil, fmt.Errorf("no instance gave an outcome for %v", request)
	}
	return reply, err
}

func (d *remote) keepSyncing(ctx context.Context) {
	for cursor := ""; ctx.Err() == nil; {
		request := &pb.SyncRequest{Holder: d.holder, Cursor: cursor}
		d.mu.Lock()
		for _, s := range d.unchecked {
			request.Checks = append(request.Checks, &pb.Check{Lease: s.lease, Version: s.version.Load()})
		}
		d.unchecked = nil
		d.mu.Unlock()
		reply, err := call(ctx, d, api.Sync, request)
		if cursor = reply.GetCursor(); err != nil {
			sleep(ctx, 5*time.Millisecond)
			continue
		}
		d.mu.Lock()
		if reply.CheckAll {
			d.unchecked = slices.Collect(maps.Values(d.sessions))
		}
		for _, state := range reply.Sessions {
			d.attend(ctx, state)
		}
		d.mu.Unlock()
	}
}

// attend starts whatever a state calls for. The caller holds d.mu.
func (d *remote) attend(ctx context.Context, state *pb.SessionState) {
	switch s := d.sessions[state.Lease]; {
	case s == nil && state.Wanted && d.claiming[state.Id] == 0:
		d.tasks.Go(func() { _, _ = call(ctx, d, api.Surrender, &pb.SurrenderRequest{Lease: state.Lease}) }) // the next Sync says so again
	case s == nil:
	case state.Wanted:
		s.want()
		d.tasks.Go(func() { _ = s.release(context.Background(), fault.HandedOff) }) // the session's end tells the outcome
	case state.Lost:
		d.tasks.Go(func() {
			s.turn.Lock() // the write in flight may be its own release
			defer s.turn.Unlock()
			s.end(fault.Lost)
		})
	}
}

func (d *remote) claim(ctx context.Context, id string, wait bool) (session, *account, error) {
	count := func(delta int) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.claiming[id] += delta
	}
	count(+1)
	defer count(-1)
	request := &pb.ClaimRequest{RequestId: rand.Text(), Holder: d.holder, Kind: kindName, Id: id, Schema: new(int32)}
	if wait {
		request.WaitMs = int32((2 * d.lease).Milliseconds())
	}
	reply, err := repeat(ctx, d, api.Claim, request)
	if err != nil {
		return nil, nil, err
	}
	first, err := fromParts(reply.Record.Parts)
	if err != nil {
		return nil, nil, err
	}
	s := newRemoteSession(d, reply)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sessions[s.lease], d.unchecked = s, append(d.unchecked, s)
	return s, first, nil
}

func (d *remote) get(ctx context.Context, id string) (account, func(context.Context, account) error, error) {
	t := &remoteTx{remote: d}
	v, err := t.edit(ctx, id)
	if err != nil {
		return account{}, nil, err
	}
	return *v, func(ctx context.Context, a account) error {
		*v = a
		_, err := t.commit(ctx)
		return err
	}, nil
}

func (d *remote) mail(ctx context.Context, to string) ([]*pb.Letter, error) {
	reply, err := repeat(ctx, d, api.ListMail, &pb.ListMailRequest{Kind: kindName, Id: to, Mailbox: mailboxName})
	return reply.GetLetters(), err
}

func (d *remote) letters(ctx context.Context, to string) (ids []string, err error) {
	letters, err := d.mail(ctx, to)
	for _, letter := range letters {
		ids = append(ids, letter.Id)
	}
	return ids, err
}

func (d *remote) close() error {
	d.mu.Lock()
	sessions := slices.Collect(maps.Values(d.sessions))
	d.mu.Unlock()
	for _, s := range sessions {
		if err := s.Release(context.Background()); err != nil && fault.CodeOf(err) != fault.Lost {
			return err
		}
	}
	d.stop()
	d.tasks.Wait()
	_, err := repeat(context.Background(), d, api.RetireHolder, &pb.RetireHolderRequest{Holder: d.holder})
	d.transport.CloseIdleConnections()
	return err
}
