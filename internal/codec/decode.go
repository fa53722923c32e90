package codec

import (
	"errors"
	"strconv"
	"unsafe"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// jsonOptions are for the library, which runs marshal methods.
var jsonOptions = json.JoinOptions(
	json.Deterministic(true),
	json.FormatNilMapAsNull(true),
	json.FormatNilSliceAsNull(true),
	json.RejectUnknownMembers(true),
	jsonv1.FormatDurationAsNano(true),
	numberOptions,
)

// decode fills the zero value at p from data.
func decode(n *node, p unsafe.Pointer, data []byte, quoted bool) *Error {
	if len(data) <= MaxSize && read(n, p, data, quoted, false) == nil {
		return nil
	}
	n.at(p).SetZero()
	data, err := compact(n, data)
	if err != nil {
		return err
	}
	return read(n, p, data, quoted, true)
}

func errMisfit(n *node) *Error {
	return errorf("the JSON does not fit the field's type, %v; correct the data, or convert it in a migration", n.typ)
}

// explain turns a syntax error of the library into one with a path from n, which may be nil.
func explain(n *node, err error) *Error {
	e := &Error{Reason: "the data is not one valid JSON value in UTF-8; correct it", Err: err}
	if syntactic, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		e.Path = pathTo(n, syntactic.JSONPointer)
		if errors.Is(err, jsontext.ErrDuplicateName) {
			e.Reason = "the name appears twice in one object; remove one"
		}
	}
	return e
}

func pathTo(n *node, pointer jsontext.Pointer) (path string) {
	for token := range pointer.Tokens() {
		var step string
		step, n = n.step(token)
		path = joinPath(path, step)
	}
	return path
}

// step returns the step in a path for one token of a JSON pointer, and the
// plan of what it leads to. Both n and that plan are nil where there is no type.
func (n *node) step(token string) (string, *node) {
	for n != nil && n.kind == kindPointer {
		n = n.elem
	}
	var elem *node
	if n != nil {
		if i, ok := n.byName[token]; ok {
			return n.fields[i].goName, n.fields[i].node
		}
		if n.kind == kindMap {
			return n.keyStep(token), n.elem
		}
		elem = n.elem
	}
	if _, err := strconv.ParseUint(token, 10, 32); err == nil {
		return "[" + token + "]", elem
	}
	return nameStep(token), nil
}
