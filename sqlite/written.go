package sqlite

import "context"

func (t *tx) MayHaveWritten(context.Context) bool {
	written := true
	_ = t.native(func(c *gameConn) error { // after a failure the commit fails too, and says why
		written = c.own.TotalChanges() != t.changes
		return nil
	})
	return written
}
