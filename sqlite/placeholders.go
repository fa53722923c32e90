package sqlite

import "strings"

// statement is the game's SQL, ready for SQLite.
type statement struct {
	text         string
	placeholders bool // it takes arguments
	blank        bool // it has nothing but comments and semicolons
}

// parse turns each $1 into ?1. To SQLite, $1 is a name, numbered by where it first stands.
func parse(sql string) statement {
	s := statement{text: sql, blank: true}
	var text []byte
	for i := 0; i < len(sql); {
		c, rest := sql[i], sql[i+1:]
		skip, code := 0, true
		switch {
		case c == '\'' || c == '"' || c == '`':
			skip = lengthThrough(rest, sql[i:i+1])
		case c == '[':
			skip = lengthThrough(rest, "]")
		case c == '-' && strings.HasPrefix(rest, "-"):
			skip, code = lengthThrough(rest, "\n"), false
		case c == '/' && strings.HasPrefix(rest, "*"):
			skip, code = 1+lengthThrough(rest[1:], "*/"), false
		case c <= ' ' || c == ';':
			code = false
		case c == '$' && rest != "" && isDigit(rest[0]):
			if text == nil {
				text = []byte(sql)
			}
			text[i], s.placeholders = '?', true
		case c == '?' || c == ':' || c == '@' || c == '$':
			s.placeholders = true
		case inName(c):
			for skip < len(rest) && inName(rest[skip]) {
				skip++
			}
		}
		s.blank = s.blank && !code
		i += 1 + skip
	}
	if text != nil {
		s.text = string(text)
	}
	return s
}

// lengthThrough returns the length of s up to and including end, or all of it.
func lengthThrough(s, end string) int {
	if i := strings.Index(s, end); i >= 0 {
		return i + len(end)
	}
	return len(s)
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func inName(c byte) bool {
	return isDigit(c) || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || c == '_' || c == '$' || c >= 0x80
}
