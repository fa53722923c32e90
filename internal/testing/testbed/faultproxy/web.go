package faultproxy

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"sync"
)

// A Spoiler answers a call in the server's place. The server has carried the call out, and whole is its reply.
type Spoiler func(w http.ResponseWriter, whole []byte)

func answer(status int, body string) Spoiler {
	return func(w http.ResponseWriter, _ []byte) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// Spoilers are the ways in which proxies have been known to answer, by name.
var Spoilers = map[string]Spoiler{
	"403":                    answer(http.StatusForbidden, "<h1>Forbidden</h1>"),
	"404":                    answer(http.StatusNotFound, ""),
	"502":                    answer(http.StatusBadGateway, "Bad Gateway"),
	"an empty 200":           answer(http.StatusOK, ""),
	"an empty object":        answer(http.StatusOK, "{}"),
	"null":                   answer(http.StatusOK, "null"),
	"an error of its own":    answer(http.StatusBadRequest, `{"code": "invalid_argument", "error": {"code": "invalid", "repeat": false}}`),
	"half of the reply":      func(w http.ResponseWriter, whole []byte) { answer(http.StatusOK, string(whole[:len(whole)/2]))(w, nil) },
	"a connection that ends": func(http.ResponseWriter, []byte) { panic(http.ErrAbortHandler) },
}

// Web is an HTTP proxy on loopback, in front of custody serve.
type Web struct {
	*httptest.Server
	upstream *http.Transport

	mu     sync.Mutex
	choose func(method string) Spoiler
}

// StartWeb starts a proxy of the server at target, which speaks TLS with a certificate of its own if secure is set.
func StartWeb(target string, secure bool) (*Web, error) {
	to, err := url.Parse(target)
	if err != nil {
		return nil, err
	}
	p := &Web{upstream: &http.Transport{MaxIdleConnsPerHost: 64}}
	pass := &httputil.ReverseProxy{
		Transport: p.upstream, Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(to) },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
		ErrorLog:     quiet,
	}
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A reply may begin before net/http has seen the end of a streamed body.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		spoil := p.spoilerOf(path.Base(r.URL.Path))
		if spoil == nil {
			pass.ServeHTTP(w, r)
			return
		}
		reply := httptest.NewRecorder()
		pass.ServeHTTP(reply, r)
		spoil(w, reply.Body.Bytes())
	}))
	if p.Config.ErrorLog = quiet; secure {
		p.StartTLS()
	} else {
		p.Start()
	}
	return p, nil
}

var quiet = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)

// Spoil has choose decide, for one call at a time, what becomes of its reply. A nil Spoiler, or a nil choose, passes it on.
func (p *Web) Spoil(choose func(method string) Spoiler) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.choose = choose
}

// SpoilNext spoils the reply to the next call of a method. The channel is closed when that call arrives.
func (p *Web) SpoilNext(method string, with Spoiler) <-chan struct{} {
	caught := make(chan struct{})
	p.Spoil(func(called string) Spoiler {
		if called != method {
			return nil
		}
		p.choose = nil
		close(caught)
		return with
	})
	return caught
}

func (p *Web) spoilerOf(method string) Spoiler {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.choose == nil {
		return nil
	}
	return p.choose(method)
}

// Close ends the proxy and its connections.
func (p *Web) Close() {
	p.CloseClientConnections()
	p.Server.Close()
	p.upstream.CloseIdleConnections()
}
