package record

import (
	"strings"
	"unicode/utf8"

	"github.com/custody/custody/internal/fault"
)

// Limits that every interface enforces.
const (
	MaxID         = 256       // bytes in a record's ID or a Once key
	MaxName       = 64        // bytes in the name of a kind or a mailbox
	MaxRecordSize = 16 << 20  // bytes of JSON in a record's parts, a letter or a Once result
	MaxParts      = 256       // parts in a record
	MaxTxRecords  = 1000      // records, sessions and letters in a transaction
	MaxTxSize     = 128 << 20 // bytes that a transaction writes
	MaxLeases     = 100_000   // leases in one assertion
)

// CheckText refuses text that is too long, is not UTF-8 or holds a NUL. what names it in the error.
func CheckText(what, s string, limit int) error {
	switch {
	case len(s) > limit:
		return fault.New(fault.Invalid, "%s is %d bytes long; the limit is %d", what, len(s), limit)
	case !utf8.ValidString(s):
		return fault.New(fault.Invalid, "%s is not valid UTF-8", what)
	case strings.IndexByte(s, 0) >= 0:
		return fault.New(fault.Invalid, "%s holds a NUL", what)
	}
	return nil
}

// CheckID refuses what cannot be an ID.
func CheckID(what, id string) error {
	if id == "" {
		return fault.New(fault.Invalid, "%s is empty", what)
	}
	return CheckText(what, id, MaxID)
}

// CheckName refuses what cannot name a kind or a mailbox.
func CheckName(what, name string) error {
	if name == "" || name[0] == '$' || strings.Contains(name, "/") {
		return fault.New(fault.Invalid, "%s %.64q must not be empty, start with $ or hold a slash", what, name)
	}
	return CheckText(what, name, MaxName)
}

// KeyOf returns the key of a game's record, if kind and id are valid.
func KeyOf(kind, id string) (Key, error) {
	if err := CheckName("the kind", kind); err != nil {
		return "", err
	}
	if err := CheckID("the ID", id); err != nil {
		return "", err
	}
	return NewKey(kind, id), nil
}

// CheckSize refuses a record that has too many parts or too many bytes in them.
func CheckSize(parts, size int) error {
	if size > MaxRecordSize {
		return fault.New(fault.Invalid, "the record would be %d bytes of JSON; the limit is %d", size, MaxRecordSize)
	}
	if parts > MaxParts {
		return fault.New(fault.Invalid, "the record would have %d parts; the limit is %d", parts, MaxParts)
	}
	return nil
}

// CheckTxRecords refuses a transaction that uses n records, if that is too many.
func CheckTxRecords(n int) error {
	if n > MaxTxRecords {
		return fault.New(fault.Invalid, "a Tx may use at most %d records, sessions and letters", MaxTxRecords)
	}
	return nil
}

// CheckSchema refuses a writer that knows fewer migrations than the stored record has been through.
func CheckSchema(stored, known int32) error {
	if stored > known {
		return fault.New(fault.Schema, "it is stored at schema %d, and this server knows only %d; deploy the newer server", stored, known)
	}
	return nil
}

// About names key as the record of err, if it has none.
func About(err error, key Key) error {
	kind, id := key.Split()
	return fault.During(err, "", kind, id)
}
