// Package faulty wraps a real database so that a test can fail, hold, repeat or alter its calls.
// Package custodytest imports it, so it must import no library that only tests need.
package faulty

import (
	"context"
	"errors"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// Database is a real database whose calls go through Intercept.
type Database struct {
	engine.Database
	// Intercept runs in place of each call that has a Method, on the caller's goroutine. The caller gets its error, or
	// else the results in c, so it must have called c.Send if it returns nil and the method has results.
	Intercept func(ctx context.Context, c *Call) error
	// Connection, if set, is asked as each transaction begins. When the context that it returns ends, the transaction
	// breaks for good, as it would with its connection.
	Connection func() context.Context
	// Poll, if set, replaces the engine's interval for polling signals.
	Poll time.Duration
	// Opened, if set, is given the real engine, for calls that no fault is to touch.
	Opened func(engine.Engine)
}

// Method names a method of engine.Engine or engine.Tx. The methods that have no name here reach the database directly.
type Method string

// The methods that are intercepted.
const (
	Load     Method = "Load"
	Scan     Method = "Scan"
	Seek     Method = "Seek"
	Apply    Method = "Apply"
	OpenLane Method = "OpenLane"
	Resolve  Method = "Resolve"
	Beat     Method = "Beat"
	Holders  Method = "Holders"
	Retire   Method = "Retire"
	Sweep    Method = "Sweep"
	Post     Method = "Post"
	Signals  Method = "Signals"
	Dismiss  Method = "Dismiss"
	Listen   Method = "Listen"
	Begin    Method = "Begin"
	Commit   Method = "Commit" // of a transaction, which is rolled back if the call is not sent
	Census   Method = "Census"
	Close    Method = "Close"
)

// Call is one call on its way to the database.
type Call struct {
	Method Method
	// Send makes the call with the arguments as they are then, and fills in the results.
	// An Apply may also be sent after Intercept has returned an error.
	Send func(ctx context.Context) error

	// The arguments.
	Batch   engine.Batch      // of Apply and Commit
	Queries []engine.Query    // of Load
	Beat    engine.Beat       // of Beat
	Wake    func(topic int64) // of Listen

	// The results.
	Verdicts []engine.Verdict // of Apply and Commit
	Page     engine.Page      // of Scan
	Found    []engine.Found   // of Seek
	Holders  []engine.Holder  // of Holders
	Signals  []engine.Signal  // of Signals
}

// Keys returns the keys that a load or a commit names.
func (c *Call) Keys() (keys []record.Key) {
	for _, q := range c.Queries {
		keys = append(keys, q.Key)
	}
	for _, g := range c.Batch.Groups {
		for _, op := range g.Ops {
			keys = append(keys, op.Key)
		}
	}
	return keys
}

// CutOff returns the error of a call that did not reach the database.
func CutOff() error { return fault.New(fault.Unavailable, "the test has cut this server off") }

// ReplyLost returns the error of a commit that may have reached the database.
func ReplyLost() error {
	return fault.Wrap(fault.OutcomeUnknown, errors.New("the test has dropped the reply"), "")
}

// Open opens the real database.
func (d Database) Open(ctx context.Context, c engine.Config) (engine.Engine, error) {
	e, err := engine.Open(ctx, d.Database, c)
	if err != nil {
		return nil, err
	}
	if d.Opened != nil {
		d.Opened(e)
	}
	return &wrapper{e, d}, nil
}
