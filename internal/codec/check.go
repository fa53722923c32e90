package codec

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// CheckPart checks a part that comes as raw bytes. The name must be 1 to
// [MaxPartName] bytes of UTF-8 without NUL. The data must be one JSON value in
// UTF-8, without duplicate names, within [MaxDepth] and [MaxSize].
func CheckPart(name string, data []byte) error {
	err := checkName(name)
	if err == nil {
		err = checkJSON(data)
	}
	if err != nil {
		return err.inField(nameStep(name))
	}
	return nil
}

func checkName(name string) *Error {
	if name == "" || len(name) > MaxPartName || !utf8.ValidString(name) || strings.Contains(name, "\x00") {
		return errorf("a part's name must be 1 to %d bytes of UTF-8 without NUL; rename it", MaxPartName)
	}
	return nil
}

func checkJSON(data []byte) *Error {
	if len(data) <= MaxSize && !nestsDeeper(data, MaxDepth) && jsontext.Value(data).IsValid() {
		return nil
	}
	// IsValid is the quicker, but does not say what is wrong.
	_, err := compact(nil, data)
	return err
}

// nestsDeeper reports whether the JSON in data nests more than limit levels.
func nestsDeeper(data []byte, limit int) bool {
	if bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) <= limit {
		return false
	}
	depth := 0
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '{', '[':
			if depth++; depth > limit {
				return true
			}
		case '}', ']':
			depth--
		case '"':
			i = closingQuote(data, i)
		}
	}
	return false
}

// closingQuote returns the index of the quote that ends the string opened at
// data[i], or an index past the end of data.
func closingQuote(data []byte, i int) int {
	for i++; i < len(data) && data[i] != '"'; i++ {
		if data[i] == '\\' {
			i++
		}
	}
	return i
}
