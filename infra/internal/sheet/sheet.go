// Package sheet reads a table as people save it, a row at a time, and writes it
// back with more columns. It knows CSV, TSV, xlsx and JSON Lines.
package sheet

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

type format int

const (
	separated format = iota + 1
	workbook
	jsonLines
)

func formatOf(path string) (format, error) {
	switch extensionOf(path) {
	case ".csv", ".tsv", ".txt":
		return separated, nil
	case ".xlsx":
		return workbook, nil
	case ".jsonl", ".ndjson":
		return jsonLines, nil
	}
	return 0, fmt.Errorf("%s: the name must end in .csv, .tsv, .xlsx or .jsonl, which says its format", path)
}

func extensionOf(path string) string { return strings.ToLower(filepath.Ext(path)) }

// Cell is one value.
type Cell struct {
	Text string
	// JSON says that Text is a JSON value other than a string, such as a number.
	JSON bool
	// written is what a file had, where that is not Text.
	written string
}

// Row is one row of a table.
type Row struct {
	// Number is as a spreadsheet shows it: empty rows count, and line breaks within a cell do not.
	Number int
	// Cells may be fewer than the columns.
	Cells  []Cell
	hidden bool
	// object is a JSON line as it stands.
	object []byte
}

// Text gives the text in a column, from 0.
func (r Row) Text(column int) string {
	if column < 0 || column >= len(r.Cells) {
		return ""
	}
	return r.Cells[column].Text
}

// width leaves out the empty cells at its end.
func (r Row) width() int {
	width := len(r.Cells)
	for width > 0 && IsBlank(r.Cells[width-1].Text) {
		width--
	}
	return width
}

// IsBlank reports whether a cell looks empty.
func IsBlank(text string) bool { return strings.TrimSpace(text) == "" }

func rowOf(number int, texts []string) Row {
	row := Row{Number: number, Cells: make([]Cell, len(texts))}
	for i, text := range texts {
		row.Cells[i].Text = text
	}
	return row
}

// Options say how to read a file.
type Options struct {
	// Needs are the columns that it must have. They tell the header from a title.
	Needs []string
	// Encoding is a text file's, if that is not UTF-8.
	Encoding string
	// Sheet is a workbook's. By default it is the first visible one that has the columns.
	Sheet string
	// HeaderRow is the header's number, or 0 to look for it.
	HeaderRow int
	// MaxRows is the most rows that it may have, or 0 for any number.
	MaxRows int
}

// Table is a file as it was when it was opened.
type Table struct {
	// Columns are the header's cells. One that has data but no name is "".
	Columns []string
	// Needed gives the place of each column in Options.Needs.
	Needed []int
	// HeaderRow is the header's number, and 0 in JSON Lines. Count is how many rows below it are not empty.
	HeaderRow, Count int
	// Hidden is how many of those a workbook hides, as a filter does.
	Hidden int
	// Sheet is the one that is read, in a workbook that has several.
	Sheet string

	path   string
	format format
	opened os.FileInfo
	copy   *Scratch
	// all yields every row, the title and the header among them. It may leave out empty ones.
	all iter.Seq2[Row, error]
	// separator is a CSV's or TSV's, and book a workbook.
	separator rune
	book      *book
	// answers are the columns that an earlier run has written.
	answers []int
	// overlong is the first row with a cell that no workbook can hold.
	overlong int
}

// Open reads the whole file once, so that no fault in it comes late.
func Open(path string, options Options) (_ *Table, err error) {
	t := &Table{path: path}
	if t.format, err = formatOf(path); err != nil {
		return nil, err
	}
	if err = t.takeCopy(); err != nil {
		t.Close()
		return nil, err
	}
	if err = t.read(options); err != nil {
		t.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

// takeCopy lets people edit the file while its batch runs.
func (t *Table) takeCopy() error {
	file, err := os.Open(t.path)
	if err != nil {
		return err
	}
	defer file.Close()
	if t.opened, err = file.Stat(); err != nil {
		return err
	}
	if t.copy, err = NewScratch(); err == nil {
		_, err = io.Copy(t.copy, file)
	}
	return err
}

func (t *Table) read(options Options) (err error) {
	switch {
	case options.Sheet != "" && t.format != workbook:
		return errors.New("has no sheets: --sheet is for .xlsx")
	case options.HeaderRow != 0 && t.format == jsonLines:
		return errors.New("has no header: --header-row is not for JSON Lines")
	case t.format == workbook:
		err = t.openWorkbook(options)
	case t.format == jsonLines:
		err = t.openJSONLines(options)
	default:
		err = t.openSeparated(options)
	}
	if err == nil {
		err = t.measure(options.MaxRows)
	}
	if err == nil {
		t.Needed, err = findAll(t.Columns, options.Needs)
	}
	t.answers = answerColumns(t.Columns)
	return err
}

// measure counts the rows, and drops the columns at the end that have neither a name nor data.
func (t *Table) measure(maxRows int) error {
	width := 0
	for row, err := range t.Rows() {
		if err != nil {
			return err
		}
		if t.Count++; t.Count > maxRows && maxRows > 0 {
			return fmt.Errorf("has more than %d rows, which is the most for one batch: split it", maxRows)
		}
		if t.format == separated && row.width() > len(t.Columns) {
			return fmt.Errorf("row %d has %d cells, and the header %d: put quotes around a cell that holds %q, or name the column",
				row.Number, row.width(), len(t.Columns), t.separator)
		}
		if t.overlong == 0 && slices.ContainsFunc(row.Cells, func(c Cell) bool { return clip(c.Text) != c.Text }) {
			t.overlong = row.Number
		}
		if row.hidden {
			t.Hidden++
		}
		// A workbook's row ends in an empty cell only where that has a formula.
		if width = max(width, row.width()); t.format == workbook {
			width = max(width, len(row.Cells))
		}
	}
	if t.Count == 0 {
		return errNoRows
	}
	width = max(width, rowOf(0, t.Columns).width())
	t.Columns = append(t.Columns, make([]string, width)...)[:width]
	return nil
}

// Rows yields the rows below the header that are not empty, from the first each time.
func (t *Table) Rows() iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		for row, err := range t.all {
			if err == nil && !t.isData(row) {
				continue
			}
			if !yield(t.withTrueAnswers(row), err) || err != nil {
				return
			}
		}
	}
}

func (t *Table) isData(row Row) bool { return row.Number > t.HeaderRow && row.width() > 0 }

// Close deletes what Open has stored.
func (t *Table) Close() {
	if t.book != nil {
		_ = t.book.Close()
	}
	if t.copy != nil {
		t.copy.Close()
	}
}
