package custody

import (
	"slices"
	"sync"

	"github.com/custody/custody/internal/codec"
)

// Type tells Custody how to store types that it would otherwise refuse. Make one with [Union] or custodyproto.Messages,
// and list it in [KindOptions].Types.
type Type interface {
	// Stores says which types it is for.
	Stores() string
}

// Union returns the Type that stores the interface I, wherever it occurs. Each variant is a value of one type that I may
// hold, such as Sword{} or &Sword{}, under the name that is stored for it. A variant that is a struct, or points to one,
// is stored as its JSON object with the name in member: {"type":"sword","Damage":9}. Any other goes in the member "value".
//
// A nil interface is null. Saving a type that is not listed is ErrInvalid, and loading a name that is not is ErrSchema.
// A mistake in the union itself is reported by the call that is given it.
func Union[I any](member string, variants map[string]I) Type {
	return codec.Union(member, variants)
}

// Unknown, embedded in a struct, carries the members that this build has no field for, and stores them again. So an old
// server can load, move, trade and send what a newer one saved. Without it, such a member of a nested struct or a letter
// is ErrSchema.
//
// The members go wherever the struct is copied, and a struct that is built anew field by field has none.
// Unknown is comparable, and its zero value is empty.
type Unknown struct {
	kept codec.Unknown //nolint:unused // the codec reaches it by its offset
}

func codecTypes(types []Type) []codec.Type {
	converted := make([]codec.Type, len(types))
	for i, t := range types {
		converted[i], _ = t.(codec.Type) // the codec refuses the zero Type
	}
	return converted
}

// kindTypes gathers the Types of a store's kinds, for Once.
type kindTypes struct {
	mu         sync.RWMutex
	all        []codec.Type
	undisputed []codec.Type
}

func (k *kindTypes) add(types []codec.Type) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.all = codec.Distinct(slices.Concat(k.all, types))
	k.undisputed = codec.Undisputed(k.all)
}

// with returns types, and those of the kinds that are about something else.
func (k *kindTypes) with(types []Type) []codec.Type {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return codec.Override(k.undisputed, codecTypes(types))
}
