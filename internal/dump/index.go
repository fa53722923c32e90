package dump

import (
	"context"

	"github.com/go-json-experiment/json"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/search"
)

// indexLines returns a line for the definition that each name stands for. Import derives the entries again.
func indexLines(r record.Record) (lines []line, err error) {
	set, err := index.ParseSet(r)
	if err != nil {
		return nil, err
	}
	for _, ix := range set.All {
		if set.Named(ix.Kind, ix.Name) == ix {
			l := line{Type: indexType}
			if l.Value, err = json.Marshal(ix.Definition); err != nil {
				return nil, err
			}
			lines = append(lines, l)
		}
	}
	return lines, nil
}

func definitionOf(value []byte) (*index.Index, error) {
	var d index.Definition
	if json.Unmarshal(value, &d, json.RejectUnknownMembers(true)) != nil {
		return nil, invalid(`"value" must be the definition of an index, as an export has it`)
	}
	return index.New(d)
}

// indexItem validates the line of an index. Its key only names it in messages.
func (l line) indexItem() (record.Key, []record.Part, error) {
	ix, err := definitionOf(l.Value)
	if err != nil {
		return "", nil, err
	}
	return record.NewKey(record.IndexKind, ix.Kind+"/"+ix.Name), []record.Part{{Name: record.ValuePart, Data: l.Value}}, nil
}

// declare builds the indexes that the store lacks. One that its name or the records stand against is a Difference.
func (im *importer) declare(ctx context.Context, items []item) error {
	s := search.New(im.core)
	for _, it := range items {
		ix, err := definitionOf(it.Parts[0].Data)
		if err != nil {
			return err
		}
		before, err := s.Definitions(ctx)
		if err != nil {
			return err
		}
		_, err = s.Declare(ctx, search.Declaration{Definition: ix.Definition})
		switch code := fault.CodeOf(err); {
		case code == fault.Exists || code == fault.Invalid:
			im.Different++
			im.watcher.Differs(Difference{it.place, describe(it.Key), admin.Cause(err)})
		case err != nil:
			return err
		case before.Named(ix.Kind, ix.Name) != nil:
			im.Same++
		default:
			im.Imported++
		}
		im.watcher.Done(1)
	}
	return nil
}
