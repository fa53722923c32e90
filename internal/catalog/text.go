package catalog

import "slices"

// IsTime reports whether a string here must be an RFC 3339 time.
func (s Shape) IsTime() bool { return keyword[string](s, "format") == "date-time" }

// IsText reports whether the shape asks for a string, and for no special form of one.
func (s Shape) IsText() bool {
	types := s.Types()
	return slices.Contains(types, "string") && !slices.Contains(types, "number") &&
		s.keywords["format"] == nil && s.keywords["pattern"] == nil && s.keywords["enum"] == nil
}
