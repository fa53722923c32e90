// Package server is `custody serve`: the Connect API over core and txn, and the HTTP around it.
// It keeps nothing that a restart could lose. docs/protocol.md describes the API, and docs/server.md how to run it.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/grpcreflect/v2"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/semaphore"

	"github.com/custody/custody/internal/auth"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/search"
	"github.com/custody/custody/internal/txn"
	"github.com/custody/custody/proto/custody/v1/custodyv1connect"
)

// Limits of one call.
const (
	maxCommitBody = 40 << 20 // room for the largest record with every byte escaped once
	maxOtherBody  = 1 << 20
	maxItems      = 1000 // transactions, checks, or records in a page
	maxWait       = 30 * time.Second
	maxLease      = time.Hour
)

// heapFloor keeps pages that are never touched. The live heap is small, so without them the collector would scan every
// caller's stack many times a second.
var heapFloor = sync.OnceValue(func() []byte { return make([]byte, 64<<20) })

// Defaults of Options.
const (
	DefaultMaxCalls    = 4096
	DefaultMaxBytes    = 512 << 20
	DefaultReadTimeout = 30 * time.Second
	DefaultDrain       = 20 * time.Second
)

// LeastMaxBytes is the Options.MaxBytes that has room for a Commit of the largest size.
const LeastMaxBytes = maxCommitBody + maxItems*transactionWeight

// Options configure a Server. A zero field takes its default.
type Options struct {
	TLS         *tls.Config   // nil serves plain HTTP/1.1 and HTTP/2
	MaxCalls    int           // in flight, in each of the classes: heartbeats, calls that wait, monitoring, and the rest
	MaxBytes    int64         // of the requests, records and replies of calls in flight
	ReadTimeout time.Duration // how long a client may take to send a request
	Drain       time.Duration // how long Serve waits for calls in flight once it is told to stop
}

// Server is one instance.
type Server struct {
	options Options
	service *service
	tokens  *auth.Tokens
	mux     *http.ServeMux
	errors  *connecthttp.ErrorWriter
	drain   context.CancelFunc
}

// service implements the API.
type service struct {
	core     *core.Core
	runner   *txn.Runner
	search   *search.Searcher
	states   *states
	types    *types
	meters   *meters
	room     *room
	pagers   *semaphore.Weighted // a page's size is known only once it is loaded, so few load at a time
	draining context.Context
	workers  workers
	recent   recentClaims
}

// New returns a server of c, which the caller closes after Serve has returned.
func New(c *core.Core, o Options) *Server {
	o.MaxCalls, o.MaxBytes = cmp.Or(o.MaxCalls, DefaultMaxCalls), cmp.Or(o.MaxBytes, DefaultMaxBytes)
	o.ReadTimeout, o.Drain = cmp.Or(o.ReadTimeout, DefaultReadTimeout), cmp.Or(o.Drain, DefaultDrain)
	wire := []connecthttp.Option{
		connecthttp.WithCodecs(codecs()...),
		connecthttp.WithCompressors(),   // so that the size of a body bounds what it costs
		connecthttp.WithReadMaxBytes(0), // the gate has the limits
	}
	s := &Server{options: o, tokens: auth.New(c), mux: http.NewServeMux(), errors: connecthttp.NewErrorWriter(wire...)}
	s.service = &service{core: c, runner: txn.NewRunner(c), search: search.New(c), states: newStates(), meters: newMeters(c), room: newRoom(o.MaxBytes)}
	s.service.types = newTypes(c)
	s.service.pagers = semaphore.NewWeighted(max(o.MaxBytes/2/(usualReply/2+record.MaxRecordSize), 2))
	s.service.draining, s.drain = context.WithCancel(context.Background())

	rpc, gate := connect.NewServer(s.service.intercept), newGate(s)
	custodyv1connect.RegisterCustodyServiceHandler(rpc, s.service)
	custodyv1connect.RegisterHistoryServiceHandler(rpc, s.service)
	grpcreflect.Register(rpc)
	connecthttp.Mount(gate, rpc, wire...)
	connecthttp.Mount(gate, s.healthService(), wire...)
	gate.Handle(metricsRoute, promhttp.HandlerFor(s.service.meters.registry, promhttp.HandlerOpts{}))
	s.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("ok\n")) })
	s.mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := s.ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = w.Write([]byte("ok\n"))
	})
	return s
}

// Tokens returns the tokens that the server accepts.
func (s *Server) Tokens() *auth.Tokens { return s.tokens }

// Handle adds a handler, as http.ServeMux does. The handler must do its own authentication, with Tokens.
func (s *Server) Handle(pattern string, h http.Handler) { s.mux.Handle(pattern, h) }

// Serve answers calls until ctx ends. Then it ends the calls that only wait, and gives the others Options.Drain.
// It closes l, and may be called once.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	logger := s.service.core.Logger
	web := &http.Server{
		Handler: s.mux, TLSConfig: s.options.TLS, Protocols: new(http.Protocols),
		ReadHeaderTimeout: min(s.options.ReadTimeout, 10*time.Second), ReadTimeout: s.options.ReadTimeout,
		WriteTimeout: 2*s.options.ReadTimeout + maxWait, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 32 << 10,
		// With more streams than all classes have slots, a heartbeat never queues in its client behind other calls.
		HTTP2:    &http.HTTP2Config{MaxConcurrentStreams: (classes + 1) * min(s.options.MaxCalls, 1<<24), WriteByteTimeout: s.options.ReadTimeout},
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	web.Protocols.SetHTTP1(true)
	web.Protocols.SetHTTP2(true)
	web.Protocols.SetUnencryptedHTTP2(true)
	defer s.drain()
	defer s.service.workers.close()
	heapFloor()
	s.service.core.Background.Go(s.service.keepPruning)
	s.service.core.Background.Go(s.service.keepLookingForMail)

	failed := make(chan error, 1)
	go func() {
		if s.options.TLS != nil {
			failed <- web.ServeTLS(l, "", "")
		} else {
			failed <- web.Serve(l)
		}
	}()
	select {
	case err := <-failed:
		return errors.Join(err, web.Close())
	case <-ctx.Done():
	}
	logger.Info("custody: draining")
	s.drain()
	patience, cancel := context.WithTimeout(context.Background(), s.options.Drain)
	defer cancel()
	if web.Shutdown(patience) != nil {
		logger.Warn("custody: calls were still in flight after the time to drain; their clients will repeat them")
		_ = web.Close()
	}
	<-failed
	return nil
}
