package admin

import (
	"bytes"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// Stamp says what an operator read: it holds a digest of a record's key, its schema number and each of its parts.
// Comparing versions would not do, because a live player's version rises with every save, and with the handoff itself.
// The version at its start only tells two readings of the same value apart, and may be left out.
type Stamp string

// A stamp is a header and then one digest for each part. Each holds a hash of a name and then one of what it names.
const (
	nameBytes   = 3
	digestBytes = 10
)

var stampText = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

func digest(name string, data []byte) []byte {
	n, d := sha256.Sum256([]byte(name)), sha256.Sum256(data)
	return slices.Concat(n[:nameBytes], d[:digestBytes-nameBytes])
}

func header(r record.Record) []byte { return digest(string(r.Key), fmt.Append(nil, r.Schema)) }

func newStamp(r record.Record) Stamp {
	stamp := header(r)
	for _, p := range r.Parts {
		stamp = append(stamp, digest(p.Name, canonical(p.Data))...)
	}
	return Stamp(fmt.Sprintf("%d-%s", r.Version, stampText.EncodeToString(stamp)))
}

// parsedStamp is a Stamp taken apart.
type parsedStamp struct {
	version int64
	header  []byte
	digests [][]byte
}

func (s Stamp) parse(key record.Key) (parsedStamp, error) {
	number, digests, numbered := strings.Cut(string(s), "-")
	if !numbered {
		number, digests = "0", number
	}
	version, badNumber := strconv.ParseInt(number, 10, 64)
	stamp, err := stampText.DecodeString(digests)
	switch {
	case s == "":
		return parsedStamp{}, fault.New(fault.Invalid, "the stamp that says what you read is missing; read the record first")
	case badNumber != nil || err != nil || len(stamp) == 0 || len(stamp)%digestBytes != 0 || len(stamp) > digestBytes*(1+record.MaxParts):
		return parsedStamp{}, fault.New(fault.Invalid, "the stamp that says what you read is damaged; read the record again")
	case !bytes.HasPrefix(stamp, digest(string(key), nil)[:nameBytes]):
		return parsedStamp{}, fault.New(fault.Invalid, "the stamp that says what you read is that of another record")
	}
	return parsedStamp{version, stamp[:digestBytes], slices.Collect(slices.Chunk(stamp[digestBytes:], digestBytes))}, nil
}

// saw reports whether the part had this data when it was read. Nil data stands for no such part.
func (r parsedStamp) saw(name string, data []byte) bool {
	m := digest(name, canonical(data))
	if data == nil {
		return !slices.ContainsFunc(r.digests, func(seen []byte) bool { return bytes.HasPrefix(seen, m[:nameBytes]) })
	}
	return slices.ContainsFunc(r.digests, func(seen []byte) bool { return bytes.Equal(seen, m) })
}

// confirm returns fault.Conflict unless the record's schema and the named parts are as they were read.
func (r parsedStamp) confirm(now record.Record, parts []record.Part) error {
	if !bytes.Equal(r.header, header(now)) {
		return fault.New(fault.Conflict, "the game has moved it to schema %d since you read it; read it again", now.Schema)
	}
	for _, p := range parts {
		if !r.saw(p.Name, record.PartData(now.Parts, p.Name)) {
			return fault.New(fault.Conflict, "the part %q has changed since you read it; read the record again", p.Name)
		}
	}
	return nil
}
