package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"math"
	"reflect"
	"strings"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/custody/custody/internal/fault"
)

// timeLayout has a fixed width, so that times sort as text, among themselves and with CURRENT_TIMESTAMP.
const timeLayout = "2006-01-02 15:04:05.000000000+00:00"

// encode turns times into text, and refuses values that would not come back.
func encode(args []driver.NamedValue) error {
	for i := range args {
		switch v := args[i].Value.(type) {
		case time.Time:
			if v = v.UTC(); v.Year() < 0 || v.Year() > 9999 {
				return fault.New(fault.Invalid, "argument %d: SQLite cannot store a time in the year %d", i+1, v.Year())
			}
			args[i].Value = v.Format(timeLayout)
		case float64:
			if math.IsNaN(v) {
				return fault.New(fault.Invalid, "argument %d: SQLite cannot store NaN", i+1)
			}
		}
	}
	return nil
}

// baseRows is what gameRows uses of the driver's rows.
type baseRows interface {
	driver.Rows
	NextRow() error
	ColumnTypeDatabaseTypeName(index int) string
	ColumnTypeNullable(index int) (nullable, ok bool)
	ColumnTypeScanType(index int) reflect.Type
}

// gameRows reads a result. SQLite has no type for times or booleans, so it goes by each column's declared type.
type gameRows struct {
	baseRows
	stmt *gameStmt
	ctx  context.Context

	started, done bool
	declared      []string
	values        []any
}

func (r *gameRows) step() error {
	err := r.NextRow()
	if r.done = errors.Is(err, io.EOF); r.done {
		err = nil
	}
	if err == nil && !r.done {
		return nil
	}
	return r.stmt.conn.after(r.ctx, err)
}

func (r *gameRows) Next(dest []driver.Value) error {
	if !r.started {
		r.started = true
		r.values, r.declared = make([]any, len(dest)), make([]string, len(dest))
		for i := range dest {
			r.declared[i] = strings.ToUpper(r.stmt.ColumnDeclType(i))
		}
	} else if err := r.step(); err != nil {
		return err
	}
	if r.done {
		return io.EOF
	}
	if err := r.stmt.conn.check(nil); err != nil {
		return err
	}
	clear(r.values)
	if err := r.stmt.Columns(r.values...); err != nil {
		return err
	}
	for i, v := range r.values {
		dest[i] = decode(v, r.declared[i])
	}
	return nil
}

func decode(v any, declared string) driver.Value {
	switch v := v.(type) {
	case nil:
		return nil
	case []byte:
		if v == nil {
			return []byte{}
		}
		return v
	case string:
		if declared == "" && len(v) == len(timeLayout) {
			if t, err := time.Parse(timeLayout, v); err == nil {
				return t
			}
		}
	case int64:
		if (v == 0 || v == 1) && strings.HasPrefix(declared, "BOOL") {
			return v == 1
		}
	}
	if strings.Contains(declared, "DATE") || strings.Contains(declared, "TIME") {
		if t, err := sqlite3.TimeFormatAuto.Decode(v); err == nil {
			return t.UTC()
		}
	}
	return v
}

// Close reports the error of a statement that commits by itself, or checks its foreign keys, as it ends.
func (r *gameRows) Close() error {
	if err := r.baseRows.Close(); err != nil {
		return r.stmt.conn.after(r.ctx, err)
	}
	return nil
}
