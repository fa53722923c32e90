//go:build go1.27

package sqlloan

import (
	"database/sql"
	"database/sql/driver"

	"github.com/custody/custody/internal/shield"
)

var _ driver.RowsColumnScanner = (*rows)(nil)

func (r *rows) NextRow() error {
	if r.values == nil {
		r.values = make([]driver.Value, len(r.names))
	}
	return r.Next(r.values)
}

// ScanColumn returns a Scanner's panic as an error. If the panic went through Rows.Scan, it would leave a lock that
// Rows.Close waits for, and Row.Scan defers that call.
func (r *rows) ScanColumn(ctx driver.ScanContext, column int, dest any) (err error) {
	if panicked := shield.Recover(func() { err = sql.ConvertAssign(ctx, dest, r.values[column]) }); panicked != nil {
		return panicked
	}
	return err
}
