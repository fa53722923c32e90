package index

// Place is how far one path of an index has come at a value. Equal places select alike.
type Place struct {
	index *Index
	path  int
	at    progress
}

// Start returns the place of a path at the object of a record's parts.
func (ix *Index) Start(path int) Place { return Place{ix, path, 1} }

// Leads reports whether the path can select this value, or one inside it.
func (p Place) Leads() bool { return p.at != 0 }

// Selects reports whether the path selects this value, if it is a string, a number or a boolean.
func (p Place) Selects() bool { return p.at>>len(p.index.paths[p.path]) != 0 }

// Inside returns the places of the members and items that the path names, and that of every other.
func (p Place) Inside() (members map[string]Place, items map[int]Place, others Place) {
	steps := p.index.paths[p.path]
	into := func(name string, position int) Place { return Place{p.index, p.path, steps.into(p.at, name, position)} }
	members, items = map[string]Place{}, map[int]Place{}
	for i, s := range steps {
		switch {
		case s.all || p.at&(1<<i) == 0:
		case s.position < 0:
			members[s.name] = into(s.name, -1)
		default:
			items[s.position] = into("", s.position)
		}
	}
	const noPosition = -2
	return members, items, into("", noPosition)
}
