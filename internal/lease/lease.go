package lease

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// Lease names one claim of one record.
type Lease struct {
	Key   record.Key
	Token int64
}

// String returns "c1.<bucket>.<token in hex>.<key in hex>", which SQL can take apart too. The zero Lease is "".
func (l Lease) String() string {
	if l == (Lease{}) {
		return ""
	}
	return fmt.Sprintf("c1.%d.%016x.%x", l.Key.Bucket(), uint64(l.Token), string(l.Key))
}

// ParseLease reads exactly what String writes for a claim.
func ParseLease(text string) (Lease, error) {
	const longest = len("c1.00.0123456789abcdef.") + 2*(record.MaxName+1+record.MaxID)
	if fields := strings.SplitN(text, ".", 4); len(fields) == 4 && len(text) <= longest {
		token, _ := strconv.ParseUint(fields[2], 16, 64)
		key, _ := hex.DecodeString(fields[3])
		l := Lease{Key: record.Key(key), Token: int64(token)}
		if _, err := record.KeyOf(l.Key.Split()); err == nil && token != 0 && l.String() == text {
			return l, nil
		}
	}
	return Lease{}, fault.New(fault.Invalid, "%.64q is not a lease", text)
}

// Check returns nil if the head shows that the lease is current. With allowUnclaimed it also accepts a lease that was
// released, as long as nobody has claimed or written the record since.
func (l Lease) Check(h record.Head, allowUnclaimed bool) error {
	var err error
	switch {
	case h.Version == 0:
		err = fault.New(fault.NotFound, "")
	case h.Deleted:
		err = fault.New(fault.Lost, "the record was deleted")
	case h.Token != l.Token:
		err = fault.New(fault.Lost, "someone else has claimed or written the record")
	case h.Holder == 0 && !allowUnclaimed:
		err = fault.New(fault.Lost, "the record was released")
	default:
		return nil
	}
	return record.About(err, l.Key)
}
