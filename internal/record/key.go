package record

import (
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// Buckets is how many buckets keys are hashed into. It is part of the stored format.
const Buckets = 64

// Key names a record: its kind, which holds no slash, a slash, and its ID. Keys sort by their bytes.
type Key string

// NewKey returns the key of a record.
func NewKey(kind, id string) Key { return Key(kind + "/" + id) }

// Split returns the kind and the ID.
func (k Key) Split() (kind, id string) {
	kind, id, _ = strings.Cut(string(k), "/")
	return kind, id
}

// Bucket returns the key's bucket. A letter shares the bucket of its recipient.
func (k Key) Bucket() int16 {
	if to, _, _, ok := k.Letter(); ok {
		k = to
	}
	return int16(xxhash.Sum64String(string(k)) % Buckets)
}

// Mail returns the prefix of the keys of all letters to k. The length keeps one ID from being a prefix of another.
func (k Key) Mail() Key {
	return MailKind + "/" + Key(strconv.Itoa(len(k))) + ":" + k + "/"
}

// Mailbox returns the prefix of the keys of the letters to k in one mailbox, whose name holds no slash.
// A letter's key is this prefix and its ID.
func (k Key) Mailbox(name string) Key { return k.Mail() + Key(name) + "/" }

// AuditIndex returns the prefix of the keys that list the audit entries about k. Each ends in an entry's ID.
func (k Key) AuditIndex() Key {
	return AuditOfKind + "/" + Key(strconv.Itoa(len(k))) + ":" + k + "/"
}

// Letter takes a letter's key apart. It reports false for any other key.
func (k Key) Letter() (to Key, mailbox, id string, ok bool) {
	rest, ok := strings.CutPrefix(string(k), MailKind+"/")
	if !ok {
		return "", "", "", false
	}
	length, rest, _ := strings.Cut(rest, ":")
	n, err := strconv.Atoi(length)
	if err != nil || n < 0 || n >= len(rest) {
		return "", "", "", false
	}
	mailbox, id, ok = strings.Cut(rest[n+1:], "/")
	return Key(rest[:n]), mailbox, id, ok
}

// End returns the least valid UTF-8 key above every key that starts with k, or "" if there is none.
func (k Key) End() Key {
	runes := []rune(string(k))
	for i := len(runes) - 1; i >= 0; i-- {
		switch runes[i] {
		case '\U0010FFFF':
			continue
		case '\uD7FF': // the surrogates that follow are not characters
			runes[i] = '\uE000'
		default:
			runes[i]++
		}
		return Key(runes[:i+1])
	}
	return ""
}
