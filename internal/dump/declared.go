package dump

import (
	"context"
	"slices"

	"github.com/custody/custody/internal/catalog"
	"github.com/custody/custody/internal/catalog/conform"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/dump/source"
)

// declared is one place in a kind's type, as far as reading a foreign value needs it. It is nil where nothing is declared.
type declared struct {
	shape        catalog.Shape
	types        []string
	time, text   bool
	fields       map[string]*declared // by their declared names; nil until one is needed, since types recur
	spellings    map[string]string    // of the fields, by source.Fold; "" if two fold alike
	values, item *declared
}

func newDeclared(shape catalog.Shape) *declared {
	if shape.Types() == nil {
		return nil
	}
	return &declared{shape: shape, types: shape.Types(), time: shape.IsTime(), text: shape.IsText()}
}

// ReadType reads from a store the type that p's records will be held to. Their values are then read by it.
func (p *Plain) ReadType(ctx context.Context, c *core.Core, o Options) error {
	subject := catalog.Subject{Kind: p.Kind}
	if err := subject.Check(); err != nil {
		return err
	}
	rules, err := conform.Read(ctx, c, subject)
	if err != nil || len(rules.Current()) == 0 {
		return err
	}
	schema := rules.Current()[0]
	if o.Schema != nil {
		schema = *o.Schema
	}
	if p.declared = newDeclared(rules.Shape(schema)); p.declared == nil {
		return nil
	}
	p.declared.expand()
	for _, t := range rules.Types { // the type that binds may be a tool's partial struct
		for _, name := range t.Shape().Fields() {
			if shape, ok := rules.Field(schema, name); ok {
				p.declared.add(name, shape)
			}
		}
	}
	return nil
}

func (d *declared) allows(name string) bool { return d != nil && slices.Contains(d.types, name) }

func (d *declared) expand() {
	if d.fields != nil {
		return
	}
	d.fields, d.spellings = map[string]*declared{}, map[string]string{}
	d.values, d.item = newDeclared(d.shape.Field("")), newDeclared(d.shape.Item())
	for _, name := range d.shape.Fields() {
		d.add(name, d.shape.Field(name))
	}
}

func (d *declared) add(name string, shape catalog.Shape) {
	folded := source.Fold(name)
	if other, taken := d.spellings[folded]; taken && other != name {
		d.spellings[folded] = ""
	} else {
		d.spellings[folded] = name
	}
	d.fields[name] = newDeclared(shape)
}

// field returns the declared spelling and the type of a member, and whether the type has a place for it.
func (d *declared) field(name string) (spelling string, field *declared, ok bool) {
	if d == nil {
		return name, nil, true
	}
	d.expand()
	if field, ok := d.fields[name]; ok {
		return name, field, true
	}
	if spelling := d.spellings[source.Fold(name)]; spelling != "" {
		return spelling, d.fields[spelling], true
	}
	return name, d.values, d.values != nil || len(d.fields) == 0
}

func (d *declared) items() *declared {
	if d == nil {
		return nil
	}
	d.expand()
	return d.item
}
