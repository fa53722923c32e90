package codec

import (
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
)

// A field is a place in a struct: a member of its JSON object, a slot of its memory, or both.
type field struct {
	node    *node
	via     []field // the embedded pointers that lead to it
	offset  uintptr // from the last of those, or from the struct
	slot    int     // the slot that holds it, or the first of via
	goName  string
	name    string
	prefix  string         // `,"name":`
	zero    unsafe.Pointer // the value to leave out, if the field is optional
	quoted  bool           // a number written as a string
	anyCase bool           // tagged case:ignore
	member  Member         // set if the record is a message; then node is nil unless that is open
}

func (f *field) in(p unsafe.Pointer) unsafe.Pointer { return unsafe.Add(p, f.offset) }

// find returns the field of the struct at p, or nil if an embedded pointer on the way is nil.
func (f *field) find(p unsafe.Pointer) unsafe.Pointer {
	for i := range f.via {
		if p = *(*unsafe.Pointer)(f.via[i].in(p)); p == nil {
			return nil
		}
	}
	return f.in(p)
}

// reach is find, but makes the embedded structs that are missing.
func (f *field) reach(p unsafe.Pointer) unsafe.Pointer {
	if f.via != nil {
		p = f.embedded(p)
	}
	return unsafe.Add(p, f.offset)
}

func (f *field) embedded(p unsafe.Pointer) unsafe.Pointer {
	for i := range f.via {
		target := (*unsafe.Pointer)(f.via[i].in(p))
		if *target == nil {
			*target = f.via[i].node.elem.alloc()
		}
		p = *target
	}
	return p
}

// detach is reach, but replaces the embedded structs with copies, which other values do not share.
func (f *field) detach(p unsafe.Pointer) unsafe.Pointer {
	for i := range f.via {
		target, elem := (*unsafe.Pointer)(f.via[i].in(p)), f.via[i].node.elem
		if p = elem.alloc(); *target != nil {
			elem.assign(p, *target)
		}
		*target = p
	}
	return f.in(p)
}

// A flattener gathers the fields of a struct and of the structs embedded in it.
type flattener struct {
	*planner
	node  *node
	slots []field
	outer []reflect.Type
}

func (p *planner) planStruct(n *node, path string) *Error {
	fl := flattener{planner: p, node: n}
	if err := fl.add(n.typ, nil, 0, path); err != nil {
		return err
	}
	if err := n.nameFields(); err != nil {
		return err.inField(path)
	}
	n.setStruct(fl.slots)
	n.transient = len(n.transients) > 0
	return nil
}

func (n *node) nameFields() *Error {
	n.byName, n.byFold = make(map[string]int, len(n.fields)), make(map[string]int, len(n.fields))
	for i, f := range n.fields {
		if j, taken := n.byName[f.name]; taken {
			return errorf("the JSON name %q is also that of the field %s; give one of them another name in its json tag", f.name, n.fields[j].goName).inField(f.goName)
		}
		n.byName[f.name] = i
		if j, taken := n.byFold[fold(f.name)]; !taken || f.anyCase && !n.fields[j].anyCase {
			n.byFold[fold(f.name)] = i
		}
	}
	return nil
}

func (fl *flattener) add(t reflect.Type, via []field, base uintptr, path string) *Error {
	if slices.Contains(fl.outer, t) {
		return errorf("%v embeds itself; make it a named field", t).inField(path)
	}
	fl.outer = append(fl.outer, t)
	for sf := range t.Fields() {
		if sf.Name == "_" {
			continue
		}
		f := field{via: via, offset: base + sf.Offset, slot: len(fl.slots), goName: sf.Name}
		if via != nil {
			f.slot = via[0].slot
		}
		if err := fl.addField(f, sf, joinPath(path, sf.Name)); err != nil {
			return err
		}
	}
	fl.outer = fl.outer[:len(fl.outer)-1]
	return nil
}

