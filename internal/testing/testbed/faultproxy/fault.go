package faultproxy

import (
	"bytes"
	"slices"
	"sync"
)

// Match picks the request that a fault strikes. It sees a whole request: a
// simple query, or a pipeline up to its Sync. Calls never overlap, and must not
// call the proxy.
//
// pgx prepares a statement in a request of its own and from then on sends only
// its name and parameters. Match a parameter, such as a record's ID, since SQL
// text would catch the preparation. Statements without parameters given to
// Exec, "commit" among them, do travel as text.
type Match = func(request []byte) bool

// Contains matches a request that has text in it.
func Contains(text string) Match {
	return func(request []byte) bool { return bytes.Contains(request, []byte(text)) }
}

type action int

const (
	dropReply action = iota
	holdRequest
	stall
)

// Fault strikes one request: the next that matches, on any connection. Where
// several faults match, the oldest strikes and the others stay armed.
type Fault struct {
	proxy                  *Proxy
	action                 action
	match                  Match
	caught, released, done chan struct{}
	release, finish        func() // close released and done, once
}

// DropReply forwards the next matching request, waits for the server to finish
// it, and closes the connection in place of the answer. The channel closes
// then, or when that connection ends for another reason.
func (p *Proxy) DropReply(match Match) <-chan struct{} { return p.arm(dropReply, match).done }

// HoldRequest keeps the next matching request back and closes the client's
// side. The server's side stays open, with any transaction in it, and gets the
// request on [Fault.Release]: an old attempt arrives after its retry. The
// client's attempts to cancel the request are lost.
func (p *Proxy) HoldRequest(match Match) *Fault { return p.arm(holdRequest, match) }

// Stall keeps the next matching request back until [Fault.Release]. The
// connection stays open, and other connections go on.
func (p *Proxy) Stall(match Match) *Fault { return p.arm(stall, match) }

// Caught closes when a request is being kept back.
func (f *Fault) Caught() <-chan struct{} { return f.caught }

// Release lets the request go on, or disarms a fault that has matched none. It
// does not wait, and may be called more than once.
func (f *Fault) Release() {
	f.release()
	p := f.proxy
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.armed, f); i >= 0 {
		p.armed = slices.Delete(p.armed, i, i+1)
		f.finish()
	}
}

// Done closes when the server has finished the released request, when the
// server's side of its connection has ended, or when the fault is disarmed.
func (f *Fault) Done() <-chan struct{} { return f.done }

func (p *Proxy) arm(a action, match Match) *Fault {
	f := &Fault{
		proxy: p, action: a, match: match,
		caught: make(chan struct{}), released: make(chan struct{}), done: make(chan struct{}),
	}
	f.release = sync.OnceFunc(func() { close(f.released) })
	f.finish = sync.OnceFunc(func() { close(f.done) })
	p.mu.Lock()
	defer p.mu.Unlock()
	p.armed = append(p.armed, f)
	return f
}

// take disarms and returns the fault that strikes request, if there is one.
func (p *Proxy) take(request []byte) *Fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, f := range p.armed {
		if f.match(request) {
			p.armed = slices.Delete(p.armed, i, i+1)
			return f
		}
	}
	return nil
}
