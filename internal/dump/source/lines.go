package source

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

const byteOrderMark = "\uFEFF"

// lines gives a parser at most one line at a time, so that it knows where the parser is, and bounds the size of a row.
type lines struct {
	in     *bufio.Reader
	at     Place // of the last byte read
	ending byte  // of a line
	ended  bool  // the last byte read ended its line
	size   int   // read since the last row
	rows   int64
	last   int64 // the line of the last row
}

func (r Reader) newLines(name string, file io.Reader) *lines {
	return &lines{in: bufio.NewReaderSize(Text(file, r.Encoding), sampleSize), at: Place{File: name}, ending: '\n', ended: true}
}

// sample returns the start of the text. If its lines end with CR alone, they are read as ending with LF.
func (l *lines) sample() ([]byte, error) {
	start, err := l.in.Peek(sampleSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if bytes.ContainsRune(start, '\r') && !bytes.ContainsRune(start, '\n') {
		l.ending = '\r'
	}
	return bytes.ReplaceAll(start, []byte{l.ending}, []byte{'\n'}), nil
}

func (l *lines) Read(p []byte) (n int, err error) {
	for n < len(p) && (n == 0 || !l.ended) {
		if p[n], err = l.ReadByte(); err != nil {
			break
		}
		n++
	}
	return n, err
}

func (l *lines) ReadByte() (byte, error) {
	if l.size++; l.size > maxRow {
		return 0, l.at.invalid("an object or a row is longer than %d MiB; if it holds the list of records, name that field with --from, or pass --keyed if its names are the IDs", maxRow>>20)
	}
	if l.ended { // files that were joined have a byte order mark each
		if start, _ := l.in.Peek(len(byteOrderMark)); string(start) == byteOrderMark {
			_, _ = l.in.Discard(len(start)) // it is in the buffer
		}
	}
	b, err := l.in.ReadByte()
	if err != nil {
		return 0, err
	}
	if l.ended {
		l.at.Line++
	}
	if l.ended = b == l.ending; l.ended {
		b = '\n'
	}
	return b, nil
}

// row returns the place of a row that has been read whole, and began on a line.
func (l *lines) row(line int64) Place {
	p := Place{File: l.at.File, Line: line}
	if l.rows++; line == l.last {
		p.Item = l.rows
	}
	l.size, l.last = 0, line
	return p
}
