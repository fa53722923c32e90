package codec

import (
	"bytes"
	"unsafe"
)

// Carried is a part for which T has no field, and which a value brought along in its Unknown.
type Carried struct {
	Name string
	Data []byte
	Was  int // the length of the part that it replaces, or 0
}

// KeepPart puts a part for which T has no field into the Unknown of v, if T has one.
func (c *Codec[T]) KeepPart(v *T, name string, data []byte) error {
	keeper := c.layout.keeper()
	if i, _ := c.layout.lookUp(name); keeper == nil || i >= 0 {
		return nil
	}
	data, err := compact(nil, data)
	if err != nil {
		return err.inField(nameStep(name))
	}
	*(*string)(keeper.in(unsafe.Pointer(v))) += string(appendMember(nil, name, data))
	return nil
}

// Carried returns the parts in the Unknown of next that old, which may be nil, lacks or has otherwise.
func (c *Codec[T]) Carried(old, next *T) []Carried {
	if !c.carries(old, next) {
		return nil
	}
	var carried []Carried
	had := map[string][]byte{}
	if old != nil {
		for name, data := range c.layout.kept(unsafe.Pointer(old)) {
			had[name] = data
		}
	}
	for name, data := range c.layout.kept(unsafe.Pointer(next)) {
		if !bytes.Equal(had[name], data) {
			carried = append(carried, Carried{name, bytes.Clone(data), len(had[name])})
			had[name] = data
		}
	}
	return carried
}

// carries reports whether an Unknown of next has something, and is not that of old.
func (c *Codec[T]) carries(old, next *T) bool {
	for i := range c.layout.unknowns {
		f := &c.layout.unknowns[i]
		if members := (*string)(f.find(unsafe.Pointer(next))); members != nil && *members != "" {
			if old == nil || f.via != nil || *(*string)(f.in(unsafe.Pointer(old))) != *members {
				return true
			}
		}
	}
	return false
}

// carry returns the Unknown of old with what that of draft brings. A record never loses a part this way,
// because a value that was made from scratch has an empty Unknown.
func (c *Codec[T]) carry(old, draft *T) (string, *Error) {
	var members []byte
	brought := map[string]bool{}
	for _, part := range c.Carried(old, draft) {
		err := checkName(part.Name)
		if err == nil {
			err = c.layout.checkKept(part.Name, "")
		}
		if err == nil && brought[part.Name] {
			err = errKeptTwice(c.layout, part.Name)
		}
		if err != nil {
			return "", err
		}
		members, brought[part.Name] = appendMember(members, part.Name, part.Data), true
	}
	if old != nil && members != nil {
		for name, data := range c.layout.kept(unsafe.Pointer(old)) {
			if !brought[name] {
				members, brought[name] = appendMember(members, name, data), true
			}
		}
	}
	return string(members), nil
}
