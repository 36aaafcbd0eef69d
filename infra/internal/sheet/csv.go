package sheet

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"
)

// noSeparator reads each line as one cell. A table of one column does not show what would part two.
const noSeparator = '\x1f'

var (
	// separatorLine is for Excel, which does not show it as a row.
	separatorLine = regexp.MustCompile(`^sep=.\r?\n`)
	// bareCR matches a text whose first line ends as on an old Mac.
	bareCR = regexp.MustCompile(`^[^\r\n]*\r+[^\r\n]`)
)

// dialect is one way to read a text as rows.
type dialect struct {
	decoded
	separator rune
	// padded says that a space follows each separator.
	padded bool
}

func usualSeparator(path string) rune {
	if extensionOf(path) == ".csv" {
		return ','
	}
	return '\t'
}

// openSeparated takes the separator that gives the best header.
func (t *Table) openSeparated(options Options) error {
	text, err := decode(t.copy, options.Encoding)
	if err != nil {
		return err
	}
	var best header
	d := dialect{decoded: text, separator: usualSeparator(t.path)}
	for _, separator := range []rune{d.separator, ',', ';', '\t'} {
		for _, padded := range slices.Compact([]bool{false, separator != '\t'}) {
			tried := dialect{text, separator, padded}
			found, err := findHeader(tried.rows(true), options)
			if err != nil {
				return err
			}
			if found.beats(best) || padded && separator == d.separator && isPadded(best.texts()) {
				best, d = found, tried
			}
		}
	}
	if t.separator = d.separator; len(best.Cells) == 1 {
		d.separator = noSeparator
	}
	t.all = d.rows(true)
	// The lenient reader would take a quote that is never closed to hold the rest of the file.
	for _, err := range d.rows(false) {
		if err != nil {
			return err
		}
	}
	return t.useHeader(best, options)
}

func isPadded(names []string) bool {
	return len(names) > 1 && !slices.ContainsFunc(names[1:], func(name string) bool { return name != "" && name[0] != ' ' })
}

func (d dialect) reader() *csv.Reader {
	text := bufio.NewReaderSize(d.open(), 64<<10)
	start, _ := text.Peek(text.Size()) // A read gives its error again.
	var lines io.Reader = text
	if bareCR.Match(start) {
		lines = crAsLF{text}
	}
	_, _ = text.Discard(len(separatorLine.Find(start)))
	reader := csv.NewReader(lines)
	reader.Comma, reader.TrimLeadingSpace, reader.FieldsPerRecord = d.separator, d.padded, -1
	return reader
}

type crAsLF struct{ io.Reader }

func (r crAsLF) Read(into []byte) (int, error) {
	n, err := r.Reader.Read(into)
	for i, b := range into[:n] {
		if b == '\r' {
			into[i] = '\n'
		}
	}
	return n, err
}

// rows lets a cell that does not begin with a quote hold one, as in 5" nail. Only a lenient reader gives such a row whole.
func (d dialect) rows(lenient bool) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		reader := d.reader()
		reader.LazyQuotes = lenient
		// The reader counts lines, which are more than the rows by the breaks within cells.
		for breaks := 0; ; {
			cells, err := reader.Read()
			if errors.Is(err, io.EOF) {
				return
			}
			if errors.Is(err, csv.ErrBareQuote) {
				continue
			}
			if fault, ok := errors.AsType[*csv.ParseError](err); ok {
				err = fmt.Errorf(`row %d has a cell that begins with a quote and does not end with one: put quotes around it, and write those within it as ""`, fault.StartLine-breaks)
			}
			if err != nil {
				yield(Row{}, err)
				return
			}
			line, _ := reader.FieldPos(0)
			whole := strings.Join(cells, ",")
			if !yield(rowOf(line-breaks, cells), d.check(line-breaks, whole)) {
				return
			}
			breaks += strings.Count(whole, "\n")
		}
	}
}

// separatedWriter writes UTF-8 with the byte order mark that Excel needs to know it.
type separatedWriter struct {
	*csv.Writer
	answers []int
	// foreign says that the table's own cells come from a format in which no text is a formula.
	foreign bool
}

func (o *Output) newSeparatedWriter(file io.Writer) (writer, error) {
	w := separatedWriter{csv.NewWriter(file), answerColumns(o.columns), o.table.format != separated}
	if w.Comma = usualSeparator(o.path); extensionOf(o.path) == extensionOf(o.table.path) {
		w.Comma = o.table.separator
	}
	_, err := io.WriteString(file, "\ufeff")
	return w, err
}

func (w separatedWriter) write(row Row) error {
	texts := make([]string, len(row.Cells))
	for i, cell := range row.Cells {
		texts[i] = cmp.Or(cell.written, cell.Text)
		if cell.written == "" && (slices.Contains(w.answers, i) || w.foreign && acts.MatchString(cell.Text)) {
			texts[i] = guard(cell.Text)
		}
	}
	return w.Write(texts)
}

func (w separatedWriter) finish() error {
	w.Flush()
	return w.Error()
}
