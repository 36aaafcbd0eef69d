package sheet

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/xuri/excelize/v2"
)

type member struct {
	name  string
	value jsontext.Value
}

func membersOf(line []byte) (members []member, err error) {
	object := jsontext.NewDecoder(bytes.NewBuffer(line))
	if start, err := object.ReadToken(); err != nil || start.Kind() != '{' {
		return nil, errors.New("is not a JSON object: JSON Lines has one on each line, with no array around them")
	}
	for {
		token, err := object.ReadToken()
		if err == nil && token.Kind() == '}' {
			break
		}
		var next member
		if err == nil {
			next.name = token.String()
			next.value, err = object.ReadValue()
		}
		if err != nil {
			return nil, fmt.Errorf("is not valid JSON: %w", err)
		}
		members = append(members, member{next.name, next.value.Clone()})
	}
	if _, err := object.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("goes on after its object: JSON Lines has one on each line, with no commas, and its lines end in LF or CRLF")
	}
	return members, nil
}

// CellOf gives a string's text, nothing for null, and any other value as JSON.
func CellOf(value []byte) Cell {
	switch jsontext.Value(value).Kind() {
	case 0, 'n':
		return Cell{}
	case '"':
		text, _ := jsontext.AppendUnquote(nil, value) // It mends what it complains of.
		return Cell{Text: string(text)}
	}
	return Cell{Text: string(value), JSON: true}
}

// openJSONLines makes a column of each key, as it is met.
func (t *Table) openJSONLines(options Options) error {
	text, err := decode(t.copy, options.Encoding)
	places := map[string]int{}
	t.all = func(yield func(Row, error) bool) {
		lines := bufio.NewReader(text.open())
		for number, ended := 1, false; !ended; number++ {
			line, err := lines.ReadBytes('\n')
			if ended = errors.Is(err, io.EOF); ended {
				err = nil
			}
			row := Row{Number: number, object: bytes.TrimSpace(line)}
			if err = cmp.Or(err, text.check(number, string(line))); err == nil && len(row.object) > 0 {
				err = t.readObject(&row, places)
			}
			if !yield(row, err) {
				return
			}
		}
	}
	return err
}

func (t *Table) readObject(row *Row, places map[string]int) error {
	members, err := membersOf(row.object)
	if err != nil {
		return fmt.Errorf("row %d %w", row.Number, err)
	}
	for _, m := range members {
		if _, known := places[m.name]; !known {
			places[m.name], t.Columns = len(places), append(t.Columns, m.name)
		}
	}
	if len(places) > excelize.MaxColumns {
		return fmt.Errorf("has more than %d different keys", excelize.MaxColumns)
	}
	row.Cells = make([]Cell, len(places))
	for _, m := range members {
		row.Cells[places[m.name]] = CellOf(m.value)
	}
	return nil
}

type linesWriter struct {
	*jsontext.Encoder
	keys  []string
	added [3]int
}

// newLinesWriter gives each column a key of its own.
func (o *Output) newLinesWriter(file io.Writer) (writer, error) {
	w := linesWriter{Encoder: jsontext.NewEncoder(file, jsontext.AllowInvalidUTF8(true)), added: o.added}
	for i, key := range o.columns {
		for o.table.format != jsonLines && (key == "" || slices.Contains(w.keys, key)) {
			key = fmt.Sprintf("%s_%d", cmp.Or(key, "column"), i+1)
		}
		w.keys = append(w.keys, key)
	}
	return w, nil
}

// write keeps the keys, order and values of a row that was a JSON line.
func (w linesWriter) write(row Row) error {
	var members []member
	if row.object != nil {
		members, _ = membersOf(row.object) // It has been read before.
	}
	for i, cell := range row.Cells {
		if slices.Contains(w.added[:], i) {
			members = slices.DeleteFunc(members, func(m member) bool { return m.name == w.keys[i] })
		} else if row.object != nil {
			continue
		}
		value := []byte(cell.Text)
		if !cell.JSON {
			value, _ = jsontext.AppendQuote(nil, cell.Text) // It mends what it complains of.
		}
		if cell.Text == "" && slices.Contains(w.added[:], i) {
			value = []byte("null")
		}
		members = append(members, member{w.keys[i], value})
	}
	err := w.WriteToken(jsontext.BeginObject)
	for _, m := range members {
		err = cmp.Or(err, w.WriteToken(jsontext.String(m.name)), w.WriteValue(m.value))
	}
	return cmp.Or(err, w.WriteToken(jsontext.EndObject))
}

func (linesWriter) finish() error { return nil }
