package dump

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/dump/source"
)

// column is what all the cells under one name show about its type. Empty cells and NULL show nothing.
type column struct {
	notJSON, notNumber, notBoolean bool
	notTime                        bool
	numbers, structures            int64
	hasPoint                       bool // a cell such as 0.5 shows that a point starts a fraction
	firstText, rounded             example
}

type example struct {
	place source.Place
	text  string
}

func isNull(cell string) bool { return cell == "" || cell == "NULL" || cell == "null" || cell == `\N` }

func isStructure(text string) bool {
	kind := jsontext.Value(text).Kind()
	return (kind == '{' || kind == '[') && jsontext.Value(text).IsValid()
}

func isBoolean(text string) bool {
	return strings.EqualFold(text, "true") || strings.EqualFold(text, "false")
}

func (c *column) see(place source.Place, f source.Field) {
	text := strings.TrimSpace(f.Text)
	if isNull(text) {
		return
	}
	cell := f.Form == source.Cell
	isNumber, structure := cell && jsonNumber.MatchString(text), isStructure(text)
	numeric := isNumber || cell && looksNumeric(text)
	isJSON := isNumber || structure || cell && jsontext.Value(text).IsValid()
	if !isJSON && !numeric && c.firstText.text == "" {
		c.firstText = example{place, fmt.Sprintf("%.40q", text)}
	}
	if cell && c.rounded.text == "" && roundedNumber.MatchString(text) {
		c.rounded = example{place, fmt.Sprintf("%.40q", text)}
	}
	c.notTime = c.notTime || !dateAndClock.MatchString(text)
	if structure {
		c.structures++
	} else if numeric {
		c.numbers++
	}
	c.notJSON, c.notNumber, c.notBoolean = c.notJSON || !isJSON, c.notNumber || !numeric, c.notBoolean || !cell || !isBoolean(text)
	c.hasPoint = c.hasPoint || isNumber && strings.Contains(text, ".") && !thousandOrFraction.MatchString(text)
}

// isTime reports whether each cell has a date and a time of day.
func (c *column) isTime() bool { return !c.notTime && c.firstText.text != "" }

// isText reports whether the column is text where no type is declared.
func (c *column) isText() bool { return c.notJSON && c.notNumber && c.notBoolean }
