package custody

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"

	"github.com/custody/custody/internal/catalog"
	"github.com/custody/custody/internal/codec"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/schema"
	"github.com/custody/custody/internal/txn"
)

// Kind is a set of records whose values are the struct T. With custodyproto, T may be a message or a pointer to one.
//
// An ID is 1 to 256 bytes of UTF-8 without NUL. A record is at most 16 MiB of JSON in at most 256 fields,
// each nested at most 64 deep. Past a limit, and for NaN or invalid UTF-8, a call returns ErrInvalid.
type Kind[T any] struct {
	store       *Store
	name        string
	schema      *schema.Schema[T]
	types       []codec.Type
	declaration *catalog.Declaration
	ops         struct{ create, get, put, delete, edit, claim, tryClaim, claimOrCreate, save, release operation }
}

// KindOptions configure a Kind.
type KindOptions[T any] struct {
	// Validate, if set, must accept a value before it is created, changed or claimed. It gets a copy, and must not change it.
	// Get and Edit do not call it on what they load, so that a bad record can be mended.
	Validate func(*T) error
	// Migrations bring old records up to date. Their count is the schema number, so only ever add to the end.
	// Each changes the JSON of the top-level fields in place. They run on load, and are stored with the next write.
	Migrations []func(parts map[string]json.RawMessage) error
	// Types say how to store the interfaces and protobuf messages in T. The kind's mailboxes and the store's Once use them too.
	Types []Type
	// NoHistory keeps no restore points of what this server writes to the kind, or of the letters that it sends to it.
	NoHistory bool
}

// Record is a snapshot of a record. Its value belongs to the caller.
// It can travel as JSON or in a form: Put and Delete need its ID, Version and Stamp back as they were.
type Record[T any] struct {
	ID      string
	Version int64 // raised by every change, claim and release; never restarts
	Value   T
	Holder  string // the server that holds it, if any; that server may have newer values in memory
	Stamp   string // tells this snapshot from another of the same version, as after a failover; it is no secret

	intact bool // it came from the store, and not through an encoding that drops what an Unknown keeps
}

// ListOptions select records by ID.
type ListOptions struct {
	Prefix string // only IDs that start with this
	After  string // only IDs above this
}

// NewKind returns the kind with this name: up to 64 bytes, without a slash or a leading $. It does no I/O.
// It refuses, naming the field, a T that would not come back as it was saved.
func NewKind[T any](s *Store, name string, o KindOptions[T]) (*Kind[T], error) {
	k := &Kind[T]{store: s, name: name, types: codecTypes(o.Types)}
	err := record.CheckName("the kind", name)
	if err == nil {
		k.schema, err = schema.New(o.Validate, o.Migrations, k.types...)
	}
	if err != nil {
		return nil, fault.During(err, "NewKind", "", "")
	}
	s.types.add(k.types)
	if o.NoHistory {
		s.core.KeepNoHistory(name)
	}
	k.declaration = catalog.NewDeclaration(s.core, s.core.ID, catalog.Subject{Kind: name}, k.schema.Number(), k.schema.JSONSchema)
	if _, ok := any(new(T)).(Holdings); ok {
		k.schema.Tally = tallyOf[T]
	}
	for method, op := range map[string]*operation{
		"Create": &k.ops.create, "Get": &k.ops.get, "Put": &k.ops.put, "Delete": &k.ops.delete, "Edit": &k.ops.edit,
		"Claim": &k.ops.claim, "TryClaim": &k.ops.tryClaim, "ClaimOrCreate": &k.ops.claimOrCreate, "Save": &k.ops.save, "Release": &k.ops.release,
	} {
		*op = s.operation(name, method)
	}
	return k, nil
}

// on runs an operation on the record with this ID.
func (k *Kind[T]) on(ctx context.Context, op operation, id string, fn func(context.Context, record.Key) error) error {
	return op.run(ctx, id, func(ctx context.Context) error {
		if err := record.CheckID("the ID", id); err != nil {
			return err
		}
		return fn(ctx, record.NewKey(k.name, id))
	})
}

// snapshot decodes a record for the caller.
func (k *Kind[T]) snapshot(ctx context.Context, r record.Record) (Record[T], error) {
	doc, _, err := k.schema.Decode(r.Schema, r.Parts)
	if err != nil {
		return Record[T]{}, record.About(err, r.Key)
	}
	_, id := r.Key.Split()
	holder, err := k.store.core.HolderName(ctx, r.Holder)
	return Record[T]{ID: id, Version: r.Version, Value: *doc.Value, Holder: holder, Stamp: record.Stamp(r.Token), intact: true}, err
}

// put stages a value and returns its snapshot.
func (k *Kind[T]) put(t *txn.Tx, r *txn.Record, id string, v *T) (Record[T], error) {
	stored, err := txn.Put(t, r, k.schema, v)
	if err != nil {
		return Record[T]{}, err
	}
	k.declaration.After(t)
	return Record[T]{ID: id, Version: r.Version, Value: *k.schema.Clone(stored), Stamp: record.Stamp(r.Token), intact: true}, nil
}

// Create stores a new record, or returns ErrExists.
func (k *Kind[T]) Create(ctx context.Context, id string, v T) (Record[T], error) {
	var created Record[T]
	err := k.on(ctx, k.ops.create, id, func(ctx context.Context, key record.Key) error {
		return k.store.runner.Do(ctx, "Create", func(t *txn.Tx) error {
			r, err := t.Record(ctx, key, txn.Create)
			if err != nil {
				return err
			}
			if r.Exists() {
				return fault.New(fault.Exists, "")
			}
			created, err = k.put(t, r, id, &v)
			return err
		})
	})
	return valueOr(created, err)
}

