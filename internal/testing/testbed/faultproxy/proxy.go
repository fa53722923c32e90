// Package faultproxy is a loopback proxy that breaks the network between a
// client and PostgreSQL on demand. It reads the protocol's framing, so
// connections through it cannot use TLS.
package faultproxy

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

// Proxy forwards connections to one server. Its methods are safe for
// concurrent use.
type Proxy struct {
	target   string
	listener net.Listener
	ctx      context.Context // ends with Close
	cancel   context.CancelFunc
	running  sync.WaitGroup

	latency    atomic.Int64
	roundTrips atomic.Int64

	mu          sync.Mutex
	connections map[*connection]struct{}
	armed       []*Fault
	cut         bool
	restored    chan struct{} // non-nil during a black hole
}

// Start listens on a free loopback port and forwards to target, a host:port.
func Start(target string) (*Proxy, error) {
	if _, _, err := net.SplitHostPort(target); err != nil {
		return nil, fmt.Errorf("proxy target: %w", err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{target: target, listener: listener, connections: map[*connection]struct{}{}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.running.Go(p.accept)
	return p, nil
}

// StartURL starts a proxy for the server in a postgres:// URL, and returns the
// URL that reaches the same database through it.
func StartURL(dbURL string) (*Proxy, string, error) {
	u, err := url.Parse(dbURL)
	if err != nil {
		return nil, "", err
	}
	p, err := Start(u.Host)
	if err != nil {
		return nil, "", err
	}
	u.Host = p.Addr()
	query := u.Query()
	query.Set("sslmode", "disable")
	u.RawQuery = query.Encode()
	return p, u.String(), nil
}

// Addr returns the host:port that clients connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Close ends every connection, discards held requests, and waits for the
// proxy's goroutines. It may be called more than once.
func (p *Proxy) Close() {
	p.cancel()
	_ = p.listener.Close()
	p.running.Wait()
}

// Cut closes every connection, and closes new ones at once until
// [Proxy.Restore]. A request that [Proxy.HoldRequest] has caught survives it.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut = true
	for conn := range p.connections {
		if !conn.orphaned.Load() {
			conn.abort()
		}
	}
}

// Blackhole passes nothing in either direction, not even a close, until
// [Proxy.Restore]. New connections are accepted and hear nothing. As with TCP
// over a healed partition, what was sent meanwhile arrives afterwards; call
// [Proxy.Cut] before Restore to lose it.
func (p *Proxy) Blackhole() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.restored == nil {
		p.restored = make(chan struct{})
	}
}

// Restore ends [Proxy.Cut] and [Proxy.Blackhole].
func (p *Proxy) Restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut = false
	if p.restored != nil {
		close(p.restored)
		p.restored = nil
	}
}

// SetLatency delays traffic by at least d each way, so a round trip takes 2d
// longer. Data in flight does not hold up the data behind it.
func (p *Proxy) SetLatency(d time.Duration) { p.latency.Store(int64(d)) }

// RoundTrips returns how many requests clients have sent: simple queries, and
// pipelines up to their Sync. Logging in does not count; preparing does.
func (p *Proxy) RoundTrips() int64 { return p.roundTrips.Load() }

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		conn := newConnection(p, client)
		p.mu.Lock()
		p.connections[conn] = struct{}{}
		if p.cut {
			conn.abort()
		}
		p.mu.Unlock()
		p.running.Go(func() {
			conn.serve()
			p.mu.Lock()
			defer p.mu.Unlock()
			delete(p.connections, conn)
		})
	}
}

// passable waits out a black hole, and reports whether ctx is still live.
func (p *Proxy) passable(ctx context.Context) bool {
	p.mu.Lock()
	restored := p.restored
	p.mu.Unlock()
	if restored != nil {
		wait(ctx, restored)
	}
	return ctx.Err() == nil
}

// orphanHas reports whether a cancellation key is that of a connection whose
// request was caught by HoldRequest.
func (p *Proxy) orphanHas(key []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.connections {
		if conn.orphaned.Load() && conn.cancelKey.Load() == string(key) {
			return true
		}
	}
	return false
}

func wait[T any](ctx context.Context, c <-chan T) {
	select {
	case <-c:
	case <-ctx.Done():
	}
}
