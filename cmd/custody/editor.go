package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/dump"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// maxDocument leaves a record of the greatest size room for escapes and indentation.
const maxDocument = 8 * record.MaxRecordSize

// document is the part of what "get --json" prints that an edit needs. The stamp travels with the value, so it cannot
// be forgotten.
type document struct {
	Read  admin.Stamp               `json:"read"`
	Value jsontext.Value            `json:"value"`
	Rest  map[string]jsontext.Value `json:",embed,inline"` //nolint:staticcheck // with GOEXPERIMENT=jsonv2, Go 1.26 knows only "inline"
}

// openInput opens a file that the user named. "-" is stdin.
func openInput(stdin io.Reader, path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(stdin), nil
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, fault.Wrap(fault.Invalid, err, "")
	}
	return f, nil
}

// readText reads a text file that the user named, as UTF-8.
func readText(stdin io.Reader, path string) ([]byte, error) {
	f, err := openInput(stdin, path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(dump.Text(f), maxDocument+1))
	if len(text) > maxDocument {
		return nil, fault.New(fault.Invalid, "the file is larger than %d MiB", maxDocument>>20)
	}
	return text, err
}

// readDocument makes e the edit that a file asks for.
func readDocument(stdin io.Reader, path string, e *admin.Edit) error {
	text, err := readText(stdin, path)
	if err != nil {
		return err
	}
	var doc document
	if err := json.Unmarshal(text, &doc); err != nil {
		return fault.New(fault.Invalid, "%s", admin.Explain(text, err))
	} else if doc.Read == "" || doc.Value == nil {
		return fault.New(fault.Invalid, `the file needs "read" and "value", as custody get --json prints them`)
	}
	for name := range doc.Rest {
		if !slices.Contains([]string{"kind", "id", "version", "schema", "changed", "holder", "has_mail", "claim"}, name) {
			return fault.New(fault.Invalid, `the field %.64q is unknown; a record's own fields go inside "value"`, name)
		}
	}
	e.Read, e.Whole = doc.Read, true
	e.Parts, err = admin.Split(doc.Value)
	return err
}

// editInEditor holds nothing while the operator types, and keeps the draft of an edit that fails.
func (o *operation) editInEditor(f *editFlags, e admin.Edit) error {
	editor := cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR"))
	if editor == "" && !isTerminal(os.Stdin) {
		return fault.New(fault.Invalid, "there is no terminal for an editor; use --file, or --set with --read")
	}
	r, err := o.Get(o.ctx, e.Kind, e.ID)
	if err != nil {
		return err
	}
	folder, err := os.MkdirTemp("", "custody-edit-")
	if err != nil {
		return err
	}
	draft := filepath.Join(folder, "record.json")
	text, err := json.Marshal(struct {
		Kind  string         `json:"kind"`
		ID    string         `json:"id"`
		Value jsontext.Value `json:"value"`
		Read  admin.Stamp    `json:"read"`
	}{r.Kind, r.ID, r.Value, r.Read})
	if err == nil {
		err = os.WriteFile(draft, []byte(safeLines(admin.Indent(text))+"\n"), 0o600)
	}
	if err == nil {
		err = o.editDraft(f, e, editor, draft)
	}
	// After a conflict the draft is still worth reading, though it can no longer be applied.
	if err != nil && !errors.Is(err, errDeclined) {
		return fmt.Errorf("%w\nYour edit is kept in %s, which --file takes", err, draft)
	}
	return cmp.Or(err, os.RemoveAll(folder))
}

func (o *operation) editDraft(f *editFlags, e admin.Edit, editor, draft string) error {
	for {
		if err := runEditor(editor, draft); err != nil {
			return err
		}
		var plan admin.Plan
		err := readDocument(nil, draft, &e)
		if err == nil {
			plan, err = o.review(e)
		}
		if code := fault.CodeOf(err); (code == fault.Invalid || code == fault.Schema) && !f.yes {
			_ = say(o.note, "%s", strings.TrimPrefix(err.Error(), "custody: "))
			if o.confirm("Edit again?", "") == nil {
				continue
			}
		}
		if err == nil && len(plan.Changes) > 0 && !f.yes && !f.dryRun {
			err = o.confirm("Apply this? If the player is online, the session ends; a server that does not answer loses what it had not saved.", "pass --yes")
		}
		if err != nil {
			return err
		}
		return o.apply(f, e, plan)
	}
}

// runEditor lets the shell read the editor's setting, which may have arguments, as git does.
func runEditor(editor, path string) error {
	cmd := exec.Command("sh", "-c", cmp.Or(editor, "vi")+` "$1"`, "sh", path)
	if runtime.GOOS == "windows" {
		cmd = exec.Command("powershell", "-NoProfile", "-Command", "& "+cmp.Or(editor, "notepad")+" $env:DRAFT | Out-Null")
		cmd.Env = append(os.Environ(), "DRAFT="+path)
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stderr, os.Stderr // standard output is for the result
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("the editor failed, so nothing was changed; set $EDITOR to another: %w", err)
	}
	return nil
}
