package history

import (
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// Every trade writes several notes, so their common members are appended without reflection.

// object is JSON text that ends inside an object. Its methods leave out zero values.
type object []byte

func (o object) name(name string) object {
	if o[len(o)-1] != '{' {
		o = append(o, ',')
	}
	return append(append(append(o, '"'), name...), '"', ':')
}

func (o object) number(name string, n int64) object {
	if n == 0 {
		return o
	}
	return strconv.AppendInt(o.name(name), n, 10)
}

func (o object) flag(name string, set bool) object {
	if !set {
		return o
	}
	return append(o.name(name), "true"...)
}

func (o object) text(name, s string) object {
	if s == "" {
		return o
	}
	o, _ = jsontext.AppendQuote(o.name(name), s) // it mends invalid UTF-8 as it reports it
	return o
}

// Encode returns the data of the point's note.
func (p *Point) Encode() []byte {
	o := append(make(object, 0, 128+len(p.Name)+len(p.Server)), '{').
		number("v", p.Version).number("t", p.Began).number("schema", int64(p.Schema)).number("born", p.Born).
		flag("deleted", p.Deleted).flag("held", p.Held).number("next", p.Next).
		text("commit", p.Commit).text("op", p.Name).text("by", p.Server).flag("gap", p.Gap).flag("erased", p.Erased)
	return append(o, '}')
}

// Note returns the commit as it is stored.
func (c *Commit) Note() (*engine.Note, error) {
	o := append(make(object, 0, 256), `{"members":[`...)
	for i, m := range c.Members {
		if i > 0 {
			o = append(o, ',')
		}
		o = append(o, '{').text("key", string(m.Key)).number("from", m.Before).number("to", m.After).
			flag("no_history", m.NoHistory).number("restored", m.Restored)
		o = append(o, '}')
	}
	transactions, err := json.Marshal(&c.Transactions, jsontext.AllowInvalidUTF8(true))
	o = append(append(append(o, `],"transactions":`...), transactions...), '}')
	return &engine.Note{Key: logPrefix + record.Key(c.ID), At: c.At, Data: o}, err
}
