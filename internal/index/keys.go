package index

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// Marks are entries that say something about an index. They sort before every key.
const (
	// Suspended is an entry of a rollback's while it has restored only some of the index's records. It is the first mark.
	Suspended = "\x00"
	// Unfit marks a record that has a value past the limits. Only a change that was accepted before its server
	// had heard of the index can store one.
	Unfit = "\x00\x00"
	// behind, followed by its schema number, marks a record whose keys a migration may change.
	behind = "\x00\x01"
	// Ahead marks a record whose keys a schema newer than the index's may have moved out of the paths' reach.
	Ahead = behind + "\xff"
	// Complete is an entry of record.IndexesKey while the index is built and not dropped. It is the last mark.
	Complete = "\x00\x02"

	FirstMark, FirstKey, PastKeys = "\x00", "\x01", pastValues
)

// Behind returns the mark of a record at this schema number whose keys a migration may change.
func Behind(schema int32) string {
	return string(binary.BigEndian.AppendUint32([]byte(behind), uint32(schema)))
}

// Keys is what the paths of one index select in one record. It is never changed.
type Keys struct {
	Index int64
	found []found
}

// found is what one path selects in one part.
type found struct {
	part   string
	values []string
	path   uint8
	unfit  bool
}

// Reads reports whether a change to any of these parts can change a record's keys.
func (ix *Index) Reads(parts []record.Part) bool {
	for _, p := range ix.paths {
		for i := range parts {
			if p.reads(parts[i].Name) {
				return true
			}
		}
	}
	return false
}

// Keys returns the keys of a record with these parts.
func (ix *Index) Keys(parts []record.Part) Keys {
	keys, _ := ix.Advance(Keys{}, parts) // the keys show it too
	return keys
}

// Advance returns a record's keys after changes. It also returns an error if a changed part is past the limits;
// the keys then mark the record as Unfit.
func (ix *Index) Advance(old Keys, changes []record.Part) (next Keys, err error) {
	next = Keys{Index: ix.ID, found: slices.DeleteFunc(slices.Clone(old.found), func(f found) bool {
		return slices.ContainsFunc(changes, func(c record.Part) bool { return c.Name == f.part })
	})}
	for i, p := range ix.paths {
		for _, c := range changes {
			if c.Data == nil || !p.reads(c.Name) {
				continue
			}
			f, refusal := ix.extract(i, c)
			if refusal != nil {
				f, err = found{part: c.Name, unfit: true}, refusal
			}
			if f.unfit || len(f.values) > 0 {
				next.found = append(next.found, f)
			}
		}
	}
	return next, err
}

func (ix *Index) extract(path int, part record.Part) (found, error) {
	f, most := found{part: part.Name, path: uint8(path)}, MaxValues
	if ix.Unique {
		most = MaxUniqueValues
	}
	damage := ix.paths[path].each(part.Name, part.Data, func(v jsontext.Value) {
		if f.unfit || len(f.values) > most {
			return
		}
		value, _ := encode(v, ix.Types[path], ix.Fold)
		if f.unfit = value == ""; !ix.Unique || value != emptyText {
			f.values = append(f.values, value)
		}
	})
	switch {
	case damage != nil:
		return f, ix.Error(fault.Invalid, "cannot read the field %s: %v", part.Name, damage)
	case f.unfit:
		return f, ix.Error(fault.Invalid, "takes values of up to %d bytes, and %s selects a larger one", MaxValue, ix.Paths[path])
	case len(f.values) > most:
		return f, ix.Error(fault.Invalid, "takes up to %d values from one field, and %s selects more in %s", most, ix.Paths[path], part.Name)
	}
	return f, nil
}

// Error returns an error about the index. Its detail continues a sentence that starts with the index's name.
func (ix *Index) Error(code fault.Code, format string, args ...any) *fault.Error {
	err := fault.New(code, "the index %q "+format, append([]any{ix.Name}, args...)...)
	err.Constraint = ix.Name
	return err
}

// Entries returns the values of a record's entries, sorted and distinct.
func (ix *Index) Entries(k Keys) []string {
	entries := []string{""}
	for path := range ix.paths {
		var longer []string
		for _, f := range k.found {
			if f.unfit {
				return []string{Unfit}
			} else if int(f.path) != path {
				continue
			}
			for _, start := range entries {
				for _, value := range f.values {
					longer = append(longer, start+value)
				}
			}
		}
		entries = longer
	}
	slices.Sort(entries)
	return slices.Compact(entries)
}

// EntriesOf returns the values of the entries of a record with these parts.
func (ix *Index) EntriesOf(parts []record.Part) []string { return ix.Entries(ix.Keys(parts)) }

// Misses reports whether a record that is marked Ahead may still be missing from the index.
func (ix *Index) Misses(schema int32, parts []record.Part) bool {
	return schema > ix.Schema && len(ix.EntriesOf(parts)) == 0
}

// CheckUpdate refuses changes to a held record that its next save might be unable to store.
func (s *Set) CheckUpdate(key record.Key, changes []record.Part) error {
	kind, _ := key.Split()
	for _, ix := range s.Of(kind) {
		for i := range changes {
			part := changes[i : i+1]
			switch {
			case !ix.Reads(part):
			case ix.Unique:
				return ix.Error(fault.Invalid, "is unique and covers the field %s, so change that in a Tx, which can report a clash", part[0].Name)
			case ix.Fold || len(part[0].Data) > MaxValue || slices.ContainsFunc(part[0].Data, func(b byte) bool { return b|0x20 == 'e' }):
				// A shorter part can pass a limit only by folding or by an exponent.
				if _, err := ix.Advance(Keys{}, part); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// UniqueFields returns the top-level fields of a kind that CheckUpdate refuses any change to, or all if a path can
// reach into every field.
func (s *Set) UniqueFields(kind string) (names []string, all bool) {
	for _, ix := range s.Of(kind) {
		for _, p := range ix.paths {
			if ix.Unique && (p[0].all || p[0].deep) {
				return nil, true
			} else if ix.Unique && !slices.Contains(names, p[0].name) {
				names = append(names, p[0].name)
			}
		}
	}
	return names, false
}

// Owners returns the prefix of the keys that OwnerKey returns.
func (ix *Index) Owners() record.Key {
	return record.NewKey(record.UniqueKind, strconv.FormatInt(ix.ID, 36)+"/")
}

// OwnerKey returns the key of the record that says who has a value of a unique index.
func (ix *Index) OwnerKey(value string) record.Key {
	sum := sha256.Sum256([]byte(value))
	return ix.Owners() + record.Key(base64.RawURLEncoding.EncodeToString(sum[:24]))
}

// OwnerParts returns the parts of a record at an OwnerKey.
func OwnerParts(owner record.Key) []record.Part {
	quoted, _ := jsontext.AppendQuote(nil, owner) // a key is UTF-8
	return []record.Part{{Name: record.ValuePart, Data: quoted}}
}

// Owner returns the key that a record at an OwnerKey names, or "" if there is none.
func Owner(r record.Record) record.Key {
	owner, _ := jsontext.AppendUnquote(nil, record.PartData(r.Parts, record.ValuePart))
	return record.Key(owner)
}
