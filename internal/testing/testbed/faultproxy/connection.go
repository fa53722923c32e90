package faultproxy

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Message types of PostgreSQL's protocol.
const (
	pipelined      = "PBDEC" // Parse, Bind, Describe, Execute, Close: more follows
	answered       = "SQF"   // Sync, Query, FunctionCall: each earns one ReadyForQuery
	readyForQuery  = 'Z'
	backendKeyData = 'K'
)

// cancelRequest follows the length in a connection's first message.
var cancelRequest = binary.BigEndian.AppendUint32(nil, 80877102)

const (
	bufferSize = 64 << 10
	queueSize  = 1024 // packets in flight, each way
)

// connection is one client of the proxy. Each direction has a reader, a queue and a
// writer, so that a delay does not limit throughput.
type connection struct {
	proxy     *Proxy
	client    net.Conn
	ctx       context.Context
	cancel    context.CancelFunc
	orphaned  atomic.Bool  // HoldRequest closed the client's side
	cancelKey atomic.Value // string
	faults    sync.Map     // request number → *Fault; the login is number 0
}

type packet struct {
	data  []byte
	due   time.Time
	fault *Fault // strikes the request that data is, or whose answer it ends
}

func newConnection(p *Proxy, client net.Conn) *connection {
	conn := &connection{proxy: p, client: client}
	conn.ctx, conn.cancel = context.WithCancel(p.ctx)
	return conn
}

func (conn *connection) abort() {
	conn.cancel()
	_ = conn.client.Close()
}

func (conn *connection) serve() {
	defer conn.abort()
	if !conn.proxy.passable(conn.ctx) {
		return
	}
	server, err := new(net.Dialer).DialContext(conn.ctx, "tcp", conn.proxy.target)
	if err != nil {
		return
	}
	requests, replies := make(chan packet, queueSize), make(chan packet, queueSize)
	var pumps sync.WaitGroup
	pumps.Go(func() { conn.readRequests(requests) })
	pumps.Go(func() { conn.writeRequests(requests, server.(*net.TCPConn)) })
	pumps.Go(func() { conn.readReplies(server, replies) })
	pumps.Go(func() { conn.writeReplies(replies) })
	<-conn.ctx.Done()
	conn.abort()
	_ = server.Close()
	pumps.Wait()
	for _, f := range conn.faults.Range {
		f.(*Fault).finish()
	}
}

func (conn *connection) readRequests(queue chan<- packet) {
	defer close(queue)
	in := bufio.NewReaderSize(conn.client, bufferSize)
	var login bytes.Buffer
	if readBody(in, &login) != nil {
		return
	}
	if key, ok := bytes.CutPrefix(login.Bytes()[4:], cancelRequest); ok && conn.proxy.orphanHas(key) {
		return
	}
	conn.enqueue(queue, login.Bytes(), nil)

	request := new(bytes.Buffer)
	for number := 0; ; {
		kind, err := readMessage(in, request)
		if err != nil {
			return
		}
		if strings.IndexByte(pipelined, kind) >= 0 {
			continue
		}
		var fault *Fault
		if strings.IndexByte(answered, kind) >= 0 {
			number++
			conn.proxy.roundTrips.Add(1)
			if fault = conn.proxy.take(request.Bytes()); fault != nil {
				conn.faults.Store(number, fault)
			}
		}
		conn.enqueue(queue, request.Bytes(), fault)
		request = new(bytes.Buffer)
	}
}

func (conn *connection) writeRequests(queue <-chan packet, server *net.TCPConn) {
	for p := range queue {
		f := p.fault
		if f != nil && f.action != dropReply {
			if f.action == holdRequest {
				conn.orphaned.Store(true)
				_ = conn.client.Close()
			}
			close(f.caught)
			wait(conn.ctx, f.released)
		}
		if !conn.arrive(p.due) {
			return
		}
		// A failure shows on the reading side too, after the server's last words.
		_, _ = server.Write(p.data)
		if f != nil && f.action == holdRequest {
			wait(conn.ctx, f.done) // a pooler drops the request of a client that has left
		}
	}
	if conn.proxy.passable(conn.ctx) {
		_ = server.CloseWrite()
	}
}

func (conn *connection) readReplies(server net.Conn, queue chan<- packet) {
	defer close(queue)
	in := bufio.NewReaderSize(server, bufferSize)
	reply := new(bytes.Buffer)
	for number := 0; ; {
		start := reply.Len()
		kind, err := readMessage(in, reply)
		if err != nil {
			conn.enqueue(queue, reply.Bytes()[:start], nil)
			return
		}
		if kind == backendKeyData {
			conn.cancelKey.Store(string(reply.Bytes()[start+5:]))
		}
		var fault *Fault
		if f, ok := conn.faults.Load(number); ok {
			fault = f.(*Fault)
			if fault.action == dropReply {
				reply.Truncate(start)
			}
		}
		switch {
		case kind == readyForQuery:
			number++
		case in.Buffered() > 0 && reply.Len() < bufferSize:
			continue
		default:
			fault = nil
		}
		conn.enqueue(queue, reply.Bytes(), fault)
		reply = new(bytes.Buffer)
	}
}

func (conn *connection) writeReplies(queue <-chan packet) {
	defer conn.abort()
	for p := range queue {
		if !conn.arrive(p.due) {
			return
		}
		// The client may be gone while a fault still waits for its answer.
		_, _ = conn.client.Write(p.data)
		if p.fault != nil {
			if p.fault.action != stall {
				return
			}
			p.fault.finish()
		}
	}
	conn.proxy.passable(conn.ctx)
}

func (conn *connection) enqueue(queue chan<- packet, data []byte, fault *Fault) {
	due := time.Now().Add(time.Duration(conn.proxy.latency.Load()))
	select {
	case queue <- packet{data, due, fault}:
	case <-conn.ctx.Done():
	}
}

// arrive waits until a packet may be delivered, and reports whether the connection
// still stands.
func (conn *connection) arrive(due time.Time) bool {
	if delay := time.Until(due); delay > 0 {
		wait(conn.ctx, time.After(delay))
	}
	return conn.proxy.passable(conn.ctx)
}

// readMessage appends one message to out and returns its type.
func readMessage(in *bufio.Reader, out *bytes.Buffer) (kind byte, err error) {
	if kind, err = in.ReadByte(); err != nil {
		return 0, err
	}
	out.WriteByte(kind)
	return kind, readBody(in, out)
}

// readBody appends a length, which counts itself, and the bytes that it announces.
func readBody(in *bufio.Reader, out *bytes.Buffer) error {
	header, err := in.Peek(4)
	if err != nil {
		return err
	}
	size := int64(binary.BigEndian.Uint32(header))
	if size < 4 {
		return errors.New("not a PostgreSQL message")
	}
	_, err = io.CopyN(out, in, size)
	return err
}
