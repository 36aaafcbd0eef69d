package sheet

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"unicode/utf16"

	"github.com/xuri/excelize/v2"
)

const maxUnzippedBytes = 1 << 30

// book is a workbook, and the sheet in it that is read or written.
type book struct {
	*excelize.File
	sheet string
}

func openBook(file *Scratch, sheet string) (*book, error) {
	// The short date has no format of its own in the file, and the library's default is 01-02-24.
	opened, err := excelize.OpenReader(file.FromStart(), excelize.Options{UnzipSizeLimit: maxUnzippedBytes, ShortDatePattern: "yyyy-mm-dd"})
	if err != nil {
		return nil, fmt.Errorf("is not an .xlsx workbook without a password, of up to 1 GiB unzipped: %w", err)
	}
	return &book{opened, sheet}, nil
}

func (t *Table) openWorkbook(options Options) (err error) {
	if t.book, err = openBook(t.copy, ""); err != nil {
		return err
	}
	all := t.book.GetSheetList()
	sheets := slices.DeleteFunc(slices.Clone(all), func(name string) bool {
		if options.Sheet != "" {
			return fold(name) != fold(options.Sheet)
		}
		visible, _ := t.book.GetSheetVisible(name)
		return !visible
	})
	if len(sheets) == 0 {
		return fmt.Errorf("has no sheet %q. Its sheets are %s", options.Sheet, quoted(all))
	}
	var best header
	for _, name := range sheets {
		found, err := findHeader(t.book.rows(name), options)
		if err != nil {
			return err
		}
		if found.matches > best.matches || best.Number == 0 {
			best, t.book.sheet = found, name
		}
	}
	t.all = t.book.rows(t.book.sheet)
	if err = t.useHeader(best, options); len(all) == 1 {
		return err
	}
	if t.Sheet = t.book.sheet; err != nil {
		return fmt.Errorf("sheet %q %w. --sheet takes one of %s", t.Sheet, err, quoted(all))
	}
	return nil
}

// rows gives each cell as the sheet shows it.
func (b *book) rows(sheet string) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		rows, err := b.Rows(sheet)
		if err != nil {
			yield(Row{}, err)
			return
		}
		defer rows.Close()
		for number := 1; rows.Next(); number++ {
			hidden := rows.GetRowOpts().Hidden
			texts, err := rows.Columns()
			row := rowOf(number, texts)
			if row.hidden = hidden; !yield(row, err) {
				return
			}
		}
		if err := rows.Error(); err != nil {
			yield(Row{}, err)
		}
	}
}

// clip gives as much of a text as a workbook's cell holds.
func clip(text string) string {
	if len(text) <= excelize.TotalCellChars {
		return text
	}
	units := 0
	for i, r := range text {
		if units += utf16.RuneLen(r); units > excelize.TotalCellChars {
			return text[:i]
		}
	}
	return text
}

// plainNumber matches a number that a workbook shows as it is written: not 007, 1.50 or a card's 16 digits.
var plainNumber = regexp.MustCompile(`^(0|-?[1-9]\d{0,10}|-?(0|[1-9]\d{0,5})\.\d{0,8}[1-9])$`)

// valueOf gives a string, which no workbook takes for a formula, unless the cell may be and is a plain number.
func valueOf(cell Cell, mayBeNumber bool) any {
	if cell.Text == "" {
		return nil
	}
	if (mayBeNumber || cell.JSON) && plainNumber.MatchString(cell.Text) {
		value, _ := strconv.ParseFloat(cell.Text, 64)
		return value
	}
	return cell.Text
}

// bookWriter streams rows into a new workbook.
type bookWriter struct {
	*excelize.StreamWriter
	book  *excelize.File
	file  io.Writer
	added [3]int
	rows  int
}

func (o *Output) newBookWriter(file io.Writer) (writer, error) {
	made := excelize.NewFile()
	o.book = made
	stream, err := made.NewStreamWriter(made.GetSheetName(0))
	return &bookWriter{StreamWriter: stream, book: made, file: file, added: o.added}, err
}

func (w *bookWriter) write(row Row) error {
	values := make([]any, len(row.Cells))
	for i, cell := range row.Cells {
		values[i] = valueOf(cell, slices.Contains(w.added[:], i))
	}
	w.rows++
	return w.SetRow("A"+strconv.Itoa(w.rows), values)
}

func (w *bookWriter) finish() error {
	if err := w.Flush(); err != nil {
		return err
	}
	return w.book.Write(w.file)
}

// bookEditor adds cells to the workbook that was read. That keeps its other sheets, formats and
// formulas, at the price of holding the one sheet in memory.
type bookEditor struct {
	*book
	file  io.Writer
	added [3]int
}

func (o *Output) newBookEditor(file io.Writer) (writer, error) {
	edited, err := openBook(o.table.copy, o.table.book.sheet)
	if err != nil {
		return nil, err
	}
	o.book = edited.File
	return bookEditor{edited, file, o.added}, nil
}

func (e bookEditor) write(row Row) (err error) {
	for _, column := range e.added {
		place, badPlace := excelize.CoordinatesToCellName(column+1, row.Number)
		err = cmp.Or(err, badPlace, e.SetCellValue(e.sheet, place, valueOf(row.Cells[column], true)))
	}
	return err
}

func (e bookEditor) finish() error { return e.Write(e.file) }
