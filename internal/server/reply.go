package server

import (
	"context"
	"math"
	"strconv"
	"sync/atomic"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
	pb "github.com/custody/custody/proto/custody/v1"
)

const (
	// replyHeader is how a client states the largest reply that it accepts.
	replyHeader = "Custody-Max-Reply-Bytes"
	// usualReply is the largest message that gRPC libraries accept by default.
	usualReply = 4 << 20
	// envelope is more than the fields of a record, a letter or a page take, besides IDs and parts.
	envelope = 2 << 10
	// smallOutcome is the size of an outcome that always has a place in its reply.
	smallOutcome = 1 << 10
)

var errNoPlace = notNow("the outcome does not fit in this reply; send the transaction again")

// replyLimit returns the size, in the binary encoding, of the largest reply that the caller is sure to accept.
func replyLimit(ctx context.Context) (limit int, err error) {
	call, _ := connect.CallInfoForServerContext(ctx)
	switch stated := call.RequestHeader().Get(replyHeader); {
	case stated != "":
		if limit, err = strconv.Atoi(stated); err != nil || limit <= 0 {
			return 0, invalid("the header %s takes a number of bytes; %.64q is not one", replyHeader, stated)
		}
	case call.Protocol == connect.ProtocolNameConnect:
		limit = math.MaxInt
	default:
		limit = usualReply
	}
	if call.Codec == connect.CodecNameJSON { // escapes can double a part
		limit /= 2
	}
	return limit, nil
}

// checkDeliverable refuses a record that the caller could not receive.
func checkDeliverable(r record.Record, limit int) error {
	size := envelope + 3*len(r.Key) // the lease has the key too
	for _, p := range r.Parts {
		size += len(p.Name) + len(p.Data) + 16
	}
	if size > limit {
		return invalid("the record has %d bytes, which may be more than this client accepts; raise the client's limit on messages, and state it in the header %s",
			record.Size(r.Parts), replyHeader)
	}
	return nil
}

// fitting returns the start of a page that fits a reply in any encoding, or else its first record, and the bytes of that.
func fitting(page engine.Page, limit int) (_ engine.Page, size int) {
	most := envelope
	for i, r := range page.Records {
		// JSON spells a byte of JSON text in at most two bytes, and any other in at most six.
		most += envelope + 6*len(r.Key)
		held := valueWeight + len(r.Key)
		for _, p := range r.Parts {
			most += 6*len(p.Name) + 2*len(p.Data) + 16
			held += len(p.Name) + len(p.Data) + 32
		}
		if most > limit && i > 0 {
			return engine.Page{Records: page.Records[:i], More: true}, size
		}
		size += held
	}
	return page, size
}

// places shares out the reply to a Commit among its large outcomes. The first always has a place, so repeats make progress.
type places struct {
	call  *share
	size  int64
	taken atomic.Int64
}

// take returns nil if the outcome may go in the reply. Otherwise the transaction's receipt keeps it for the repeat.
func (p *places) take(outcome *pb.Outcome) error {
	size := int64(proto.Size(outcome))
	if size <= smallOutcome {
		return nil
	}
	if taken := p.taken.Add(size); taken > size && taken > p.size {
		return errNoPlace
	}
	return p.call.take(int(size))
}
