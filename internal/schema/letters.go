package schema

import (
	"bytes"
	"cmp"
	"encoding/json"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/codec"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/shield"
)

// Letters describes one mailbox.
type Letters[M any] struct {
	*codec.Value[M]
	migrations
}

// NewLetters returns the schema of letters of type M, or an error naming a field that would not come back as sent.
func NewLetters[M any](migrations []Migration, types ...codec.Type) (*Letters[M], error) {
	values, err := codec.NewValue[M](types...)
	if err != nil {
		return nil, fault.Wrap(fault.Invalid, err, "")
	}
	checked, err := newMigrations(migrations)
	return &Letters[M]{values, checked}, err
}

// Open reads a letter that was stored at a schema number. Every error is the fault of this letter alone.
func (l *Letters[M]) Open(number int32, data []byte) (m M, err error) {
	if err = record.CheckSchema(number, l.Number()); err == nil && number < l.Number() {
		data, err = l.migrate(number, data)
	}
	if err != nil {
		return m, err
	}
	return l.Decode(data)
}

// migrate gives the migrations the members of an object, and any other JSON as the one member "value".
func (l *Letters[M]) migrate(from int32, data []byte) (_ []byte, err error) {
	members := map[string]json.RawMessage{}
	bare := jsontext.Value(data).Kind() != '{'
	if bare {
		members[record.ValuePart] = bytes.Clone(data)
	} else if err := jsonv2.Unmarshal(data, &members); err != nil {
		return nil, err
	}
	// A panic would keep a list from the letters behind this one.
	panicked := shield.Recover(func() { err = l.run(members, from, l.Number(), l.HasField) })
	if err = cmp.Or(panicked, err); err != nil {
		return nil, err
	}
	if value := members[record.ValuePart]; bare && len(members) == 1 && value != nil {
		return value, nil
	}
	return jsonv2.Marshal(members)
}
