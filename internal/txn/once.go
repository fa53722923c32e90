package txn

import (
	"context"

	"github.com/custody/custody/internal/codec"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// Once is a key's place in a transaction. If another transaction commits the key first, this one is run again.
type Once struct {
	record *Record
	hash   []byte
}

// Once reads a key. If it was used for the same request, result is what was stored then.
func (t *Tx) Once(ctx context.Context, key string, request codec.Request) (o Once, result []byte, err error) {
	if err := record.CheckID("the key", key); err != nil {
		return o, nil, err
	}
	o.hash = request.Digest()
	if o.record, err = t.Record(ctx, record.NewKey(record.OnceKind, key), Create); err != nil || !o.record.Exists() {
		return o, nil, err
	}
	if !request.Matches(record.PartData(o.record.Parts, record.RequestPart)) {
		return o, nil, fault.New(fault.KeyReused, "the key was first used with another request")
	}
	return o, record.PartData(o.record.Parts, record.ValuePart), nil
}

// Store stages the result, which is JSON.
func (o Once) Store(result []byte) error {
	if o.record.Exists() {
		return fault.New(fault.Invalid, "the key was used again inside its own function")
	}
	o.record.Write(0, []record.Part{{Name: record.RequestPart, Data: o.hash}, {Name: record.ValuePart, Data: result}})
	return nil
}
