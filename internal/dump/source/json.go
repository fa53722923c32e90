package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/fault"
)

// readJSON reads objects, or lists of them, one after another however they are spaced.
func (r Reader) readJSON(in *lines) error {
	d := jsontext.NewDecoder(in)
	for {
		var err error
		if r.From != "" {
			err = r.readMember(in, d)
		} else {
			err = r.readList(in, d)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return explainJSON(in, d, err)
		}
	}
}

// readList reads one object, or one list of them.
func (r Reader) readList(in *lines, d *jsontext.Decoder) error {
	if r.Keyed {
		return r.readKeyed(in, d)
	} else if d.PeekKind() != '[' {
		return r.readObject(in, d, "")
	}
	_, err := d.ReadToken()
	for err == nil && d.PeekKind() != ']' {
		err = r.readObject(in, d, "")
	}
	if err == nil {
		_, err = d.ReadToken()
	}
	return err
}

// readKeyed reads the objects that one object has as its members.
func (r Reader) readKeyed(in *lines, d *jsontext.Decoder) error {
	token, err := d.ReadToken()
	if err == nil && token.Kind() != '{' {
		return in.at.invalid("--keyed is for an object whose names are the IDs, and this is no object")
	}
	for err == nil {
		if token, err = d.ReadToken(); err != nil || token.Kind() == '}' {
			break
		}
		err = r.readObject(in, d, token.String())
	}
	return err
}

// readMember reads the list that one object has under r.From.
func (r Reader) readMember(in *lines, d *jsontext.Decoder) error {
	token, err := d.ReadToken()
	if err != nil {
		return err
	}
	start, found := in.at, false
	for isObject := token.Kind() == '{'; isObject; {
		switch token, err = d.ReadToken(); {
		case err != nil:
		case token.Kind() == '}':
			isObject = false
		case token.String() == r.From:
			found, err = true, r.readList(in, d)
		default:
			err = d.SkipValue()
		}
		if err != nil {
			return err
		}
	}
	if !found {
		return start.invalid("--from names the field %q, and this is no object that has it", r.From)
	}
	return nil
}

func (r Reader) readObject(in *lines, d *jsontext.Decoder, name string) error {
	value, err := d.ReadValue()
	if err != nil {
		return err
	}
	place := in.row(in.at.Line - int64(bytes.Count(value, []byte("\n"))))
	if value.Kind() != '{' {
		return place.invalid("a record must be a JSON object, not %.40s", value)
	}
	value = value.Clone()
	if err := value.Compact(); err != nil {
		return err
	}
	return r.Row(Row{place, name, Members(string(value))})
}

func explainJSON(in *lines, d *jsontext.Decoder, err error) error {
	if refusal, ok := errors.AsType[*fault.Error](err); ok {
		return refusal
	}
	e, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return err
	}
	unread := d.UnreadBuffer()
	rest, _, _ := bytes.Cut(unread[min(max(e.ByteOffset-d.InputOffset(), 0), int64(len(unread))):], []byte("\n"))
	switch first, size := utf8.DecodeRune(rest); {
	case errors.Is(e, io.ErrUnexpectedEOF):
		return in.at.invalid("the JSON stops before it is complete")
	case size == 1 && (first == utf8.RuneError || first == 0):
		return in.at.invalid(notUTF8)
	case errors.Is(e, jsontext.ErrDuplicateName):
		return in.at.invalid("the name %.64q is there twice", e.JSONPointer.LastToken())
	}
	return in.at.invalid("bad JSON at %#.24q: %v; JSON has no comments, NaN or trailing commas", rest, e.Err)
}

// ReadFolder reads the files in a folder whose names end with .json, in no particular order.
func (r Reader) ReadFolder(path string) error {
	const batch = 256
	folder, err := os.Open(path)
	if err != nil {
		return fault.Wrap(fault.Invalid, err, "")
	}
	defer folder.Close()
	skipped, example := 0, ""
	for {
		names, err := folder.Readdirnames(batch)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fault.Wrap(fault.Invalid, err, "")
		}
		for _, name := range names {
			// macOS puts a file that starts with ._ beside each one that it copies.
			if !strings.EqualFold(filepath.Ext(name), ".json") || strings.HasPrefix(name, "._") {
				skipped, example = skipped+1, name
			} else if err := r.readFile(path, name); err != nil {
				return err
			}
		}
	}
	if skipped > 0 {
		r.Note(fmt.Sprintf("Left out %d of the folder's entries, such as %q, because they are not .json files.", skipped, example))
	}
	return nil
}

func (r Reader) readFile(folder, name string) error {
	file, err := os.Open(filepath.Join(folder, name))
	if err != nil {
		return fault.Wrap(fault.Invalid, err, "")
	}
	defer file.Close()
	in := r.newLines(name, file)
	if err := r.readJSON(in); err != nil || in.rows > 0 || r.ID != "" {
		return err
	}
	return fault.New(fault.Invalid, "%s holds no object; move it out of the folder to import the rest", name)
}
