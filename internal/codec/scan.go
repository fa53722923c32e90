package codec

import "github.com/go-json-experiment/json/jsontext"

// A scanner steps through JSON that has no white space between its tokens.
type scanner struct {
	data []byte
	pos  int
}

// peek returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	if s.pos < len(s.data) {
		return s.data[s.pos]
	}
	return 0
}

// take consumes c if it comes next.
func (s *scanner) take(c byte) bool {
	if s.pos < len(s.data) && s.data[s.pos] == c {
		s.pos++
		return true
	}
	return false
}

func (s *scanner) takeText(text string) bool {
	if rest := s.data[s.pos:]; len(rest) >= len(text) && string(rest[:len(text)]) == text {
		s.pos += len(text)
		return true
	}
	return false
}

// digits consumes a run of digits and returns it.
func (s *scanner) digits() []byte {
	rest, count := s.data[s.pos:], 0
	for count < len(rest) && rest[count]-'0' <= 9 {
		count++
	}
	s.pos += count
	return rest[:count]
}

// ascii consumes a string of verbatim bytes and returns them, or consumes nothing.
func (s *scanner) ascii() ([]byte, bool) {
	rest := s.data[s.pos:]
	if len(rest) == 0 || rest[0] != '"' {
		return nil, false
	}
	end := 1
	for end < len(rest) && verbatim[rest[end]] {
		end++
	}
	if end == len(rest) || rest[end] != '"' {
		return nil, false
	}
	s.pos += end + 1
	return rest[1:end], true
}

// raw consumes what should be one value or name, without checking it.
func (s *scanner) raw() []byte {
	rest := s.data[s.pos:]
	end, depth := 0, 0
scan:
	for ; end < len(rest); end++ {
		switch c := rest[end]; {
		case c == '"':
			end = closingQuote(rest, end)
		case c == '{' || c == '[':
			depth++
		case depth == 0 && (c == ',' || c == ':' || c == '}' || c == ']'):
			break scan
		case c == '}' || c == ']':
			depth--
		}
	}
	end = min(end, len(rest))
	s.pos += end
	return rest[:end:end]
}

// text consumes a string and returns its content, which may be part of the data.
func (s *scanner) text() ([]byte, bool) {
	if text, ok := s.ascii(); ok {
		return text, true
	}
	text, err := jsontext.AppendUnquote(nil, s.raw())
	return text, err == nil
}

// compact checks that data is one JSON value within the limits, and returns it without white space.
// The path of an error starts at n, which may be nil.
func compact(n *node, data []byte) ([]byte, *Error) {
	switch {
	case len(data) > MaxSize:
		return nil, errTooLarge()
	case nestsDeeper(data, MaxDepth):
		return nil, errTooDeep()
	}
	data, err := jsontext.AppendFormat(nil, data, jsontext.PreserveRawStrings(true))
	if err != nil {
		return nil, explain(n, err)
	}
	return data, nil
}
