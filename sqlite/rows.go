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

// maxValueBytes bounds a value, a row, and the arguments of a statement. A connection has 256 MB of memory.
const maxValueBytes = 32 << 20

// encode turns times into text, and refuses values that would not come back.
func encode(args []driver.NamedValue) error {
	size := 0
	for i := range args {
		switch v := args[i].Value.(type) {
		case string:
			size += len(v)
		case []byte:
			size += len(v)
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
	if size > maxValueBytes {
		return fault.New(fault.Invalid, "the statement has %d bytes of arguments, and the limit on SQLite is %d", size, maxValueBytes)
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

	declared []string
	fetched  [][]any // and not yet read
	done     bool
}

// fetch steps the statement, and copies its row if it has one.
func (r *gameRows) fetch() error {
	err := r.NextRow()
	if r.done = err != nil; r.done {
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return r.stmt.conn.after(r.ctx, err)
	}
	if r.declared == nil {
		r.declared = make([]string, r.stmt.ColumnCount())
		for i := range r.declared {
			r.declared[i] = strings.ToUpper(r.stmt.ColumnDeclType(i))
		}
	}
	row := make([]any, len(r.declared))
	r.fetched = append(r.fetched, row)
	return r.stmt.Columns(row...)
}

func (r *gameRows) Next(dest []driver.Value) error {
	if len(r.fetched) == 0 && !r.done {
		if err := r.stmt.conn.check(nil); err != nil {
			return err
		}
		if err := r.fetch(); err != nil {
			return err
		}
	}
	if len(r.fetched) == 0 {
		return io.EOF
	}
	for i, v := range r.fetched[0] {
		dest[i] = decode(v, r.declared[i])
	}
	r.fetched = r.fetched[1:]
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
	if strings.Contains(declared, "DATE") || strings.Contains(declared, "TIMESTAMP") {
		if t, err := sqlite3.TimeFormatAuto.Decode(v); err == nil {
			return t.UTC()
		}
	}
	return v
}
