//go:build !unix

package torture

import (
	"errors"
	"fmt"
	"os"
	"time"
)

// Run returns errUnsupported before it uses anything else here.
var (
	errUnsupported                     = fmt.Errorf("%w: the harness needs Unix signals", errors.ErrUnsupported)
	stopSignal, contSignal, quitSignal os.Signal
)

func now() int64                                     { return time.Now().UnixNano() }
func openDescriptors() int                           { return 0 }
func watchFileLimit()                                {}
func limitFiles(uint64, time.Duration) (bool, error) { return false, errUnsupported }
