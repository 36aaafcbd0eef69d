package sheet

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// headRows is how many rows that are not empty are searched for the header.
const headRows = 30

var errNoRows = errors.New("has no rows of data")

// fold gives the same text for names that a person takes to be the same.
func fold(name string) string {
	return cases.Fold().String(norm.NFC.String(strings.Join(strings.Fields(name), " ")))
}

// placesOf gives the columns that have a name. Those that spell it alike come before any other.
func placesOf(columns []string, name string) []int {
	var exact, alike []int
	for i, column := range columns {
		if strings.TrimSpace(column) == name {
			exact = append(exact, i)
		} else if fold(column) == fold(name) {
			alike = append(alike, i)
		}
	}
	if len(exact) > 0 {
		return exact
	}
	return alike
}

// Find gives the place of a column, in any case, or -1.
func (t *Table) Find(name string) int { return append(placesOf(t.Columns, name), -1)[0] }

func findAll(columns, names []string) (places []int, err error) {
	for _, name := range names {
		switch found := placesOf(columns, name); len(found) {
		case 0:
			return nil, fmt.Errorf("has no column %q. Its columns are %s", name, quoted(columns))
		case 1:
			places = append(places, found[0])
		default:
			return nil, fmt.Errorf("has %d columns named %q: rename all but one", len(found), name)
		}
	}
	return places, nil
}

func quoted(names []string) string {
	var list []string
	for _, name := range names {
		if !IsBlank(name) {
			list = append(list, strconv.Quote(fmt.Sprintf("%.60s", strings.TrimSpace(name))))
		}
	}
	return strings.Join(list, ", ")
}

func (r Row) texts() []string {
	texts := make([]string, len(r.Cells))
	for i, cell := range r.Cells {
		texts[i] = cell.Text
	}
	return texts
}

// names counts its different texts.
func (r Row) names() int {
	return len(slices.Compact(slices.Sorted(slices.Values(slices.DeleteFunc(r.texts(), IsBlank)))))
}

// header is the row that is most like one.
type header struct {
	Row
	// matches is how many of the needed columns it names.
	matches int
	// above is the number of the last row before it that is not empty.
	above int
	// rival is a row just above that is as full, so that this one may be data.
	rival Row
}

// beats prefers the row that names more of the needed columns, and then the earlier, unless that stands alone as a title does.
func (h header) beats(other header) bool {
	switch {
	case h.matches != other.matches:
		return h.matches > other.matches
	case h.matches == 0 || h.Number == other.Number:
		return h.names() > other.names()
	case h.Number > other.Number:
		return other.names() == 1 && h.names() > 1 && h.above == other.Number
	}
	return !other.beats(h)
}

func findHeader(rows iter.Seq2[Row, error], options Options) (best header, err error) {
	var fullest Row // Of the rows since the last empty one.
	seen, previous := 0, 0
	for row, err := range rows {
		if err != nil {
			return header{}, err
		}
		if row.width() == 0 || row.Number < options.HeaderRow {
			continue
		}
		if row.Number > previous+1 {
			fullest = Row{}
		}
		next, texts := header{Row: row, above: previous}, row.texts()
		for _, name := range options.Needs {
			next.matches += min(1, len(placesOf(texts, name)))
		}
		if options.HeaderRow != 0 {
			return next, nil
		}
		if row.names() > 1 && fullest.names() >= row.names() {
			next.rival = fullest
		} else if row.names() > fullest.names() {
			fullest = row
		}
		if next.beats(best) {
			best = next
		}
		if seen, previous = seen+1, row.Number; seen == headRows {
			break
		}
	}
	return best, nil
}

func (t *Table) useHeader(h header, options Options) error {
	switch {
	case h.Number == 0:
		return errNoRows
	case options.HeaderRow != 0 && h.Number != options.HeaderRow:
		return fmt.Errorf("row %d is empty, and cannot be the header", options.HeaderRow)
	case h.rival.Number != 0:
		if _, err := findAll(h.rival.texts(), options.Needs); err != nil {
			return fmt.Errorf("%w. If the header is row %d and not row %d, give --header-row %[2]d", err, h.Number, h.rival.Number)
		}
	}
	t.HeaderRow, t.Columns = h.Number, h.texts()
	_, err := findAll(t.Columns, options.Needs)
	return err
}
