package sheet

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

type writer interface {
	write(Row) error
	finish() error
}

// Output is a file to be: a table's rows with an answer, an error and a cost.
type Output struct {
	table  *Table
	path   string
	format format
	// target is where path leads, and replaced what is there now, or nil.
	target   string
	replaced os.FileInfo
	columns  []string
	// added are the places of the three columns. Those that the table has already are used again.
	added [3]int
	book  io.Closer
}

// Output checks that path can be written, and leaves it as it is.
func (t *Table) Output(path, answer string) (_ *Output, err error) {
	o := &Output{table: t, path: path, target: path, columns: slices.Clone(t.Columns)}
	if o.format, err = formatOf(path); err != nil {
		return nil, err
	}
	if o.format == workbook && t.overlong != 0 {
		return nil, fmt.Errorf("row %d has a cell that is too long for .xlsx: write .csv or .jsonl", t.overlong)
	}
	for i, name := range AddedColumns(answer) {
		if o.added[i] = t.Find(name); o.added[i] < 0 {
			o.added[i], o.columns = len(o.columns), append(o.columns, name)
		}
	}
	if err := o.probe(); err != nil {
		return nil, o.cannotWrite(err)
	}
	return o, nil
}

func (o *Output) probe() error {
	existing, err := os.OpenFile(o.path, os.O_RDWR, 0)
	if err == nil {
		o.replaced, err = existing.Stat()
		if existing.Close(); err == nil {
			o.target, err = filepath.EvalSymlinks(o.path)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	draft, err := o.newDraft()
	if err != nil {
		return err
	}
	return cmp.Or(draft.Close(), os.Remove(draft.Name()))
}

// cannotWrite keeps the draft's name out of the message.
func (o *Output) cannotWrite(err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return fmt.Errorf("%s cannot be written: %w", o.path, err)
}

// newDraft makes a file beside the target that nobody may read who may not read that.
func (o *Output) newDraft() (*os.File, error) {
	mode := fs.FileMode(0o666)
	if o.replaced != nil {
		mode = o.replaced.Mode().Perm()
	}
	return os.OpenFile(filepath.Join(filepath.Dir(o.target), ".sluice-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
}

// Fit gives as much of a text as one cell of the file holds.
func (o *Output) Fit(text string) string {
	if o.format == workbook {
		return clip(text)
	}
	return text
}

func (o *Output) inPlace() bool { return o.replaced != nil && os.SameFile(o.replaced, o.table.opened) }

// Write asks fill for each of the table's rows in turn. The file appears whole, or not at all.
func (o *Output) Write(fill func(Row) ([3]Cell, error)) error {
	draft, err := o.newDraft()
	if err != nil {
		return o.cannotWrite(err)
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	buffered := bufio.NewWriter(draft)
	if err := o.writeRows(buffered, fill); err != nil {
		return err
	}
	if err := cmp.Or(buffered.Flush(), draft.Sync(), draft.Close()); err != nil {
		return o.cannotWrite(err)
	}
	if o.replaced != nil {
		_ = os.Chmod(draft.Name(), o.replaced.Mode().Perm()) // The umask has narrowed it, and not every disk has modes.
	}
	if now, err := os.Stat(o.target); err == nil && o.inPlace() && (!now.ModTime().Equal(o.replaced.ModTime()) || now.Size() != o.replaced.Size()) {
		return o.keepBeside(draft.Name())
	}
	return os.Rename(draft.Name(), o.target)
}

// keepBeside loses neither a person's edits nor the answers, which the edited rows may no longer lead to.
func (o *Output) keepBeside(draft string) error {
	beside := o.target + ".answers-" + rand.Text()[:6] + filepath.Ext(o.path)
	return cmp.Or(os.Rename(draft, beside), fmt.Errorf("%s has changed since it was read, and is left as it is. The rows as they were, with their answers, are in %s", o.path, beside))
}

func (o *Output) writeRows(file io.Writer, fill func(Row) ([3]Cell, error)) error {
	open := map[format]func(io.Writer) (writer, error){separated: o.newSeparatedWriter, jsonLines: o.newLinesWriter, workbook: o.newBookWriter}[o.format]
	if o.format == workbook && o.table.format == workbook {
		open = o.newBookEditor
	}
	w, err := open(file)
	if o.book != nil {
		defer o.book.Close()
	}
	if err == nil && o.inPlace() && o.format == separated {
		err = o.keepTitle(w)
	}
	if err == nil && o.format != jsonLines {
		err = w.write(rowOf(o.table.HeaderRow, o.columns))
	}
	if err != nil {
		return o.cannotWrite(err)
	}
	for row, err := range o.table.Rows() {
		var cells [3]Cell
		if err == nil {
			cells, err = fill(row)
		}
		if err != nil {
			return err
		}
		own := row.Cells[:min(len(row.Cells), len(o.table.Columns))]
		row.Cells = append(own, make([]Cell, len(o.columns)-len(own))...)
		for i, place := range o.added {
			row.Cells[place] = cells[i]
		}
		if err := w.write(row); err != nil {
			return o.cannotWrite(err)
		}
	}
	if err := w.finish(); err != nil {
		return o.cannotWrite(err)
	}
	return nil
}

// keepTitle is for a file that replaces its input, whose title would be lost.
func (o *Output) keepTitle(w writer) error {
	written := 0
	for row, err := range o.table.all {
		for ; err == nil && written < row.Number-1; written++ {
			err = w.write(Row{})
		}
		if err != nil || row.Number == o.table.HeaderRow {
			return err
		}
		if err := w.write(row); err != nil {
			return err
		}
		written++
	}
	return nil
}
