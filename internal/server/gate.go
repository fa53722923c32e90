package server

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"

	"connectrpc.com/connect/v2"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/semaphore"

	"github.com/custody/custody/internal/auth"
	rpc "github.com/custody/custody/proto/custody/v1/custodyv1connect"
)

// classes is the number of sets of slots in a gate.
const classes = 4

// gate mounts handlers behind the checks that come before a body is read: token, role, size and load.
type gate struct {
	*Server
	// Each class has its own slots, so that no other sort of call can starve the heartbeats.
	beats, waits, watch, work *semaphore.Weighted
	monitors                  monitors
}

func newGate(s *Server) gate {
	slots := func() *semaphore.Weighted { return semaphore.NewWeighted(int64(s.options.MaxCalls)) }
	return gate{s, slots(), slots(), slots(), slots(), newMonitors(s.tokens, s.service.core.Healthy)}
}

// rule is what one route requires.
type rule struct {
	role    auth.Role
	slots   *semaphore.Weighted
	lane    *lane
	maxBody int64
}

func (g gate) ruleOf(pattern string) rule {
	reads, writes := &g.service.room.reads, &g.service.room.writes
	switch pattern {
	case rpc.CustodyServiceRegisterHolderProcedure, rpc.CustodyServiceSyncProcedure, rpc.CustodyServiceRetireHolderProcedure:
		return rule{auth.Server, g.beats, writes, maxOtherBody}
	case rpc.CustodyServiceClaimProcedure:
		return rule{auth.Server, g.waits, writes, maxOtherBody}
	case rpc.CustodyServiceCommitProcedure:
		return rule{auth.Server, g.work, writes, maxCommitBody}
	case rpc.CustodyServiceGetProcedure, rpc.CustodyServiceListProcedure, rpc.CustodyServiceListMailProcedure,
		rpc.CustodyServiceListMailboxesProcedure, rpc.CustodyServiceGetOnceProcedure, rpc.CustodyServiceGetRulesProcedure,
		rpc.CustodyServiceFindProcedure, rpc.CustodyServiceCountProcedure, rpc.CustodyServiceRankProcedure, rpc.CustodyServiceListIndexesProcedure:
		return rule{auth.ReadOnly, g.work, reads, maxOtherBody}
	case rpc.HistoryServiceListPointsProcedure, rpc.HistoryServiceGetAtProcedure, rpc.HistoryServiceListLogProcedure:
		return rule{auth.ReadOnly, g.work, reads, maxOtherBody}
	}
	if strings.Contains(pattern, rpc.CustodyServiceName) || strings.Contains(pattern, rpc.HistoryServiceName) {
		return rule{auth.Server, g.work, writes, maxOtherBody}
	}
	return rule{auth.ReadOnly, g.watch, reads, maxOtherBody} // metrics, health and reflection
}

// Handle makes the gate a connecthttp.ServeMux.
func (g gate) Handle(pattern string, next http.Handler) {
	rule, check := g.ruleOf(pattern), g.tokens.Check
	// unchecked answers a token that cannot be checked. It tells no more than /readyz, which needs none.
	var unchecked http.Handler
	switch pattern {
	case metricsRoute:
		check, unchecked = g.monitors.check, promhttp.HandlerFor(g.service.meters.public, promhttp.HandlerOpts{})
	case healthCheck:
		check, unchecked = g.monitors.check, next
	}
	g.mux.HandleFunc(pattern, func(raw http.ResponseWriter, r *http.Request) {
		w := &plainErrors{ResponseWriter: raw}
		defer w.finish()
		body := &body{from: r.Body, limit: rule.maxBody}
		if r.ProtoMajor == 1 && r.ContentLength != 0 {
			// This stands until the body has been read. Without it, net/http would wait for the body before it answers.
			body.reply = w.Header()
			body.reply.Set("Connection", "close")
		}
		handler := next
		who, err := authorize(r, rule.role, check)
		if unchecked != nil && err != nil && err.Code() == connect.CodeUnavailable {
			handler, err = unchecked, nil
		}
		if err == nil {
			err = g.admit(r, rule)
		}
		if err != nil {
			g.service.meters.refused.WithLabelValues(err.Code().String()).Inc()
			if err.Code() == connect.CodeUnauthenticated {
				w.Header().Set("WWW-Authenticate", "Bearer")
			}
			_ = g.errors.Write(w, r, err)
			return
		}
		defer rule.slots.Release(1)
		ctx, share := rule.lane.open(context.WithValue(r.Context(), callerKey{}, "token "+who.Name))
		defer share.close()
		// net/http looks at the body of its own request to tell whether the connection can take another.
		call := r.WithContext(ctx)
		call.Body, body.share = body, share
		handler.ServeHTTP(w, call)
	})
}

// authorize returns whose token a call has, or why it is refused.
func authorize(r *http.Request, need auth.Role, check func(context.Context, string) (auth.Identity, error)) (who auth.Identity, _ *connect.Error) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return who, refusal(connect.CodeUnauthenticated, "unauthenticated", `send the header "Authorization: Bearer TOKEN"; "custody token create" makes a token`)
	}
	who, err := check(r.Context(), strings.TrimSpace(secret))
	switch {
	case errors.Is(err, auth.ErrBadToken):
		return who, refusal(connect.CodeUnauthenticated, "unauthenticated", "%v", err)
	case err != nil:
		// The caller is a stranger so far, and the cause may name hosts.
		return who, refusal(connect.CodeUnavailable, "unavailable", "the token could not be checked, because the database is unreachable")
	case !who.Role.Allows(need):
		return who, refusal(connect.CodePermissionDenied, "permission_denied", "the token %q has the role %s, and this call takes %s", who.Name, who.Role, need)
	}
	return who, nil
}

// admit takes a slot, or says why the call is refused.
func (g gate) admit(r *http.Request, rule rule) *connect.Error {
	switch {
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
	from        io.Reader
	share       *share
	reply       http.Header // on HTTP/1.1
	limit, read int64
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.from.Read(p)
	if b.read += int64(n); b.read > b.limit {
		return 0, tooLong(b.limit)
	}
	if full := b.share.take(n); full != nil {
		return 0, failure(full)
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return n, refusal(connect.CodeDeadlineExceeded, "timeout", "the request arrived too slowly")
	case errors.Is(err, io.EOF):
		b.reply.Del("Connection")
	}
	return n, err
}

// Close leaves the closing to net/http, which does it after the reply. Here it would wait for the rest of the body.
func (*body) Close() error { return nil }
