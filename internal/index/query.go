package index

import (
	"encoding/base64"
	"encoding/binary"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// Query selects entries. Its values are JSON.
type Query struct {
	Equal      []jsontext.Value // the leading paths
	From, To   jsontext.Value   // inclusive bounds on the next path; empty is open
	Descending bool
	Limit      int    // 0 is none
	After      string // a Cursor
}

var typeNames = map[Type]string{
	Any: "text, a number or a boolean", Number: "a number", Text: "text", Time: "a time, in RFC 3339", Bool: "a boolean",
}

// queryValue returns the stored form of a value for a path, which must be of the path's type.
func (ix *Index) queryValue(path int, v jsontext.Value) (string, error) {
	want, kind := ix.Types[path], v.Kind()
	if v = v.Clone(); v.Compact() == nil && kind != 'n' && kind != '{' && kind != '[' && (want != Number || kind == '0') {
		switch stored, as := encode(v, want, ix.Fold); {
		case stored == "":
			return "", ix.Error(fault.Invalid, "takes values of up to %d bytes, and that for %s is larger", MaxValue, ix.Paths[path])
		case as == want || want == Any:
			return stored, nil
		}
	}
	return "", ix.Error(fault.Invalid, "needs %s for %s, and was given %.80s", typeNames[want], ix.Paths[path], string(v))
}

// Key returns the stored form of a whole key.
func (ix *Index) Key(values []jsontext.Value) (string, error) {
	if len(values) != len(ix.paths) {
		return "", ix.Error(fault.Invalid, "has %d paths, and was given %d values", len(ix.paths), len(values))
	}
	s, err := ix.Seek(Query{Equal: values})
	return s.From, err
}

// Seek returns the entries that a query selects. The caller sets Want and Limit.
func (ix *Index) Seek(q Query) (s engine.Seek, err error) {
	next, bounded := len(q.Equal), len(q.From)+len(q.To) > 0
	switch {
	case next > len(ix.paths):
		return s, ix.Error(fault.Invalid, "has %d paths, and was given %d values to equal", len(ix.paths), next)
	case next == len(ix.paths) && bounded:
		return s, ix.Error(fault.Invalid, "has no path left for a bound, after %d values to equal", next)
	case q.Limit < 0:
		return s, fault.New(fault.Invalid, "the limit is negative")
	}
	var prefix, from, to string
	for i, v := range q.Equal {
		value, err := ix.queryValue(i, v)
		if err != nil {
			return s, err
		}
		prefix += value
	}
	if len(q.From) > 0 {
		from, err = ix.queryValue(next, q.From)
	}
	if len(q.To) > 0 && err == nil {
		to, err = ix.queryValue(next, q.To)
	}
	s = engine.Seek{Index: ix.ID, From: max(prefix+from, FirstKey), To: prefix + to + pastValues, Descending: q.Descending}
	if q.After != "" && err == nil {
		s.After, err = ix.position(q.After)
	}
	return s, err
}

// Cursor returns the text with which a query continues after an entry.
func (ix *Index) Cursor(p engine.Position) string {
	_, id := p.Key.Split()
	body := binary.BigEndian.AppendUint16(make([]byte, 0, 128), uint16(len(p.Value)))
	body = append(append(body, p.Value...), id...)
	body = binary.BigEndian.AppendUint32(body, ix.checksum(body))
	return string(base64.RawURLEncoding.AppendEncode(make([]byte, 0, 192), body))
}

func (ix *Index) checksum(body []byte) uint32 { return uint32(xxhash.Sum64(body) ^ uint64(ix.ID)) }

func (ix *Index) position(cursor string) (engine.Position, error) {
	data, err := base64.RawURLEncoding.DecodeString(cursor)
	if end := len(data) - 4; err == nil && end > 2 && binary.BigEndian.Uint32(data[end:]) == ix.checksum(data[:end]) {
		if id := 2 + int(binary.BigEndian.Uint16(data)); id > 2 && id < end && record.CheckID("", string(data[id:end])) == nil {
			return engine.Position{Value: string(data[2:id]), Key: record.NewKey(ix.Kind, string(data[id:end]))}, nil
		}
	}
	return engine.Position{}, ix.Error(fault.Invalid, "did not make the cursor %.64q, or has been redefined since", cursor)
}
