package record

import (
	"strings"
	"time"
)

// The kinds that Custody reserves. A game's kind cannot start with '$'.
const (
	MailKind     = "$mail"     // letters
	MailingKind  = "$mailing"  // letters that have been sent once for a key, and the cursors of those to a whole kind
	OnceKind     = "$once"     // results of Once
	RequestKind  = "$request"  // outcomes of remote requests, kept so that a repeat changes nothing
	AuditKind    = "$audit"    // entries of the audit log
	AuditOfKind  = "$audit-of" // a head for each entry, under the key of the record that the entry is about
	HistoryKind  = "$history"  // the settings of history
	TypesKind    = "$types"    // the catalog: the types declared for one kind or mailbox
	RefusedKind  = "$refused"  // counts of the transactions that the guard has refused
	RollbackKind = "$rollback" // the rollback that is under way, and how each earlier one ended
	TokenKind    = "$token"    // access tokens
	LoginKind    = "$login"    // sign-ins to the console
	IndexKind    = "$index"    // the definitions of indexes, and the progress of their builds
	UniqueKind   = "$unique"   // one for each value in a unique index, naming the record that has it
)

// IndexesKey is the record that holds the definitions of all indexes.
const IndexesKey Key = IndexKind + "/definitions"

// Reserved says how Custody treats one of its own kinds.
type Reserved struct {
	Line    string        // the type of its lines in an export; empty if it stays in its store, or import rebuilds it
	Counter string        // what the status calls its records; empty if they are not counted
	MaxAge  time.Duration // after which its records are pruned; zero if only a caller removes them
	History bool          // its records have history, and count as members of a commit
	Parts   []string      // that each of its records must have
}

// reserved lists every reserved kind. No other can be written or exported.
var reserved = map[string]Reserved{
	MailKind:     {Line: "letter", Counter: "letters", Parts: []string{ValuePart}, History: true},
	OnceKind:     {Line: "once", Counter: "once_keys", Parts: []string{RequestPart, ValuePart}, History: true},
	MailingKind:  {Line: "mailing"},
	RequestKind:  {MaxAge: 15 * time.Minute},
	AuditKind:    {Line: "audit", Counter: "audit_entries"},
	AuditOfKind:  {},
	HistoryKind:  {},
	RefusedKind:  {},
	RollbackKind: {},
	TypesKind:    {Line: "types"},
	TokenKind:    {},
	IndexKind:    {},
	UniqueKind:   {Parts: []string{ValuePart}},
	LoginKind:    {MaxAge: 12 * time.Hour},
}

// Reserved reports whether the key is of a kind that no game may use.
func (k Key) Reserved() bool { return strings.HasPrefix(string(k), "$") }

// ReservedKind returns how the key's kind is treated, if it is one of the reserved kinds.
func ReservedKind(k Key) (Reserved, bool) {
	if !k.Reserved() {
		return Reserved{}, false
	}
	kind, _ := k.Split()
	r, listed := reserved[kind]
	return r, listed
}

// HasHistory reports whether the key is a game's record, a letter or a Once key, and not Custody's own bookkeeping.
func (k Key) HasHistory() bool {
	r, _ := ReservedKind(k)
	return !k.Reserved() || r.History
}

// MaxAge returns how long the records of a reserved kind are kept.
func MaxAge(kind string) time.Duration { return reserved[kind].MaxAge }
