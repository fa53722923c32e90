package server

import (
	"errors"
	"io"
	"net/http"
	"os"
	"strings"

	"connectrpc.com/connect/v2"
	"golang.org/x/sync/semaphore"

	"github.com/custody/custody/internal/auth"
	rpc "github.com/custody/custody/proto/custody/v1/custodyv1connect"
)

// gate mounts handlers behind the checks that come before a body is read: token, role, size and load.
type gate struct {
	*Server
	// Each class has its own slots, so that neither waiting calls nor a burst of saves can starve the heartbeats.
	beats, waits, work *semaphore.Weighted
}

func newGate(s *Server) gate {
	n := int64(s.options.MaxCalls)
	return gate{s, semaphore.NewWeighted(n), semaphore.NewWeighted(n), semaphore.NewWeighted(n)}
}

// rule is what one route requires.
type rule struct {
	role    auth.Role
	slots   *semaphore.Weighted
	maxBody int64
}

func (g gate) ruleOf(pattern string) rule {
	switch pattern {
	case rpc.CustodyServiceRegisterHolderProcedure, rpc.CustodyServiceHeartbeatProcedure, rpc.CustodyServiceRetireHolderProcedure:
		return rule{auth.Server, g.beats, maxOtherBody}
	case rpc.CustodyServicePollProcedure, rpc.CustodyServiceClaimProcedure:
		return rule{auth.Server, g.waits, maxOtherBody}
	case rpc.CustodyServiceCommitProcedure:
		return rule{auth.Server, g.work, maxCommitBody}
	case rpc.CustodyServiceGetProcedure, rpc.CustodyServiceListProcedure, rpc.CustodyServiceListMailProcedure,
		rpc.CustodyServiceGetOnceProcedure, rpc.CustodyServiceVerifyProcedure:
		return rule{auth.ReadOnly, g.work, maxOtherBody}
	}
	if strings.Contains(pattern, rpc.CustodyServiceName) {
		return rule{auth.Server, g.work, maxOtherBody}
	}
	return rule{auth.ReadOnly, g.beats, maxOtherBody} // metrics, health and reflection
}

// Handle makes the gate a connecthttp.ServeMux.
func (g gate) Handle(pattern string, next http.Handler) {
	rule := g.ruleOf(pattern)
	g.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if err := g.admit(r, rule); err != nil {
			g.service.meters.refused.WithLabelValues(err.Code().String()).Inc()
			if err.Code() == connect.CodeUnauthenticated {
				w.Header().Set("WWW-Authenticate", "Bearer")
			}
			if r.ProtoMajor == 1 && r.ContentLength != 0 {
				w.Header().Set("Connection", "close") // or net/http would wait for the body before it answers
			}
			_ = g.errors.Write(w, r, err)
			return
		}
		defer rule.slots.Release(1)
		body := &body{ReadCloser: r.Body, service: g.service, limit: rule.maxBody}
		defer func() { g.service.room.Release(body.charged) }()
		r.Body = body
		next.ServeHTTP(w, r)
	})
}

// admit takes a slot, or says why the call is refused.
func (g gate) admit(r *http.Request, rule rule) *connect.Error {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return refusal(connect.CodeUnauthenticated, "unauthenticated", `send the header "Authorization: Bearer TOKEN"; "custody token create" makes a token`)
	}
	who, err := g.tokens.Check(r.Context(), strings.TrimSpace(secret))
	switch {
	case errors.Is(err, auth.ErrBadToken):
		return refusal(connect.CodeUnauthenticated, "unauthenticated", "%v", err)
	case err != nil:
		// The caller is a stranger so far, and the cause may name hosts.
		return refusal(connect.CodeUnavailable, "unavailable", "the token could not be checked, because the database is unreachable")
	case !who.Role.Allows(rule.role):
		return refusal(connect.CodePermissionDenied, "permission_denied", "the token %q has the role %s, and this call takes %s", who.Name, who.Role, rule.role)
	case r.ContentLength > rule.maxBody:
		return tooLong(rule.maxBody)
	case !rule.slots.TryAcquire(1):
		return refusal(connect.CodeResourceExhausted, overloaded, "this instance has %d such calls in flight, which is its limit", g.options.MaxCalls)
	}
	return nil
}

func tooLong(limit int64) *connect.Error {
	return refusal(connect.CodeInvalidArgument, "invalid", "the body is too long; the limit is %d bytes", limit)
}

// body applies the limits to bytes as they arrive, since gRPC does not announce a length.
type body struct {
	io.ReadCloser
	service              *service
	limit, read, charged int64
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.read += int64(n); b.read > b.limit {
		return 0, tooLong(b.limit)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return n, refusal(connect.CodeDeadlineExceeded, "timeout", "the request arrived too slowly")
	}
	if b.limit == maxCommitBody { // a full room must not refuse heartbeats
		if full := b.service.charge(int64(n)); full != nil {
			return 0, full
		}
		b.charged += int64(n)
	}
	return n, err
}

// charge takes n bytes of the room for commits in flight.
func (s *service) charge(n int64) error {
	if n > 0 && !s.room.TryAcquire(n) {
		return refusal(connect.CodeResourceExhausted, overloaded, "this instance has as many bytes of commits in flight as it allows")
	}
	return nil
}
