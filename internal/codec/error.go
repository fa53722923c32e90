package codec

import (
	"fmt"
	"strconv"
	"strings"
)

// Error says why a type, a value or some JSON cannot be stored or loaded.
type Error struct {
	// Path leads to the fault by Go field names, as in Bag.Items[3].Name, or by
	// JSON names where there is no field. It is empty for the value as a whole.
	Path string
	// Reason gives the cause and the remedy.
	Reason string
	// Err is the underlying error, if there is one.
	Err error
}

func (e *Error) Error() string {
	text := e.Reason
	if e.Path != "" {
		text = e.Path + ": " + text
	}
	if e.Err != nil {
		text += " (" + e.Err.Error() + ")"
	}
	return text
}

// Unwrap returns Err.
func (e *Error) Unwrap() error { return e.Err }

func errorf(format string, args ...any) *Error {
	return &Error{Reason: fmt.Sprintf(format, args...)}
}

func (e *Error) because(err error) *Error {
	e.Err = err
	return e
}

// inField puts a step before the path. Paths are built on the way out of a
// failed walk, so that a successful one pays nothing for them.
func (e *Error) inField(name string) *Error {
	e.Path = joinPath(name, e.Path)
	return e
}

func (e *Error) inIndex(i int) *Error { return e.inField(indexStep(i)) }

func indexStep(i int) string { return "[" + strconv.Itoa(i) + "]" }

func joinPath(outer, inner string) string {
	if outer == "" || inner == "" || strings.HasPrefix(inner, "[") {
		return outer + inner
	}
	return outer + "." + inner
}

// keyStep quotes and shortens a name that came from data, to keep it fit for a log.
func keyStep(name string) string { return fmt.Sprintf("[%.64q]", name) }

// nameStep is keyStep, except that a short and harmless name is left bare.
func nameStep(name string) string {
	step := keyStep(name)
	if name != "" && step == `["`+name+`"]` && !strings.ContainsAny(name, ".[] ") {
		return name
	}
	return step
}

func errTooDeep() *Error {
	return errorf("the value nests more than %d levels deep, or contains itself; flatten it, or refer to things by ID", MaxDepth)
}

func errTooLarge() *Error {
	return errorf("the JSON is larger than %d MiB; split the data over several records", MaxSize>>20)
}
