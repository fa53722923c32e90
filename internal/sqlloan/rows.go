package sqlloan

import (
	"bytes"
	"database/sql/driver"
	"errors"
	"io"
	"reflect"

	"github.com/custody/custody/internal/shield"
)

// rows is a result, on the connection or detached from it.
type rows struct {
	loan  *Loan
	base  driver.Rows // nil once detached
	names []string
	types []columnType // made on first use

	values []driver.Value //nolint:unused // the current row, from Go 1.27 on

	buffered [][]driver.Value
	err      error // what follows buffered
}

type columnType struct {
	name                                 string
	scanType                             reflect.Type
	length, precision, scale             int64
	nullable                             bool
	hasLength, hasPrecision, hasNullable bool
}

func (l *Loan) query(run func() (driver.Rows, error)) (driver.Rows, error) {
	return use(l, func() (driver.Rows, error) {
		base, err := run()
		if err != nil {
			return nil, err
		}
		r := &rows{loan: l, base: base, names: base.Columns()}
		l.rows[r] = struct{}{}
		return r, nil
	})
}

// detach closes the rows on the connection. Next then returns what is buffered, and after that err.
func (r *rows) detach(err error) (closeErr error) {
	base := r.base
	r.base, r.err = nil, err
	delete(r.loan.rows, r)
	// A driver may call the game's tracer, and this need not be the game's goroutine.
	if panicked := shield.Recover(func() { closeErr = base.Close() }); panicked != nil {
		return panicked
	}
	return closeErr
}

// buffer reads the remaining rows into memory.
func (r *rows) buffer() {
	r.describe()
	for {
		row := make([]driver.Value, len(r.names))
		if err := r.base.Next(row); err != nil {
			if closeErr := r.detach(err); closeErr != nil && errors.Is(err, io.EOF) {
				r.err = closeErr
			}
			return
		}
		for i, v := range row {
			if b, ok := v.([]byte); ok {
				row[i] = bytes.Clone(b) // a driver may use it again
			}
		}
		r.buffered = append(r.buffered, row)
	}
}

func (r *rows) Columns() []string { return r.names }

func (r *rows) Next(dest []driver.Value) error {
	r.loan.mu.Lock()
	defer r.loan.mu.Unlock()
	switch {
	case r.base != nil:
		return r.base.Next(dest)
	case len(r.buffered) == 0:
		return r.err
	}
	copy(dest, r.buffered[0])
	r.buffered[0], r.buffered = nil, r.buffered[1:]
	return nil
}

func (r *rows) Close() error {
	r.loan.mu.Lock()
	defer r.loan.mu.Unlock()
	if r.buffered = nil; r.base != nil {
		return r.detach(io.EOF)
	}
	return nil
}

// describe notes the columns' types, which the driver knows only while the rows are on the connection.
func (r *rows) describe() {
	if r.types != nil {
		return
	}
	r.types = make([]columnType, len(r.names))
	for i := range r.types {
		t := &r.types[i]
		t.scanType = reflect.TypeFor[any]()
		if base, ok := r.base.(driver.RowsColumnTypeScanType); ok {
			t.scanType = base.ColumnTypeScanType(i)
		}
		if base, ok := r.base.(driver.RowsColumnTypeDatabaseTypeName); ok {
			t.name = base.ColumnTypeDatabaseTypeName(i)
		}
		if base, ok := r.base.(driver.RowsColumnTypeLength); ok {
			t.length, t.hasLength = base.ColumnTypeLength(i)
		}
		if base, ok := r.base.(driver.RowsColumnTypePrecisionScale); ok {
			t.precision, t.scale, t.hasPrecision = base.ColumnTypePrecisionScale(i)
		}
		if base, ok := r.base.(driver.RowsColumnTypeNullable); ok {
			t.nullable, t.hasNullable = base.ColumnTypeNullable(i)
		}
	}
}

func (r *rows) column(i int) columnType {
	r.loan.mu.Lock()
	defer r.loan.mu.Unlock()
	r.describe()
	return r.types[i]
}

func (r *rows) ColumnTypeScanType(i int) reflect.Type   { return r.column(i).scanType }
func (r *rows) ColumnTypeDatabaseTypeName(i int) string { return r.column(i).name }

func (r *rows) ColumnTypeLength(i int) (length int64, ok bool) {
	t := r.column(i)
	return t.length, t.hasLength
}

func (r *rows) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	t := r.column(i)
	return t.precision, t.scale, t.hasPrecision
}

func (r *rows) ColumnTypeNullable(i int) (nullable, ok bool) {
	t := r.column(i)
	return t.nullable, t.hasNullable
}
