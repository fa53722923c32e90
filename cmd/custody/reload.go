package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"
)

// renewEvery is how often the certificate's files are read when no signal asks for it.
const renewEvery = time.Minute

// certificate is the pair in --tls-cert and --tls-key, as it was last read whole.
type certificate struct {
	chain, key string
	pair       atomic.Pointer[tls.Certificate]
}

// load reads the files, and reports whether the certificate has changed. After an error the last one stays.
func (c *certificate) load() (changed bool, err error) {
	pair, err := tls.LoadX509KeyPair(c.chain, c.key)
	if err != nil {
		return false, err
	}
	last := c.pair.Swap(&pair)
	return last == nil || !slices.EqualFunc(last.Certificate, pair.Certificate, bytes.Equal), nil
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.pair.Load(), nil }

// keepRenewing reads the certificate, which may be nil, at intervals and after each hangup.
// It returns when ctx ends, or when a hangup means that out was a terminal and has been closed.
func keepRenewing(ctx context.Context, c *certificate, hangups <-chan os.Signal, out io.Writer, logger *slog.Logger) {
	tick := time.NewTicker(renewEvery)
	defer tick.Stop()
	for attached := isTerminal(out); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		case <-hangups:
			if attached && !isTerminal(out) {
				return
			}
			logger.Info("custody: received SIGHUP", slog.Bool("tls", c != nil))
		}
		if c == nil {
			continue
		}
		if changed, err := c.load(); err != nil {
			logger.Error("custody: --tls-cert and --tls-key could not be read, so the last certificate stays in use", slog.Any("error", err))
		} else if changed {
			logger.Info("custody: using the renewed certificate", slog.Time("expires", c.pair.Load().Leaf.NotAfter))
		}
	}
}
