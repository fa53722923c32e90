package engine

import (
	"github.com/custody/custody/internal/record"
)

// Query asks for one record's head, and for more if its flags are set.
type Query struct {
	Key   record.Key
	Parts bool
	Mail  bool // set record.Record.HasMail if it Receives any letter under record.Key.Mail()
	// Index, if not 0, asks in place of Key for the whole record that has the entry Value there. The answer has no key
	// unless exactly one does. A sharded engine cannot answer it.
	Index int64
	Value string
	// Admit, if set, is told the size of each part as it arrives. A record of which it refuses a part is incomplete.
	Admit func(size int) bool
}

// Range selects heads in key order.
type Range struct {
	Prefix     record.Key // only keys that start with this
	After      record.Key // only keys above this
	Holder     int64      // if not 0, only records that it holds
	Before     int64      // if not 0, only heads whose Changed is below this
	Tombstones bool       // include deleted records; frozen ones always are
	Parts      bool
	// Limit is the most records to return. With Parts, a page also ends with the record that takes it past Bytes.
	Limit int
	Bytes int // 0 means PageBytes
}

// Page is the start of a range. Its length says nothing about where the range ends, since records can be deleted or
// shrink while it is read.
type Page struct {
	Records []record.Record
	// More is false only if the range has nothing after Records. If it is true, Records is not empty.
	More bool
}

// Last returns the key of the last record, after which the next page starts. The page must not be empty.
func (p Page) Last() record.Key { return p.Records[len(p.Records)-1].Key }

// PageBytes bounds the data in one page of a scan.
const PageBytes = 8 << 20
