package record

import (
	"crypto/sha256"
	"encoding/binary"
	"strconv"
)

// Stamp stands for a token without giving it away: the token of a held record is all that its lease needs.
// A version alone cannot name a snapshot, since after a failover other writes can reach the version of one that was lost.
func Stamp(token int64) string {
	return strconv.FormatInt(Digest(binary.BigEndian.AppendUint64(nil, uint64(token))), 36)
}

// Digest returns a positive hash.
func Digest(data []byte) int64 {
	sum := sha256.Sum256(data)
	return max(int64(binary.BigEndian.Uint64(sum[:])>>1), 1)
}
