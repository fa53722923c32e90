// Package conform holds what operators, imports and remote servers write to the types in the catalog.
package conform

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/custody/custody/internal/catalog"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// Rules are a subject's declared types at one moment, and which of them bind. They are never changed.
//
// The types of live servers bind, or else the last one declared. A top-level field that none of those has, perhaps
// because it is a tool's partial struct, is held to the newest type that has it.
type Rules struct {
	*catalog.Entry
	Servers [][]string // for each of Types, the live servers that have declared it

	current  []int32          // the schema numbers of the types that bind, ascending
	bySchema map[int32][]rule // those that bind come first
}

type rule struct {
	*validator
	binds bool
}

// Read returns a subject's rules as they are now. It retries transient faults.
func Read(ctx context.Context, c *core.Core, s catalog.Subject) (r *Rules, err error) {
	err = c.Retry.Do(ctx, func() error {
		e, err := catalog.Read(ctx, c, s, nil)
		if err == nil {
			r, err = newRules(ctx, c, e)
		}
		return err
	})
	return r, err
}

func newRules(ctx context.Context, c *core.Core, e *catalog.Entry) (*Rules, error) {
	servers, err := e.LiveServers(ctx, c)
	if err != nil {
		return nil, err
	}
	r := &Rules{Entry: e, Servers: servers, bySchema: map[int32][]rule{}}
	for _, live := range []bool{true, false} {
		for i, t := range e.Types {
			if t.JSONSchema == nil || live != (servers[i] != nil) {
				continue
			}
			v, err := compile(t)
			if err != nil {
				return nil, fault.Wrap(fault.Database, fmt.Errorf("%w: %v", catalog.ErrDamaged, err), "%v", e.Subject)
			}
			if live || r.current == nil {
				r.current = append(r.current, t.Schema)
			}
			r.bySchema[t.Schema] = append(r.bySchema[t.Schema], rule{v, live || r.bySchema[t.Schema] == nil})
		}
	}
	slices.Sort(r.current)
	r.current = slices.Compact(r.current)
	return r, nil
}

// Current returns the schema numbers of the types that bind, ascending. There are several during a deploy.
func (r *Rules) Current() []int32 { return r.current }

// Describes reports whether a type is known for values at this schema number.
func (r *Rules) Describes(schema int32) bool { return r.bySchema[schema] != nil }

// Shape returns the declared type of a whole value at a schema number: above all, of a letter.
func (r *Rules) Shape(schema int32) catalog.Shape {
	if !r.Describes(schema) {
		return catalog.Shape{}
	}
	return r.bySchema[schema][0].shape
}

// Field returns the declared type of a top-level field at a schema number, and whether any type has that field.
func (r *Rules) Field(schema int32, name string) (catalog.Shape, bool) {
	for _, rule := range r.bySchema[schema] {
		if rule.shape.Has(name) {
			return rule.shape.Field(name), true
		}
	}
	return catalog.Shape{}, false
}

// Type is a declared type, compiled.
type Type struct {
	*jsonschema.Schema
	Shape  catalog.Shape
	Digest string
	Binds  bool
}

// At returns the types of a schema number. Those that bind come first.
func (r *Rules) At(schema int32) (types []Type) {
	for _, rule := range r.bySchema[schema] {
		types = append(types, Type{rule.schema, rule.shape, rule.digest, rule.binds})
	}
	return types
}

// Value is a write to a record or a letter, as far as it has to fit.
type Value struct {
	Schema int32
	// Parts are those that change, as valid JSON. Nil data removes one. A letter is its record.ValuePart.
	Parts []record.Part
	Whole bool // the record has no other parts
	// Typed says that a person wrote it, so a part for which no type has a field is a mistake.
	Typed bool
}

// TooNew says why no server could load a value at this schema number, or returns "".
func (r *Rules) TooNew(schema int32) string {
	if len(r.current) == 0 || schema <= slices.Max(r.current) {
		return ""
	}
	return fmt.Sprintf("it is at schema %d, and %v is declared only up to schema %d", schema, r.Subject, slices.Max(r.current))
}

// Misfits returns a sentence, with the path and the expected type, for each place where v does not fit the types of its
// schema number. Where none is known it returns nothing, since only the game can run its migrations.
func (r *Rules) Misfits(v Value) []string {
	rules := r.bySchema[v.Schema]
	if rules == nil {
		return nil
	}
	given := len(v.Parts)
	v.Parts = slices.DeleteFunc(slices.Clone(v.Parts), func(p record.Part) bool { return r.plainlyFits(rules, p) })
	if len(v.Parts) == 0 && (given > 0 || !v.Whole) {
		return nil
	}
	found, object := misfits{}, make(map[string]any, len(v.Parts))
	for _, p := range v.Parts {
		if p.Data == nil {
			continue
		}
		value, err := decode(p.Data)
		if object[p.Name] = value; err != nil {
			found.add(p.Name, "is not valid JSON")
		}
	}
	for _, rule := range rules {
		switch {
		case !rule.binds:
		case r.Mailbox == "":
			found.checkParts(rule.validator, object, v)
		default:
			for _, e := range rule.failures(object[record.ValuePart]) {
				found.explain(rule.validator, e, object[record.ValuePart])
			}
		}
	}
	if r.Mailbox == "" {
		for name, value := range object {
			found.checkUnbound(rules, name, value, v.Typed)
		}
	}
	return found.sentences()
}

// plainlyFits reports whether a part needs no validator. No type that asks anything of the whole object passes one.
func (r *Rules) plainlyFits(rules []rule, p record.Part) bool {
	return p.Data != nil && !slices.ContainsFunc(rules, func(rule rule) bool {
		if r.Mailbox != "" {
			return rule.binds && !rule.plain.passes(p.Data)
		}
		return rule.binds && !rule.plain.fields[p.Name].passes(p.Data)
	})
}

// checkParts ignores what a type asks of the object as a whole, unless the write shows that.
func (m misfits) checkParts(v *validator, object map[string]any, write Value) {
	for _, e := range v.failures(object) {
		if len(e.InstanceLocation) == 0 && !write.Whole {
			switch k := e.ErrorKind.(type) {
			case *kind.AdditionalProperties, *kind.PropertyNames:
			case *kind.Required:
				k.Missing = slices.DeleteFunc(k.Missing, func(name string) bool {
					return !slices.ContainsFunc(write.Parts, func(p record.Part) bool { return p.Name == name })
				})
			default:
				continue
			}
		}
		m.explain(v, e, object)
	}
}

// checkUnbound checks a part unless a type that binds has its field.
func (m misfits) checkUnbound(rules []rule, name string, value any, typed bool) {
	if i := slices.IndexFunc(rules, func(r rule) bool { return r.shape.Has(name) }); i >= 0 {
		if !rules[i].binds {
			m.checkParts(rules[i].validator, map[string]any{name: value}, Value{})
		}
	} else if i := slices.IndexFunc(rules, func(r rule) bool { return r.fields[fold(name)] != "" }); i >= 0 {
		m.noField(name, name, rules[i].shape)
	} else if widest := slices.MaxFunc(rules, func(a, b rule) int { return cmp.Compare(len(a.fields), len(b.fields)) }); typed && len(widest.fields) > 0 {
		m.noField(name, name, widest.shape)
	}
}

// Refusal returns the error of a write with these misfits, or nil if there are none.
func Refusal(misfits []string) error {
	if len(misfits) == 0 {
		return nil
	}
	return fault.New(fault.Schema, "it does not fit the declared type: %s", strings.Join(misfits, "; "))
}
