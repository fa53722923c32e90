package torture

import (
	"bufio"
	"encoding/json"
	"errors"
	"os"
	"sync/atomic"

	"github.com/custody/custody/internal/fault"
)

// The names of entries that are treated apart.
const (
	opClaim    = "claim"
	opTryClaim = "try claim"
	opRelease  = "release"
	opUpdate   = "update"
	opSave     = "save"
	opTrade    = "trade"
	opCheat    = "cheat"
	opTake     = "take"
	opGet      = "get"
	opPut      = "put"
	opVault    = "vault"
	opAudit    = "audit"
	noteEnd    = "session end" // not an operation
	noteDriver = "driver"      // its Op is the process ID of the worker's driver; not part of the history
	noteReply  = "reply"       // to a command; not part of the history
)

// The outcomes that are not Custody's codes.
const (
	acknowledged = "ok"
	aborted      = "aborted" // the transaction's function failed on purpose
	unknown      = string(fault.OutcomeUnknown)
)

var errAbort = errors.New("the game changed its mind")

// entry is a line of the history. With an Outcome it is what a client was told. Without, it is an attempt: one run of
// an operation's function, which reaches the harness before it can commit.
type entry struct {
	Op       int64 // the operation; a session is named by that of its claim
	Name     string
	Call, At int64   // when the operation began and when this was logged, on a clock that all processes share
	Outcome  string  `json:",omitempty"`
	Detail   string  `json:",omitempty"` // an error that no fault explains
	Stamp    int64   `json:",omitempty"` // names an attempt; in the outcome of a Once, the result
	Touches  []touch `json:",omitempty"`
	Asserted int64   `json:",omitempty"` // the session whose lease it asserted
	Sent     bool    `json:",omitempty"` // a letter, which bears the attempt's stamp
	Wrote    bool    `json:",omitempty"` // a save that follows an update of its client's, in a session that is that client's alone
	Took     int64   `json:",omitempty"` // the stamp of a letter
	Remote   bool    `json:",omitempty"` // it went straight to custody serve, where every update is a commit
	Language string  `json:",omitempty"` // of the client that it went through, if any
	Key      string  `json:",omitempty"` // of a Once
}

// touch is what an entry read or wrote of one record or vault.
type touch struct {
	ID      string
	Session int64 `json:",omitempty"`
	Before  state `json:",omitempty"`
	After   state `json:",omitempty"` // zero for a read
}

// end gives the entry the outcome of a call.
func (e *entry) end(err error) {
	code := fault.CodeOf(err)
	e.At, e.Outcome = now(), string(code)
	switch {
	case err == nil:
		e.Outcome = acknowledged
	case errors.Is(err, errAbort):
		e.Outcome = aborted
	case !expected(e.Name, code):
		e.Outcome, e.Detail = "unexpected", err.Error()
	}
}

// expected reports whether a sound operation can end with this code amid faults and races.
func expected(name string, code fault.Code) bool {
	switch code {
	case fault.Held, fault.Busy, fault.Released, fault.HandedOff, fault.Lost,
		fault.Unavailable, fault.OutcomeUnknown, fault.Timeout, fault.Canceled:
		return true
	}
	return code == fault.NotFound && name == opTake || code == fault.Conflict && name == opPut || code == fault.Unbalanced && name == opCheat
}

// counter hands out numbers.
type counter struct{ atomic.Int64 }

func (c *counter) next() int64 { return c.Add(1) }

// keep writes a history to a new file, one JSON object to a line, and returns the path.
func keep(history []*entry) (string, error) {
	f, err := os.CreateTemp("", "custody-torture-*.jsonl")
	if err != nil {
		return "", err
	}
	out := bufio.NewWriter(f)
	lines := json.NewEncoder(out)
	for i := 0; err == nil && i < len(history); i++ {
		err = lines.Encode(history[i])
	}
	return f.Name(), errors.Join(err, out.Flush(), f.Close())
}
