package torture

import (
	"io"
	"net"
	"sync/atomic"
)

// relay is a port that stays open while the process behind it is replaced.
type relay struct {
	net.Listener
	target atomic.Pointer[string] // host:port of the process, while it lives
}

func startRelay() (*relay, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &relay{Listener: l}
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			go r.pass(client)
		}
	}()
	return r, nil
}

// pass copies bytes until either side ends. However that happens, the client sees its connection close.
func (r *relay) pass(client net.Conn) {
	defer client.Close()
	target := r.target.Load()
	if target == nil {
		return
	}
	server, err := net.Dial("tcp", *target)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}
