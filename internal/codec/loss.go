package codec

import (
	"bytes"
	"hash/maphash"
	"slices"
	"strings"
)

// An audit finds stored data that a type's unmarshal method passes over, which its next save would erase.
//
// JSON that comes back different is only a suspect: the method may have read an older
// spelling, or the marshal method may leave out a default. So the audit alters the
// suspect and unmarshals again. If that makes no difference, it was never read.
type audit struct {
	node    *node
	stored  []byte
	again   []byte // the stored JSON, unmarshaled and marshaled
	budget  int    // the bytes that trials may still take, which keeps the work linear
	cleared map[suspect]bool
}

// A suspect stands for all those that are so alike that one trial settles them.
type suspect struct {
	name     string
	siblings uint64
	kind     byte
	zero     bool
	text     string
}

// maxNamedMembers is the size past which an object is taken for a map, whose members are all alike.
const maxNamedMembers = 64

func (n *node) checkLoss(stored, again []byte) *Error {
	stored, err := compact(nil, stored)
	if err != nil {
		return err
	}
	if nestsDeeper(again, MaxDepth) {
		return errTooDeep()
	}
	a := audit{n, stored, again, 64*len(stored) + 1<<20, map[suspect]bool{}}
	return a.compare(parse(stored), parse(again), suspect{}, false)
}

// compare audits a stored value against what came back in its place, which is nil if nothing did.
func (a *audit) compare(stored, again *element, who suspect, surplus bool) *Error {
	if again != nil && bytes.Equal(stored.raw, again.raw) {
		return nil
	}
	who.kind, who.zero = stored.kind(), stored.zero()
	var lost bool
	switch {
	case again == nil:
		lost = a.ignored(stored, who) || surplus && a.misread(stored, who)
	case stored.children != nil || who.zero || stored.same(again):
	case who.kind == '"' || again.zero():
		// A member that is written and never read is derived from the others.
		lost = a.misread(stored, who) && (who.name == "" || !a.ignored(stored, who))
	}
	if lost {
		return errorf("the unmarshal method of %v does not keep this, so saving would erase it; have it keep what it does not know, use a plain struct that embeds custody.Unknown, or remove the data in a migration", a.node.typ)
	}
	if again != nil && again.kind() != stored.kind() {
		again = nil
	}
	if who.kind == '{' {
		return a.members(stored, again, surplus)
	}
	return a.elements(stored, again, suspect{siblings: who.siblings + 1}, surplus)
}

// elements passes over those that came back, in whatever order, and pairs the rest in theirs.
func (a *audit) elements(stored, again *element, who suspect, surplus bool) *Error {
	var twins []*element
	unmatched := map[string]int{}
	for _, child := range stored.children {
		unmatched[borrow(child.raw)]++
	}
	if again != nil {
		for _, child := range again.children {
			if unmatched[borrow(child.raw)]--; unmatched[borrow(child.raw)] < 0 {
				twins = append(twins, child)
			}
		}
	}
	// Of equal elements, it is the last that count as missing.
	for i, child := range slices.Backward(stored.children) {
		if unmatched[borrow(child.raw)]--; unmatched[borrow(child.raw)] < 0 {
			continue
		}
		var twin *element
		if len(twins) > 0 {
			twin, twins = twins[len(twins)-1], twins[:len(twins)-1]
		}
		if err := a.compare(child, twin, who, surplus || again != nil && twin == nil); err != nil {
			return err.inIndex(i)
		}
	}
	return nil
}

func (a *audit) members(stored, again *element, surplus bool) *Error {
	twins := map[string]*element{}
	if again != nil {
		for _, child := range again.children {
			twins[child.name] = child
		}
	}
	var who suspect
	for _, child := range stored.children {
		who.siblings += maphash.String(recentSeed, child.name)
	}
	for _, child := range stored.children {
		if who.name = child.name; len(stored.children) > maxNamedMembers {
			who.name = "*"
		}
		if err := a.compare(child, twins[child.name], who, surplus); err != nil {
			return err.inField(nameStep(child.name))
		}
	}
	return nil
}

// ignored reports whether nothing that takes the place of e makes a difference.
func (a *audit) ignored(e *element, who suspect) bool {
	if !a.cleared[who] && a.budget < 0 {
		return !who.zero
	}
	a.cleared[who] = a.cleared[who] || slices.ContainsFunc([]string{`"?"`, `113`, `true`, `[{"?":1}]`}, func(other string) bool { return a.matters(e, other) })
	return !a.cleared[who]
}

// misread reports whether the string or number e is read just as nonsense is, like a name that is not in an enum.
func (a *audit) misread(e *element, who suspect) bool {
	who.text = string(e.raw)
	nonsense := "113"
	switch {
	case who.zero || who.kind != '"' && who.kind != '0' || a.cleared[who] || a.budget < 0:
		return false
	case who.kind == '"':
		nonsense = strings.TrimSuffix(who.text, `"`) + `~?"`
	case who.text == nonsense:
		nonsense = "114"
	}
	a.cleared[who] = a.matters(e, nonsense)
	return !a.cleared[who]
}

// matters reports whether putting other in the place of e changes what is read, or is refused.
func (a *audit) matters(e *element, other string) (matters bool) {
	defer func() { matters = recover() != nil || matters }()
	a.budget -= len(a.stored)
	p := a.node.alloc()
	if a.node.unmarshalOnly(slices.Concat(a.stored[:e.start], []byte(other), a.stored[e.start+len(e.raw):]), p) != nil {
		return true
	}
	again, err := a.node.marshal(p)
	return err != nil || !bytes.Equal(again, a.again)
}
