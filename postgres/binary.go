package postgres

import (
	"encoding/binary"

	"github.com/jackc/pgx/v5/pgtype"
)

// This file speaks PostgreSQL's binary format directly. A batch has thousands of array elements,
// and pgx's general codecs would allocate for each.

var order = binary.BigEndian

func int2Arg(v int16) []byte { return order.AppendUint16(nil, uint16(v)) }
func int8Arg(v int64) []byte { return order.AppendUint64(nil, uint64(v)) }

// textArg never returns nil, which would be NULL.
func textArg[T ~string](v T) []byte { return append([]byte{}, v...) }

// array builds a one-dimensional array without NULLs. Its elements must all have one type.
type array struct {
	buf []byte
	n   int
}

const arrayHeader = 20 // dimensions, flags, element type, length, lower bound

func (a *array) reset() { a.buf, a.n = a.buf[:0], 0 }

// element starts an element of the given type and size, and returns the buffer to append it to.
func (a *array) element(oid uint32, size int) []byte {
	if a.n == 0 {
		for _, field := range [...]uint32{1, 0, oid, 0, 1} {
			a.buf = order.AppendUint32(a.buf, field)
		}
	}
	a.n++
	return order.AppendUint32(a.buf, uint32(size))
}

func (a *array) int2(v int16)   { a.buf = order.AppendUint16(a.element(pgtype.Int2OID, 2), uint16(v)) }
func (a *array) int4(v int32)   { a.buf = order.AppendUint32(a.element(pgtype.Int4OID, 4), uint32(v)) }
func (a *array) int8(v int64)   { a.buf = order.AppendUint64(a.element(pgtype.Int8OID, 8), uint64(v)) }
func (a *array) text(v string)  { a.buf = append(a.element(pgtype.TextOID, len(v)), v...) }
func (a *array) bytea(v []byte) { a.buf = append(a.element(pgtype.ByteaOID, len(v)), v...) }

func (a *array) bool(v bool) {
	var b byte
	if v {
		b = 1
	}
	a.buf = append(a.element(pgtype.BoolOID, 1), b)
}

// arg returns the array as an argument. An empty one is NULL, which unnests to no rows.
func (a *array) arg() []byte {
	if a.n == 0 {
		return nil
	}
	order.PutUint32(a.buf[12:], uint32(a.n))
	return a.buf
}

// elements returns each element as an argument.
func (a *array) elements() [][]byte {
	out := make([][]byte, a.n)
	for i, at := 0, arrayHeader; i < a.n; i++ {
		end := at + 4 + int(order.Uint32(a.buf[at:]))
		out[i], at = a.buf[at+4:end], end
	}
	return out
}

func args(arrays ...*array) [][]byte {
	out := make([][]byte, len(arrays))
	for i, a := range arrays {
		out[i] = a.arg()
	}
	return out
}

func int8sArg(values []int64) []byte {
	var a array
	for _, v := range values {
		a.int8(v)
	}
	return a.arg()
}

// row is one row of a result. A NULL is nil.
type row [][]byte

func (r row) int2(i int) int16 { return int16(order.Uint16(r[i])) }
func (r row) int4(i int) int32 { return int32(order.Uint32(r[i])) }
func (r row) int8(i int) int64 { return int64(order.Uint64(r[i])) }
func (r row) bool(i int) bool  { return len(r[i]) == 1 && r[i][0] != 0 }

// int4s decodes an int4[] without NULLs.
func (r row) int4s(i int) []int {
	var out []int
	for at := arrayHeader + 4; at < len(r[i]); at += 8 {
		out = append(out, int(int32(order.Uint32(r[i][at:]))))
	}
	return out
}
