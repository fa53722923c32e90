package postgres

import (
	"slices"
	"strings"
)

// endsTransaction reports whether a statement in query would commit, prepare or roll back the transaction.
// PostgreSQL has no way to forbid those, and a commit cannot be taken back, so they are found before they are sent.
func endsTransaction(query string) bool {
	inBody := false // of a function, between BEGIN ATOMIC and END
	for query != "" {
		var first [3]string
		last := !strings.Contains(query, ";")
		for n, before := 0, ""; query != ""; n++ {
			var token string
			if token, query = nextToken(query); token == ";" {
				break
			}
			switch {
			case n < len(first):
				first[n] = token
			case last:
				query = ""
			case isKeyword(before, "BEGIN") && isKeyword(token, "ATOMIC"):
				next, _ := nextToken(query)
				inBody = !isKeyword(next, "END")
			}
			before = token
		}
		switch {
		case inBody:
			inBody = !isKeyword(first[0], "END")
		case isKeyword(first[0], "COMMIT", "END", "ABORT"),
			isKeyword(first[0], "ROLLBACK") && !isKeyword(first[1], "TO") && !isKeyword(first[2], "TO"),
			isKeyword(first[0], "PREPARE") && isKeyword(first[1], "TRANSACTION"):
			return true
		}
	}
	return false
}

func isKeyword(token string, keywords ...string) bool {
	return slices.ContainsFunc(keywords, func(keyword string) bool { return strings.EqualFold(token, keyword) })
}

// nextToken splits off the first word, quoted text or other character, past any white space and comments.
func nextToken(s string) (token, rest string) {
	if s = skipSpace(s); s == "" {
		return "", ""
	}
	end := 1
	switch c := s[0]; {
	case c == '\'' || c == '"':
		end = quoteEnd(s, 0, false)
	case (c == 'E' || c == 'e') && strings.HasPrefix(s[1:], "'"):
		end = quoteEnd(s, 1, true)
	case c == '$':
		for end < len(s) && inWord(s[end]) {
			end++
		}
		if strings.HasPrefix(s[end:], "$") {
			_, rest, _ = strings.Cut(s[end+1:], s[:end+1])
			end = len(s) - len(rest)
		}
	case inWord(c):
		for end < len(s) && (inWord(s[end]) || s[end] == '$') {
			end++
		}
	}
	return s[:end], s[end:]
}

func inWord(c byte) bool {
	return c == '_' || c >= 0x80 || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

// quoteEnd returns the index past the text whose opening quote is at start.
func quoteEnd(s string, start int, escapes bool) int {
	for i := start + 1; i < len(s); i++ {
		switch {
		case escapes && s[i] == '\\', s[i] == s[start] && i+1 < len(s) && s[i+1] == s[start]:
			i++
		case s[i] == s[start]:
			return i + 1
		}
	}
	return len(s)
}

func skipSpace(s string) string {
	for depth := 0; s != ""; {
		switch {
		case strings.HasPrefix(s, "/*"):
			s, depth = s[2:], depth+1
		case depth > 0 && strings.HasPrefix(s, "*/"):
			s, depth = s[2:], depth-1
		case depth > 0 || s[0] <= ' ':
			s = s[1:]
		case strings.HasPrefix(s, "--"):
			s = strings.TrimLeftFunc(s, func(r rune) bool { return r != '\n' && r != '\r' })
		default:
			return s
		}
	}
	return ""
}
