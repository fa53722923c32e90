package table

import (
	"bytes"
	"cmp"
	"database/sql/driver"
	"reflect"
	"strings"
	"time"
)

// compare orders two values of a key column.
func compare(a, b driver.Value) int {
	switch a := a.(type) {
	case int64:
		return compareAs(a, b, cmp.Compare)
	case string:
		return compareAs(a, b, strings.Compare)
	case float64:
		return compareAs(a, b, cmp.Compare)
	case []byte:
		return compareAs(a, b, bytes.Compare)
	case time.Time:
		return compareAs(a, b, time.Time.Compare)
	}
	return compareAs(a == true, b, func(a, b bool) int { return cmp.Compare(rank[a], rank[b]) })
}

var rank = map[bool]int{true: 1}

// compareAs allows for a Valuer that returns values of several types.
func compareAs[V any](a V, b driver.Value, order func(V, V) int) int {
	if b, ok := b.(V); ok {
		return order(a, b)
	}
	return strings.Compare(reflect.TypeFor[V]().String(), reflect.TypeOf(b).String())
}
