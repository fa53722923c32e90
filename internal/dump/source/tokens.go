package source

import (
	"errors"
	"io"
	"strings"
)

// token is a word, a number, a sign, or what stood in quotes.
type token struct {
	text  string
	quote byte // 0 if there was none
}

// tokens splits MySQL's SQL, and drops its comments. After err is set, the token is empty.
type tokens struct {
	in    *lines
	token token
	err   error
}

func (t *tokens) is(word string) bool {
	return t.token.quote == 0 && strings.EqualFold(t.token.text, word)
}

// take passes the token if it is this word.
func (t *tokens) take(word string) bool {
	found := t.is(word)
	if found {
		t.next()
	}
	return found
}

// skip passes a token that belongs to no row.
func (t *tokens) skip() {
	t.in.size = 0
	t.next()
}

func (t *tokens) read() (b byte) {
	if t.err == nil {
		b, t.err = t.in.ReadByte()
	}
	return b
}

func (t *tokens) peek() byte {
	if next, _ := t.in.in.Peek(1); len(next) == 1 {
		return next[0]
	}
	return 0
}

func inWord(b byte) bool {
	return b >= 0x80 || b >= '0' && b <= '9' || b|0x20 >= 'a' && b|0x20 <= 'z' || strings.IndexByte("_$.+-", b) >= 0
}

func (t *tokens) next() {
	for t.token = (token{}); t.err == nil; {
		switch b := t.read(); {
		case b <= ' ':
		case b == '#', b == '-' && t.peek() == '-':
			for t.err == nil && t.read() != '\n' {
			}
		case b == '/' && t.peek() == '*':
			t.read()
			for t.err == nil && (t.read() != '*' || t.peek() != '/') {
			}
			t.read()
		case b == '\'', b == '"', b == '`':
			t.quoted(b)
			return
		default:
			word := []byte{b}
			for t.err == nil && inWord(b) && inWord(t.peek()) {
				word = append(word, t.read())
			}
			t.token.text = string(word)
			return
		}
	}
}

var escapes = map[byte]string{'0': "\x00", 'b': "\b", 'n': "\n", 'r': "\r", 't': "\t", 'Z': "\x1a", '%': `\%`, '_': `\_`}

func (t *tokens) quoted(quote byte) {
	start := t.in.at
	var text []byte
	for b := t.read(); t.err == nil; b = t.read() {
		switch {
		case b == quote && t.peek() != quote:
			t.token = token{string(text), quote}
			return
		case b == '\\' && quote != '`' && escapes[t.peek()] != "":
			text = append(text, escapes[t.read()]...)
		case b == quote, b == '\\' && quote != '`':
			text = append(text, t.read())
		default:
			text = append(text, b)
		}
	}
	if errors.Is(t.err, io.EOF) {
		t.err = start.invalid("the dump stops in the middle of a string")
	}
}