// Get returns the record as last saved, or ErrNotFound.
//
// Inside a Tx it returns ErrHeld for a record that a live server holds, and otherwise the Tx commits only if the record
// is still unchanged and unclaimed. A record whose holder has expired is taken from it.
func (k *Kind[T]) Get(ctx context.Context, id string) (Record[T], error) {
	var got Record[T]
	err := k.on(ctx, k.ops.get, id, func(ctx context.Context, key record.Key) (err error) {
		stored := record.Record{Key: key}
		if txn.Within(ctx) {
			err = k.store.runner.Join(ctx, func(t *txn.Tx) error {
				r, err := t.Existing(ctx, key, txn.Read)
				if err == nil {
					stored.Head, stored.Parts = r.Head, r.Parts
				}
				return err
			})
		} else {
			stored, err = k.store.core.Get(ctx, key)
		}
		if err == nil {
			got, err = k.snapshot(ctx, stored)
		}
		return err
	})
	return valueOr(got, err)
}

// Put stores a snapshot's value, if the record has not changed since the snapshot was taken, and returns the new snapshot.
// Otherwise it returns ErrConflict, or ErrHeld while a live server holds the record.
//
// JSON and forms drop what an [Unknown] keeps. If the stored record has such members, a snapshot that came that way is ErrSchema.
func (k *Kind[T]) Put(ctx context.Context, r Record[T]) (Record[T], error) {
	var next Record[T]
	err := k.overwrite(ctx, k.ops.put, &r, func(_ context.Context, t *txn.Tx, current *txn.Record) (err error) {
		if !r.intact {
			if err := k.checkNothingUnknown(current); err != nil {
				return err
			}
		}
		next, err = k.put(t, current, r.ID, &r.Value)
		return err
	})
	return valueOr(next, err)
}

func (k *Kind[T]) checkNothingUnknown(current *txn.Record) error {
	doc, _, err := k.schema.Decode(current.Schema, current.Parts)
	if err == nil && codec.KeepsUnknown(doc.Value) {
		err = fault.New(fault.Schema, "the record has members that this build does not know, and a Record from JSON or a form lacks them; "+
			"Get the record, give it the Version, the Stamp and the changes, and Put that")
	}
	return err
}

// Delete deletes a record under the same conditions as Put. While letters wait for the record, it returns ErrHasMail.
// The value stays in history until that expires; [Kind.Erase] removes it at once.
// The ID and the version stay, as a tombstone, so keep personal data out of IDs.
func (k *Kind[T]) Delete(ctx context.Context, r Record[T]) error {
	return k.overwrite(ctx, k.ops.delete, &r, func(ctx context.Context, t *txn.Tx, current *txn.Record) error {
		err := t.NoMail(ctx, current.Key)
		if err == nil {
			err = txn.Delete(t, current, k.schema)
		}
		return err
	})
}

// overwrite calls change if the snapshot is current.
func (k *Kind[T]) overwrite(ctx context.Context, op operation, r *Record[T], change func(context.Context, *txn.Tx, *txn.Record) error) error {
	return k.on(ctx, op, r.ID, func(ctx context.Context, key record.Key) error {
		return k.store.runner.Do(ctx, op.name, func(t *txn.Tx) error {
			current, err := t.Expect(ctx, key, r.Version, r.Stamp)
			if err != nil {
				return err
			}
			return change(ctx, t, current)
		})
	})
}

// Edit returns the value of a record that nobody holds, to be changed in place until the Tx ends. If someone else changes
// the record first, the Tx runs again. It returns ErrNotFound or ErrHeld, and works only inside a Tx.
func (k *Kind[T]) Edit(ctx context.Context, id string) (*T, error) {
	var v *T
	err := k.on(ctx, k.ops.edit, id, func(ctx context.Context, key record.Key) error {
		return k.store.runner.Join(ctx, func(t *txn.Tx) error {
			r, err := t.Existing(ctx, key, txn.Write)
			if err == nil {
				k.declaration.After(t)
				v, err = txn.Edit(r, k.schema)
			}
			return err
		})
	})
	return v, err
}

// List streams records in the byte order of their IDs, as last saved. It reads page by page, not from one moment.
// A record that cannot be decoded yields its ID and ErrSchema, and the list goes on; any other error ends it.
// It works only outside a Tx.
func (k *Kind[T]) List(ctx context.Context, o ListOptions) iter.Seq2[Record[T], error] {
	return func(yield func(Record[T], error) bool) {
		r, err := core.KindRange(k.name, o.Prefix, o.After)
		if err = cmp.Or(txn.Outside(ctx), err); err != nil {
			yield(Record[T]{}, fault.During(err, "List", k.name, ""))
			return
		}
		r.Parts = true
		for stored, err := range k.store.core.Scan(ctx, r) {
			var record Record[T]
			if err == nil {
				record, err = k.snapshot(ctx, stored)
				_, record.ID = stored.Key.Split()
			}
			if !yield(record, fault.During(err, "List", k.name, "")) || err != nil && fault.CodeOf(err) != fault.Schema {
				return
			}
		}
	}
}
