package record

import (
	"errors"

	"github.com/custody/custody/internal/fault"
)

const (
	// RollbackHolder is the holder of what a rollback has frozen. It has no row and never expires. Every other is positive.
	RollbackHolder = -1
	// RollbackName stands for it where a server's name would.
	RollbackName = "$rollback"
)

// Frozen reports whether a rollback holds the key. Nobody else may write it, or see its value or whether it has one.
func (h Head) Frozen() bool { return h.Holder == RollbackHolder }

// Readable returns fault.Held if the key is frozen.
func (h Head) Readable() error {
	if h.Frozen() {
		return RollingBack()
	}
	return nil
}

// RollingBack is the error of a call that needs what a rollback has frozen.
func RollingBack() *fault.Error {
	err := fault.New(fault.Held, "an operator is rolling it back; try again when that has ended")
	err.Holder = RollbackName
	return err
}

// IsRollingBack reports whether err comes from RollingBack, so that asking for a handoff cannot help.
func IsRollingBack(err error) bool {
	e, ok := errors.AsType[*fault.Error](err)
	return ok && e.Code == fault.Held && e.Holder == RollbackName
}

// Refusal is RollingBack about this record, or about its recipient if it is a letter.
func (r Record) Refusal() error {
	if to, _, _, ok := r.Key.Letter(); ok {
		return About(RollingBack(), to)
	}
	return About(RollingBack(), r.Key)
}
