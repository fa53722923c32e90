package txn

import (
	"context"

	"github.com/custody/custody/internal/codec"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

// Once is a key's place in a transaction. If another transaction commits the key first, this one is run again.
type Once struct {
	record *Record
	hash   []byte
}

// Once reads a key. If it was used for the same request, result is what was stored then.
func (t *Tx) Once(ctx context.Context, key string, request codec.Request) (o Once, result []byte, err error) {
	if err := core.CheckID("the key", key); err != nil {
		return o, nil, err
	}
	o.hash = request.Digest()
	if o.record, err = t.Record(ctx, engine.NewKey(engine.OnceKind, key), Create); err != nil || !o.record.Exists() {
		return o, nil, err
	}
	if !request.Matches(core.PartData(o.record.Parts, core.RequestPart)) {
		return o, nil, fault.New(fault.KeyReused, "the key was first used with another request")
	}
	return o, core.PartData(o.record.Parts, core.ValuePart), nil
}

// Store stages the result, which is JSON.
func (o Once) Store(result []byte) error {
	if o.record.Exists() {
		return fault.New(fault.Invalid, "the key was used again inside its own function")
	}
	o.record.Write(0, []engine.Part{{Name: core.RequestPart, Data: o.hash}, {Name: core.ValuePart, Data: result}})
	return nil
}
