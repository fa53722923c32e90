package server

import (
	"context"
	"crypto/sha256"
	"errors"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/custody/custody/internal/auth"
)

const (
	metricsRoute = "GET /metrics"
	// How long metrics and health wait for the database to confirm a token, while it seems to be up and while it is down.
	patienceUp, patienceDown = 4 * time.Second, 250 * time.Millisecond
	// monitorMemory is the longest gap between two scrapes over which a token keeps working in an outage.
	monitorMemory = 5 * time.Minute
	maxMonitors   = 1024
)

// monitors checks the tokens of metrics and health, which matter most when the database that has the tokens is down.
type monitors struct {
	tokens  *auth.Tokens
	healthy func() bool
	seen    *lru.Cache[[sha256.Size]byte, sighting]
}

type sighting struct {
	who auth.Identity
	at  time.Time
}

func newMonitors(tokens *auth.Tokens, healthy func() bool) monitors {
	seen, _ := lru.New[[sha256.Size]byte, sighting](maxMonitors) // only a size below 1 fails
	return monitors{tokens, healthy, seen}
}

// check is auth.Tokens.Check, but while the database cannot answer it goes on accepting a token that was monitoring.
func (m monitors) check(ctx context.Context, secret string) (auth.Identity, error) {
	patience := patienceDown
	if m.healthy() {
		patience = patienceUp
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	hash := sha256.Sum256([]byte(secret))
	who, err := m.tokens.Check(ctx, secret)
	if errors.Is(err, auth.ErrBadToken) {
		m.seen.Remove(hash)
	} else if last, ok := m.seen.Get(hash); err != nil && ok && time.Since(last.at) < monitorMemory {
		who, err = last.who, nil
	}
	if err == nil {
		m.seen.Add(hash, sighting{who, time.Now()})
	}
	return who, err
}
