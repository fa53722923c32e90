package codec

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
)

// wrapped is the member that holds a variant whose own JSON has no room for its name.
const wrapped = "value"

// A union is the types that an interface may hold. It never changes.
type union struct {
	member   string
	prefix   string // `{"member":`
	variants []*variant
	byWord   map[unsafe.Pointer]*variant
	byName   map[string]*variant
}

type variant struct {
	node    *node
	word    unsafe.Pointer // the first word of an interface that holds it
	direct  bool           // the second word is the value, and not a pointer to it
	name    string
	opening string // `,"member":"name"`
	object  *node  // the struct whose members follow the name; nil if the variant is wrapped
}

func newVariant(iface, n *node) *variant {
	p := iface.alloc()
	iface.at(p).Set(reflect.Zero(n.typ))
	header := (*interfaceHeader)(p)
	return &variant{node: n, word: header.typ, direct: header.data == nil}
}

// in returns the value inside the interface at p. Others may share it unless it is direct.
func (v *variant) in(p unsafe.Pointer) unsafe.Pointer {
	if v.direct {
		return unsafe.Pointer(&(*interfaceHeader)(p).data)
	}
	return (*interfaceHeader)(p).data
}

// with returns u and one more variant.
func (u union) with(v *variant) *union {
	u.variants = append(slices.Clip(u.variants), v)
	u.byWord, u.byName = map[unsafe.Pointer]*variant{}, map[string]*variant{}
	for _, v := range u.variants {
		u.byWord[v.word], u.byName[v.name] = v, v
	}
	return &u
}

// variant returns what the interface at p holds, or nil if that is nothing or is not in the union.
func (n *node) variant(p unsafe.Pointer) *variant {
	word, u := (*interfaceHeader)(p).typ, n.union.Load()
	for _, v := range u.variants[:min(len(u.variants), 8)] {
		if v.word == word {
			return v
		}
	}
	v := u.byWord[word]
	if v == nil && word != nil && n.shaper != nil {
		return n.shaper.admit(n, p)
	}
	return v
}

func (p *planner) planUnion(n *node, path string) *Error {
	rule := p.rules.about(n.typ)
	prefix, err := memberPrefix(rule.member)
	if err != nil {
		return err.inField(path)
	}
	u := &union{member: rule.member, prefix: "{" + prefix[1:]}
	for _, name := range slices.Sorted(maps.Keys(rule.variants)) {
		t := rule.variants[name]
		at := joinPath(path, "("+t.String()+")")
		inner, err := p.plan(t, at)
		if err != nil {
			return err
		}
		v := newVariant(n, inner)
		if t.Kind() == reflect.Pointer {
			if inner, err = p.plan(t.Elem(), at); err != nil {
				return err
			}
		}
		quoted, invalid := jsontext.AppendQuote(nil, name)
		v.name, v.opening = name, prefix+string(quoted)
		if inner.kind == kindStruct {
			v.object = inner
		}
		if _, taken := inner.byName[rule.member]; taken || v.object == nil && rule.member == wrapped {
			return errorf("the union's member %q is also a member of this variant; give the union another, or tag the field json:\"-\"", rule.member).inField(at)
		} else if invalid != nil {
			return errorf("the name %q is not UTF-8; correct it", name).inField(at)
		}
		u = u.with(v)
	}
	n.union.Store(u)
	return nil
}

func (u *union) String() string {
	var list []string
	for _, v := range u.variants {
		list = append(list, v.name+" ("+v.node.typ.String()+")")
	}
	return strings.Join(list, ", ")
}

func (e *encoder) union(n *node, p unsafe.Pointer) *Error {
	v := n.variant(p)
	switch {
	case v == nil && n.purpose == forHashing:
		return e.dynamic(n.at(p).Elem())
	case v == nil:
		return errorf("%v is not in the union of %v, which has %v; add it there, or store one of those", n.at(p).Elem().Type(), n.typ, n.union.Load())
	}
	data := (*interfaceHeader)(p).data
	if v.node.kind == kindPointer && data == nil {
		return errorf("the interface holds a nil %v; set the interface itself to nil", v.node.typ)
	}
	start, ok := e.open()
	if !ok {
		return errTooDeep()
	}
	e.buf = append(e.buf, v.opening...)
	var err *Error
	switch v.object {
	case nil:
		e.buf = append(e.buf, `,"`+wrapped+`":`...)
		err = e.value(v.node, v.in(p))
	case v.node:
		err = e.fields(v.object, v.in(p), n.union.Load().member)
	default:
		err = e.fields(v.object, data, n.union.Load().member)
	}
	e.close(start, '{', '}')
	return err
}

func (r *reader) union(n *node, p unsafe.Pointer) bool {
	u, start := n.union.Load(), r.pos
	if !r.open('{') {
		return false
	}
	r.pos = start
	first := r.takeText(u.prefix)
	if !first && !r.seek(u.member) {
		return r.fail(errorf("the object lacks the member %q, which names one of %v; add it in a migration", u.member, u))
	}
	name, ok := r.text()
	v := u.byName[string(name)]
	if !ok || v == nil {
		return r.fail(errorf("%q is %.64q, and the union of %v has only %v; add the variant, or replace it in a migration", u.member, name, n.typ, u))
	}
	if !first {
		r.pos = start + 1
	}
	header := (*interfaceHeader)(p)
	if header.typ = v.word; !v.direct {
		header.data = v.node.alloc()
	}
	switch v.object {
	case nil:
		return r.wrapped(v, v.in(p), u.member, first)
	case v.node:
		return r.fields(v.object, v.in(p), u.member, first)
	}
	header.data = v.object.alloc()
	return r.fields(v.object, header.data, u.member, first)
}

// seek moves from the start of an object to the value of one of its members.
func (r *reader) seek(member string) bool {
	for r.checked && (r.take('{') || r.take(',')) {
		name, ok := r.text()
		if ok && r.take(':') && string(name) == member {
			return true
		}
		r.raw()
	}
	return false
}

func (r *reader) wrapped(v *variant, p unsafe.Pointer, tag string, begun bool) bool {
	var ok bool
	if begun && !r.checked {
		ok = r.takeText(`,"`+wrapped+`":`) && r.value(v.node, p) && r.close('}')
	} else {
		ok = r.eachMember(tag, begun, func(name string) bool {
			if name != wrapped {
				return r.fail(errorf("this variant has only the member %q; remove the other in a migration", wrapped).inField(nameStep(name)))
			}
			return r.value(v.node, p) || r.failIn(v.node, "")
		})
	}
	if ok && v.node.kind == kindPointer && *(*unsafe.Pointer)(p) == nil {
		*(*unsafe.Pointer)(p) = v.node.elem.alloc()
	}
	return ok
}
