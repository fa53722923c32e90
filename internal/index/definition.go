// Package index says what an index is: its stored definition, and the entries that it derives from a record's parts.
// It does no I/O. Package write keeps entries in step with records, and package search builds and queries them.
package index

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// Limits of an index.
const (
	MaxPaths        = 4      // in one index
	MaxValue        = 512    // bytes of text, or digits, in one value of a key
	MaxValues       = 10_000 // that a path selects in one top-level field
	MaxUniqueValues = 1000   // the same, in a unique index
	MaxIndexes      = 32     // of one kind

	maxPathText = 1024
)

// Definition is what a declaration asks for.
type Definition struct {
	Kind   string   `json:"kind"`
	Name   string   `json:"name"`
	Paths  []string `json:"paths"`
	Types  []Type   `json:"types"` // of each path
	Unique bool     `json:"unique,omitzero"`
	Fold   bool     `json:"fold,omitzero"`
	// Schema is the schema number for which the paths are written. Older records may await a migration.
	Schema int32 `json:"schema,omitzero"`
}

// Summary describes the paths and the options, for a person to read.
func (d Definition) Summary() string {
	var words []string
	for i, p := range d.Paths {
		words = append(words, fmt.Sprintf("%s (%s)", p, d.Types[i]))
	}
	if d.Unique {
		words = append(words, "unique")
	}
	if d.Fold {
		words = append(words, "folded")
	}
	return strings.Join(words, ", ")
}

// Index is a stored definition. A name has several while a deploy changes its definition.
type Index struct {
	Definition
	ID      int64 `json:"id"`
	Built   bool  `json:"built,omitzero"`   // every record has its entries
	Checked int32 `json:"checked,omitzero"` // the Schema up to which a build has marked the records that await a migration
	Dropped bool  `json:"dropped,omitzero"` // nobody maintains it, and its entries are being removed
	// Enforced says that every live holder has heard of a unique index, so even an autosave may not repeat a value.
	Enforced bool    `json:"enforced,omitzero"`
	Users    []int64 `json:"users,omitempty"` // the holders that have declared it

	paths []path
}

// New returns the index that d defines, or says what is wrong with d.
func New(d Definition) (*Index, error) {
	ix := &Index{Definition: d, ID: record.Random()}
	return ix, ix.compile()
}

func (ix *Index) compile() error {
	if err := cmp.Or(record.CheckName("the kind", ix.Kind), record.CheckName("the index", ix.Name)); err != nil {
		return err
	}
	switch {
	case len(ix.Paths) == 0 || len(ix.Paths) > MaxPaths:
		return fault.New(fault.Invalid, "an index has 1 to %d paths, and this has %d", MaxPaths, len(ix.Paths))
	case len(ix.Types) != len(ix.Paths):
		return fault.New(fault.Invalid, "the index has %d paths and %d types", len(ix.Paths), len(ix.Types))
	case ix.Schema < 0:
		return fault.New(fault.Invalid, "the schema number is negative")
	}
	ix.paths = nil
	for i, text := range ix.Paths {
		p, err := parsePath(text)
		switch err = cmp.Or(record.CheckText("the path", text, maxPathText), err); {
		case err != nil:
			return err
		case !slices.Contains([]Type{Any, Number, Text, Time, Bool}, ix.Types[i]):
			return fault.New(fault.Invalid, "the type %.64q is none of any, number, text, time and bool", ix.Types[i])
		case p.many() && slices.ContainsFunc(ix.paths, path.many):
			return fault.New(fault.Invalid, "only one path of an index may select several values, and %s is the second", text)
		}
		ix.paths = append(ix.paths, p)
	}
	return nil
}

// Same reports whether two indexes have one name and derive the same entries.
func (ix *Index) Same(o *Index) bool {
	return ix.Kind == o.Kind && ix.Name == o.Name && ix.Unique == o.Unique && ix.Fold == o.Fold &&
		slices.Equal(ix.Types, o.Types) && slices.EqualFunc(ix.paths, o.paths, slices.Equal[path])
}

// Ready reports whether the index has nothing left to build.
func (ix *Index) Ready() bool { return ix.Built && ix.Checked >= ix.Schema }

// Set is every index of a store at one moment. It is never changed.
type Set struct {
	record.Head          // of the record at record.IndexesKey
	All         []*Index // in the order of their declaration
	byKind      map[string][]*Index
}

// ParseSet reads the record at record.IndexesKey, which need not exist.
func ParseSet(r record.Record) (*Set, error) {
	s := &Set{Head: r.Head, byKind: map[string][]*Index{}}
	var err error
	if r.Exists() {
		err = json.Unmarshal(record.PartData(r.Parts, record.ValuePart), &s.All, json.RejectUnknownMembers(true))
	}
	for _, ix := range s.All {
		if err == nil && ix != nil {
			if err = ix.compile(); !ix.Dropped {
				s.byKind[ix.Kind] = append(s.byKind[ix.Kind], ix)
			}
		}
	}
	if err != nil || slices.Contains(s.All, nil) {
		return nil, fault.Wrap(fault.Schema, err, "the definitions of the store's indexes are damaged, or need a newer Custody")
	}
	return s, nil
}

// Parts returns the parts of the record that holds these indexes.
func Parts(all []*Index) ([]record.Part, error) {
	data, err := json.Marshal(all)
	return []record.Part{{Name: record.ValuePart, Data: data}}, err
}

// Of returns the indexes that the writers of a kind maintain.
func (s *Set) Of(kind string) []*Index { return s.byKind[kind] }

// ByID returns an index that has not been dropped, or nil.
func (s *Set) ByID(id int64) *Index {
	if i := slices.IndexFunc(s.All, func(ix *Index) bool { return ix.ID == id && !ix.Dropped }); i >= 0 {
		return s.All[i]
	}
	return nil
}

// Named returns the newest built index of this name, or else the newest, or nil.
func (s *Set) Named(kind, name string) (found *Index) {
	for _, ix := range s.Of(kind) {
		if ix.Name == name && (found == nil || ix.Built || !found.Built) {
			found = ix
		}
	}
	return found
}
