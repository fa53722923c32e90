package dump

import (
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"

	"github.com/custody/custody/internal/dump/source"
)

// unwrap returns the plain JSON for an object that is a wrapper of MongoDB's Extended JSON, relaxed or canonical.
func unwrap(fields []source.Field) (value string, ok bool, err error) {
	if len(fields) != 1 {
		return "", false, nil
	}
	switch f := fields[0]; f.Name {
	case "$oid", "$uuid":
		_, isString := unquote(f.Text)
		return f.Text, isString, nil
	case "$numberInt", "$numberLong", "$numberDouble", "$numberDecimal":
		number, _ := unquote(f.Text)
		if !jsonNumber.MatchString(number) {
			return "", false, invalid("%.40s is no number that JSON has; correct it, or leave the field out with --omit", f.Text)
		}
		return number, true, nil
	case "$date":
		if text, isString := unquote(f.Text); isString {
			if _, err := time.Parse(time.RFC3339, text); err != nil { // older releases write an offset as +0100
				value, err := Notation{}.timeJSON(text)
				return value, err == nil, nil
			}
			return f.Text, true, nil
		}
		milliseconds, err := strconv.ParseInt(textOf(f), 10, 64)
		return quote(time.UnixMilli(milliseconds).UTC().Format(time.RFC3339Nano)), err == nil, nil
	case "$binary":
		var binary struct {
			Data    []byte `json:"base64"`
			Subtype string `json:"subType"`
		}
		if json.Unmarshal([]byte(f.Text), &binary, json.RejectUnknownMembers(true)) != nil {
			return "", false, nil
		}
		if id, err := uuid.FromBytes(binary.Data); err == nil && binary.Subtype == "04" {
			return quote(id.String()), true, nil
		}
		text, err := json.Marshal(binary.Data)
		return string(text), true, err
	}
	return "", false, nil
}
