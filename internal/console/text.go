package console

import (
	"fmt"
	"html"
	"html/template"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/custody/custody/internal/admin"
)

// unseen reports whether a browser would hide r, obey it, or pass it off as a space.
func unseen(r rune) bool {
	const brailleBlank, emojiStyle = '\u2800', '\ufe0f'
	if r < utf8.RuneSelf {
		return !unicode.IsPrint(r)
	}
	return !unicode.IsPrint(r) || r == brailleBlank ||
		r != emojiStyle && unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// escape spells r as JSON would.
func escape(r rune) (s string) {
	for _, unit := range utf16.AppendRune(nil, r) {
		s += fmt.Sprintf(`\u%04x`, unit)
	}
	return s
}

func escapeWhere(s string, hidden func(rune) bool) string {
	var b strings.Builder
	for _, r := range s {
		if hidden(r) {
			b.WriteString(escape(r))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// plain is text for a place that takes no markup.
func plain(s string) string { return escapeWhere(s, unseen) }

// text shows stored text so that all of it can be seen, spaces at its ends too, and none of it reorders its neighbours.
func text(s string) template.HTML {
	var b strings.Builder
	for i, r := range s {
		if unseen(r) || r == ' ' && (i == 0 || i == len(s)-1) {
			b.WriteString(`<span class="escape">` + escape(r) + `</span>`)
		} else {
			b.WriteString(html.EscapeString(string(r)))
		}
	}
	return template.HTML("<bdi>" + b.String() + "</bdi>")
}

// source lays JSON out with its unseen characters escaped, which leaves its value as it is.
func source(data []byte) string { return escapeWhere(admin.Indent(data), unseenInJSON) }

func unseenInJSON(r rune) bool { return r != '\n' && unseen(r) }

// jsonToken matches a string (perhaps cut short) with the colon that makes it a name, a number, or a word.
var jsonToken = regexp.MustCompile(`"(?:[^"\\]|\\.)*"?:?|-?\d[\d.eE+-]*|true|false|null`)

// highlight colours any stretch of source that starts outside a string.
func highlight(src string) template.HTML {
	var b strings.Builder
	done := 0
	for _, at := range jsonToken.FindAllStringIndex(src, -1) {
		token, class := src[at[0]:at[1]], "number"
		if name, ok := strings.CutSuffix(token, `":`); ok {
			token, class = name+`"`, "name"
		} else if token[0] == '"' {
			class = "string"
		}
		b.WriteString(html.EscapeString(src[done:at[0]]) + `<span class="` + class + `">` + html.EscapeString(token) + `</span>`)
		done = at[0] + len(token)
	}
	return template.HTML(b.String() + html.EscapeString(src[done:]))
}

// cut returns at most n bytes of s, in whole characters.
func cut(s string, n int) (head string, wasCut bool) {
	if len(s) <= n {
		return s, false
	}
	return strings.ToValidUTF8(s[:n], ""), true
}

// preview is the start of a JSON value.
type preview struct {
	HTML        template.HTML
	Size        int
	Folded, Cut bool
}

func newPreview(data []byte) preview {
	const previewBytes, openLines, openBytes = 8 << 10, 40, 2 << 10
	src, wasCut := cut(admin.Indent(data), previewBytes)
	src = escapeWhere(src, unseenInJSON)
	return preview{highlight(src), len(data), len(src) > openBytes || strings.Count(src, "\n") > openLines, wasCut}
}

// sentence makes a sentence of an error's words.
func sentence(s string) string {
	if s == "" {
		return ""
	}
	first, n := utf8.DecodeRuneInString(s)
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(s[n:], ".") + "."
}

func count(n int64) string { return message.NewPrinter(language.English).Sprintf("%d", n) }

func size(bytes int) string {
	switch {
	case bytes < 1<<10:
		return fmt.Sprintf("%d B", bytes)
	case bytes < 1<<20:
		return fmt.Sprintf("%.1f KiB", float64(bytes)/(1<<10))
	}
	return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
}

func ago(t time.Time) string { return elapsed(max(time.Since(t), 0)) + " ago" }

func millis(ms int64) string { return elapsed(time.Duration(ms) * time.Millisecond) }

func elapsed(d time.Duration) string {
	switch {
	case d < 10*time.Second:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < 2*time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h", d/time.Hour)
	}
	return fmt.Sprintf("%d days", d/(24*time.Hour))
}