func (fl *flattener) addField(f field, sf reflect.StructField, path string) (err *Error) {
	n, tag := fl.node, sf.Tag.Get("json")
	name, rest, _ := strings.Cut(tag, ",")
	options := strings.Split(rest, ",")
	switch {
	case sf.Name == "XXX_unrecognized":
		return errorf("%v is a message of an old protobuf generator, and would drop unknown fields; generate it with google.golang.org/protobuf", n.typ).inField(path)
	case tag == "-":
		if f.via == nil {
			n.transients = append(n.transients, field{node: newNode(sf.Type), offset: f.offset})
		}
		return nil
	case isUnknown(sf.Type):
		f.node, err = fl.plan(reflect.TypeFor[string](), path)
		n.unknowns = append(n.unknowns, f)
	case sf.Anonymous && name == "" || slices.Contains(options, "embed"):
		return fl.embed(f, sf.Type, path)
	case !sf.IsExported() && IsMessage(n.typ):
		return errorf("%v is a protobuf message; add custodyproto.Messages() to Types", n.typ).inField(path)
	case !sf.IsExported() && (!sf.Anonymous || sf.Type.Kind() != reflect.Struct):
		return errorf(`the field is unexported, so JSON would leave it out; export it, or tag it json:"-" to leave it unsaved`).inField(path)
	default:
		if f.node, err = fl.plan(sf.Type, path); err != nil {
			return err
		}
		if err := f.applyTag(name, options); err != nil {
			return err.inField(path)
		}
		n.fields = append(n.fields, f)
	}
	if f.via == nil {
		fl.slots = append(fl.slots, f)
	}
	return err
}

func (fl *flattener) embed(f field, t reflect.Type, path string) (err *Error) {
	inner := t
	if t.Kind() == reflect.Pointer {
		inner = t.Elem()
	}
	switch {
	case isUnknown(inner):
		return errorf("Unknown cannot be a pointer; remove the *").inField(path)
	case inner.Kind() != reflect.Struct || methodsOf(inner) != 0 || IsMessage(inner):
		return errorf("only a plain struct, or a pointer to one, can be embedded; make %v a named field", t).inField(path)
	case inner == t:
		return fl.add(t, f.via, f.offset, path)
	}
	if f.node, err = fl.plan(t, path); err != nil {
		return err
	}
	if f.via == nil {
		fl.slots = append(fl.slots, f)
	}
	first, via := len(fl.node.fields), append(slices.Clone(f.via), f)
	if err := fl.add(inner, via, 0, path); err != nil {
		return err
	}
	// One member is always written, to tell a pointer to a zero struct from nil.
	for i := first; i < len(fl.node.fields); i++ {
		if member := &fl.node.fields[i]; len(member.via) == len(via) {
			member.zero = nil
			return nil
		}
	}
	return errorf(`%v has no stored field of its own, so it would come back nil; tag it json:"-", or make it a named field`, t).inField(path)
}

func (f *field) applyTag(name string, options []string) *Error {
	if f.name = name; name == "" {
		f.name = f.goName
	}
	var err *Error
	if f.prefix, err = memberPrefix(f.name); err != nil {
		return err
	}
	for _, option := range options {
		switch key, _, _ := strings.Cut(option, ":"); {
		case option == "omitempty" || option == "omitzero":
			f.zero = f.node.alloc()
		case option == "string":
			f.quoted = true
		case option == "case:ignore":
			f.anyCase = true
		case option != "case:strict" && slices.Contains([]string{"FORMAT", "CASE", "EMBED", "STRING", "OMITEMPTY", "OMITZERO"}, fold(key)):
			return errorf("the option %q of the json tag is not supported; correct or remove it", option)
		}
	}
	if f.quoted && !isNumber(f.node.typ) {
		return errorf("the string option of the json tag suits only plain numbers; remove it")
	}
	return nil
}

func memberPrefix(name string) (string, *Error) {
	prefix, err := jsontext.AppendQuote([]byte{','}, name)
	if err != nil {
		return "", errorf("the name %q is not UTF-8; correct it", name)
	}
	return string(prefix) + ":", nil
}

// isNumber reports whether t is a number without marshal methods, or points to one.
func isNumber(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	v := reflect.Zero(t)
	return methodsOf(t) == 0 && (v.CanInt() || v.CanUint() || v.CanFloat())
}

// fold returns the same string for names that differ only in case, dashes and underscores.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' {
			return -1
		}
		for unicode.SimpleFold(r) > r {
			r = unicode.SimpleFold(r)
		}
		return unicode.SimpleFold(r)
	}, name)
}

// lookUp returns the index of the field that takes the named member, or -1 if it is like no field.
// A name that is a field's but for its case is an error, unless the field allows that.
func (n *node) lookUp(name string) (int, *Error) {
	i, ok := n.byName[name]
	if ok {
		return i, nil
	}
	if i, ok = n.byFold[fold(name)]; !ok {
		return -1, nil
	}
	if f := &n.fields[i]; !f.anyCase {
		return i, errorf(`the type has no field for this member, but has %q; spell them alike, tag the field json:",case:ignore", or rename the member in a migration`, f.name).inField(nameStep(name))
	}
	return i, nil
}
