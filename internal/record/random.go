package record

import "math/rand/v2"

// Random returns a positive number to serve as a token or an ID. The runtime seeds it from the system's entropy.
func Random() int64 { return rand.Int64N(1<<63-1) + 1 }
