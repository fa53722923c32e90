package server

import (
	"cmp"
	"math"
	"slices"

	"github.com/custody/custody/internal/codec"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
	pb "github.com/custody/custody/proto/custody/v1"
)

// The functions here refuse what is wrong with a request whatever the store holds. Such a refusal needs no receipt.

// transaction is a pb.Transaction that is well formed.
type transaction struct {
	*pb.Transaction
	receipt     receipt // none if it changes nothing and has no request ID
	save        bool    // its receipt is written only once its lease has ended; until then the head stands for it
	accepted    bool    // it is one write of updates that the game has been told were made
	steps       []step  // the writes, then the checks
	onceRequest codec.Request
}

// step is one record's part in a transaction.
type step struct {
	lease.Lease // without a token, unless the basis is a lease
	on          *pb.Basis
	write       *pb.Write // nil for a check
	changes     []record.Part
	saveID      int64 // for the head to keep, if the step is a whole transaction
}

func invalid(format string, args ...any) error { return fault.New(fault.Invalid, format, args...) }

func checkJSON(name string, data []byte) error {
	if err := codec.CheckPart(name, data); err != nil {
		return fault.Wrap(fault.Invalid, err, "")
	}
	return nil
}

func checkSchema(schema *int32) error {
	if schema == nil || *schema < 0 {
		return invalid("state the schema number, which is 0 for a kind without migrations")
	}
	return nil
}

func onceRequest(text string) (codec.Request, error) {
	if err := checkJSON("request", []byte(text)); err != nil {
		return codec.Request{}, err
	}
	return codec.ParseRequest([]byte(text))
}

func parseTransaction(in *pb.Transaction) (*transaction, error) {
	records := len(in.Writes) + len(in.Checks) + len(in.Sends) + len(in.Takes)
	if in.Once != nil {
		records++
	}
	// The receipt is a record of the transaction too.
	if records == 0 || records >= record.MaxTxRecords {
		return nil, invalid("the transaction has %d writes, checks, sends, takes and once-keys; it must have from 1 to %d", records, record.MaxTxRecords-1)
	}
	t := &transaction{Transaction: in, steps: make([]step, 0, len(in.Writes)+len(in.Checks))}
	for _, w := range in.Writes {
		if err := t.add(w.On, w); err != nil {
			return nil, err
		}
	}
	for _, on := range in.Checks {
		if err := t.add(on, nil); err != nil {
			return nil, err
		}
	}
	for _, m := range in.Sends {
		if _, err := addressOf(m.Kind, m.Id, m.Mailbox); err != nil {
			return nil, err
		}
		if err := cmp.Or(checkRange("schema", int(m.GetSchema()), math.MaxInt32), checkJSON("value", []byte(m.Value))); err != nil {
			return nil, err
		}
	}
	for _, m := range in.Takes {
		if _, err := addressOf(m.Kind, m.Id, m.Mailbox); err != nil {
			return nil, err
		}
	}
	var err error
	changes := len(in.Writes)+len(in.Sends)+len(in.Takes)+len(in.Mints)+len(in.Burns) > 0 || in.Once.GetResult() != ""
	if once := in.Once; once != nil {
		t.onceRequest, err = onceRequest(once.Request)
		if once.Result != "" || changes {
			err = cmp.Or(err, checkJSON("result", []byte(once.Result)))
		}
		if err != nil {
			return nil, err
		}
	}
	t.accepted = slices.ContainsFunc(in.Writes, (*pb.Write).GetAccepted)
	switch {
	case t.accepted && (records > 1 || guarded(in) || in.Writes[0].On.Lease == "" || in.Writes[0].Delete):
		return nil, invalid("only a save or a release that is the whole transaction can be accepted")
	case records == 1 && len(in.Writes) == 1 && isSave(in.Writes[0]) && !guarded(in):
		t.save = true
		t.receipt.hash, err = digest(in)
		t.steps[0].saveID = t.receipt.hash
	case changes || in.RequestId != "":
		t.receipt, err = newReceipt(in.RequestId, in)
	}
	return t, err
}

func isSave(w *pb.Write) bool {
	return w.On.Lease != "" && !w.Release && !w.Delete
}

func (t *transaction) add(on *pb.Basis, w *pb.Write) (err error) {
	s := step{on: on, write: w}
	if s.Lease, err = parseBasis(on); err != nil {
		return err
	}
	if slices.ContainsFunc(t.steps, func(other step) bool { return other.Key == s.Key }) {
		err = invalid("the record is in more than one of the transaction's writes and checks")
	} else if w != nil {
		s.changes, err = parseWrite(w)
	}
	t.steps = append(t.steps, s)
	return record.About(err, s.Key)
}

func parseBasis(on *pb.Basis) (l lease.Lease, err error) {
	switch {
	case on == nil:
		return l, invalid(`a write needs "on", which names its record`)
	case on.Lease == "" && (on.Version < 0 || (on.Version == 0) != (on.Stamp == "")):
		return l, invalid("give both the version and the stamp of the record as it was read, or neither for a new record")
	case on.Lease == "":
		l.Key, err = record.KeyOf(on.Kind, on.Id)
		return l, err
	case on.Version <= 0 || on.Kind != "" || on.Id != "" || on.Stamp != "":
		return l, invalid("a lease goes with the record's version, and with nothing else")
	}
	return lease.ParseLease(on.Lease)
}

// parseWrite returns the changes that a write makes to parts.
func parseWrite(w *pb.Write) ([]record.Part, error) {
	n := len(w.Set) + len(w.Remove)
	switch {
	case w.Delete && (n > 0 || w.On.Version == 0):
		return nil, invalid("a deletion needs the record's version, and cannot set or remove parts")
	case w.Delete && holdsAny(w.AssetsAfter), w.On.Version == 0 && holdsAny(w.AssetsBefore):
		return nil, invalid("a record holds no assets before it is created, or after it is deleted")
	case w.Release && w.On.Lease == "":
		return nil, invalid("a release needs a lease")
	case n == 0 && w.Schema == nil && (w.Delete || w.Release):
		return nil, nil
	}
	if err := cmp.Or(checkSchema(w.Schema), record.CheckSize(max(len(w.Set), len(w.Remove)), 0)); err != nil {
		return nil, err
	}
	changes := make([]record.Part, 0, n)
	for name, text := range w.Set {
		p := record.Part{Name: name, Data: []byte(text)}
		if err := checkJSON(name, p.Data); err != nil {
			return nil, err
		}
		changes = append(changes, p)
	}
	for _, name := range w.Remove {
		if err := checkJSON(name, []byte("null")); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(changes, func(p record.Part) bool { return p.Name == name }) {
			return nil, invalid("part %q is set or removed twice", name)
		}
		changes = append(changes, record.Part{Name: name})
	}
	return changes, nil
}

// predicted returns the outcome that t has if it commits, or nil if that does not follow from t alone.
func (t *transaction) predicted() *pb.Outcome {
	if t.Once != nil || len(t.Sends) > 0 {
		return nil
	}
	outcome := &pb.Outcome{Writes: make([]*pb.Written, len(t.Writes))}
	for i, w := range t.Writes {
		if w.On.Lease == "" {
			return nil
		}
		outcome.Writes[i] = &pb.Written{Version: w.On.Version + 1}
	}
	return outcome
}
