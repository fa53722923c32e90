package codec

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
)

// Type tells a codec how to store types that it would otherwise refuse. The zero Type is invalid.
type Type struct{ rule *rule }

// Stores says which types t is for.
func (t Type) Stores() string {
	if t.rule.iface == nil {
		return "protobuf messages"
	}
	return t.rule.iface.String()
}

// A rule is a union, or the way to find messages.
type rule struct {
	id       string       // the same for rules that say the same
	iface    reflect.Type // nil for messages
	member   string
	variants map[string]reflect.Type
	messages func(reflect.Type) Message
	err      *Error
}

// Union returns the Type that stores the interface I with the name of its variant in member.
func Union[I any](member string, variants map[string]I) Type {
	r := &rule{iface: reflect.TypeFor[I](), member: member, variants: map[string]reflect.Type{}}
	r.id = fmt.Sprintf("%p%q", r.iface, member)
	names := map[reflect.Type]string{}
	for _, name := range slices.Sorted(maps.Keys(variants)) {
		t := reflect.TypeOf(variants[name])
		if other, taken := names[t]; t == nil {
			r.err = errorf("the variant %q of the union of %v is nil; give a value of its type", name, r.iface)
		} else if taken {
			r.err = errorf("the union of %v names %v both %q and %q; keep one, and rename the other in a migration", r.iface, t, other, name)
		}
		names[t], r.variants[name] = name, t
		r.id += fmt.Sprintf("%q%p", name, t)
	}
	switch {
	case r.iface.Kind() != reflect.Interface:
		r.err = errorf("%v is not an interface; name the interface, as in Union[Item]", r.iface)
	case member == "" || len(variants) == 0:
		r.err = errorf("the union of %v needs the name of a member and at least one variant", r.iface)
	}
	return Type{r}
}

// Messages returns the Type that stores each struct type for which find returns a Message.
// A program has one such function.
func Messages(find func(reflect.Type) Message) Type {
	return Type{&rule{id: "messages", messages: find}}
}

// Override returns types, followed by those of defaults that are about something else.
func Override(defaults, types []Type) []Type {
	all := slices.Clone(types)
	for _, d := range defaults {
		if !slices.ContainsFunc(types, d.sameSubject) {
			all = append(all, d)
		}
	}
	return all
}

// Undisputed returns one of each of the valid types, without the unions that they define in two ways.
func Undisputed(types []Type) []Type {
	return slices.DeleteFunc(Distinct(types), func(t Type) bool {
		return slices.ContainsFunc(types, func(u Type) bool { return t.sameSubject(u) && t.rule.id != u.rule.id })
	})
}

// Distinct returns one of each of the valid types.
func Distinct(types []Type) []Type {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(types), func(t Type) bool {
		repeat := seen[t.rule.id]
		seen[t.rule.id] = true
		return repeat
	})
}

func (t Type) sameSubject(u Type) bool {
	return t.rule != nil && u.rule != nil && t.rule.iface == u.rule.iface
}

// rules are checked Types.
type rules struct {
	id    string
	types []Type
}

func newRules(types []Type) (rules, *Error) {
	r := rules{types: slices.Clone(types)}
	for i, t := range types {
		if t.rule == nil {
			return r, errorf("Types[%d] is nil; make it with Union or custodyproto.Messages", i)
		}
		if t.rule.err != nil {
			return r, errorf("%s", t.rule.err.Reason)
		}
		if r.about(t.rule.iface).id != t.rule.id {
			return r, errorf("Types has two different unions of %v; put all its variants in one", t.rule.iface)
		}
		r.id += t.rule.id + ";"
	}
	return r, nil
}

func (r rules) about(iface reflect.Type) *rule {
	for _, t := range r.types {
		if t.rule.iface == iface {
			return t.rule
		}
	}
	return nil
}

// message returns how to store t, if it is a message.
func (r rules) message(t reflect.Type) Message {
	if rule := r.about(nil); rule != nil && t.Kind() == reflect.Struct {
		return rule.messages(t)
	}
	return nil
}
