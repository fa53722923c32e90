package admin

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Explain words an error from decoding data for the person who wrote data, without Go's types.
func Explain(data []byte, err error) string {
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		before := data[:min(int(e.ByteOffset), len(data))]
		place := fmt.Sprintf("column %d", 1+utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]))
		if bytes.Contains(data, []byte("\n")) {
			place = fmt.Sprintf("line %d, %s", 1+bytes.Count(before, []byte("\n")), place)
		}
		switch {
		case !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0:
			return fmt.Sprintf("the text is not UTF-8 at %s; save the file as UTF-8", place)
		case errors.Is(e, io.ErrUnexpectedEOF):
			return "the JSON stops before it is complete"
		case errors.Is(e, jsontext.ErrDuplicateName):
			return fmt.Sprintf("the name %.64q is there twice, at %s", e.JSONPointer.LastToken(), place)
		}
		return fmt.Sprintf("bad JSON at %s: %v%s", place, e.Err, hint(before, data[len(before):]))
	}
	e, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return err.Error()
	case e.JSONPointer == "":
		return "the JSON must be an object"
	case errors.Is(e, json.ErrUnknownName):
		return fmt.Sprintf("the field %.64q is unknown; a record's own fields go inside \"value\"", e.JSONPointer.LastToken())
	}
	want := "an object"
	switch zero := reflect.Zero(e.GoType); {
	case e.GoType == reflect.TypeFor[time.Time]():
		want = `a time such as "2030-01-31T18:00:00Z"`
	case zero.CanInt():
		want = fmt.Sprintf("a whole number that fits in %d bits, without quotes", e.GoType.Bits())
	case zero.Kind() == reflect.String:
		want = "a string, in quotes"
	case zero.Kind() == reflect.Bool:
		want = "true or false"
	}
	return fmt.Sprintf("%q must be %s", e.JSONPointer.LastToken(), want)
}

// hint names the usual ways in which people write what JSON does not allow.
func hint(before, rest []byte) string {
	starts := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(p string) bool { return bytes.HasPrefix(rest, []byte(p)) })
	}
	switch {
	case starts("NaN", "Infinity", "-Infinity"):
		return "; JSON has no NaN or Infinity"
	case starts("/", "#"):
		return "; JSON has no comments"
	case starts(","):
		return "; remove the comma"
	case starts("{") && bytes.HasSuffix(before, []byte("\r")):
		return "; lines must end with LF or CRLF, not CR alone"
	}
	return ""
}

// Cause returns the words of an error about bad input, without those that only say that it is one.
func Cause(err error) string { return strings.TrimPrefix(err.Error(), "custody: invalid: ") }
