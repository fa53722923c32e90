package record

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"time"
)

// The parts of the records of reserved kinds.
const (
	ValuePart   = "value"   // a letter, or the result of a Once
	RequestPart = "request" // the digest of a Once's request, from codec.Request
)

var lastLetter atomic.Int64

// NewLetterID returns 32 hex digits: the time in microseconds, which never repeats in one process, then random ones.
func NewLetterID() string {
	for {
		last := lastLetter.Load()
		if at := max(time.Now().UnixMicro(), last+1); lastLetter.CompareAndSwap(last, at) {
			return fmt.Sprintf("%016x%016x", at, Random())
		}
	}
}

// LetterSent returns when the letter with this ID was sent, or the zero time if NewLetterID did not make the ID.
func LetterSent(id string) time.Time {
	at, err := strconv.ParseInt(id[:min(16, len(id))], 16, 64)
	if err != nil || len(id) != 32 {
		return time.Time{}
	}
	return time.UnixMicro(at)
}
