package record

import (
	"bytes"
	"slices"
)

func indexOf(parts []Part, name string) int {
	return slices.IndexFunc(parts, func(p Part) bool { return p.Name == name })
}

// Merge returns the changes of older followed by those of newer. It changes neither, and may return either.
func Merge(older, newer []Part) []Part {
	if len(older) == 0 {
		return newer
	}
	if len(newer) == 0 {
		return older
	}
	merged := slices.Clone(older)
	for _, p := range newer {
		if i := indexOf(merged, p.Name); i >= 0 {
			merged[i].Data = p.Data
		} else {
			merged = append(merged, p)
		}
	}
	return merged
}

// Patch returns a record's parts after changes.
func Patch(parts, changes []Part) []Part {
	return slices.DeleteFunc(slices.Clone(Merge(parts, changes)), func(p Part) bool { return p.Data == nil })
}

// Diff returns the changes that turn the stored parts into the wanted ones.
func Diff(stored, wanted []Part) []Part {
	var changes []Part
	for _, p := range wanted {
		if i := indexOf(stored, p.Name); i < 0 || !bytes.Equal(stored[i].Data, p.Data) {
			changes = append(changes, Part{Name: p.Name, Data: p.Data})
		}
	}
	for _, p := range stored {
		if indexOf(wanted, p.Name) < 0 {
			changes = append(changes, Part{Name: p.Name})
		}
	}
	return changes
}

// PartData returns the data of the named part, or nil.
func PartData(parts []Part, name string) []byte {
	if i := indexOf(parts, name); i >= 0 {
		return parts[i].Data
	}
	return nil
}
