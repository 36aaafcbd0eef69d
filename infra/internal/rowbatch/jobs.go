package rowbatch

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sluiceq/sluice/infra/internal/sheet"
	"github.com/sluiceq/sluice/shared/client"
	"github.com/sluiceq/sluice/shared/job"
)

const shownFaults = 20

var errEmpty = errors.New("every cell that the job uses is empty")

// jobs are the lines of a batch, on disk. The nth job of the table has n as its custom_id.
type jobs struct {
	*sheet.Scratch
	// digest is the same for the same jobs, however their file was saved.
	digest string
	// rows has each line's row number.
	rows []int
	// empty and invalid count the rows that have no job, and faults are the first of the second.
	empty, invalid int
	faults         []string
	// gaps has, for each column that the jobs use, the rows in which a job finds it empty.
	gaps [][]int
}

// jobOf gives errEmpty, or why else the row can have no job.
func (r *running) jobOf(row sheet.Row) ([]byte, error) {
	cells := make([]string, len(r.table.Needed))
	for i, column := range r.table.Needed {
		cells[i] = row.Text(column)
	}
	if sheet.IsBlank(strings.Join(cells, "")) {
		return nil, errEmpty
	}
	line, err := r.Template.Job(cells)
	if len(line) > maxJobBytes {
		return nil, errors.New("its job is over the limit of 4 MiB")
	}
	return line, err
}

// makeJobs leaves out those that are settled, by their place from 0.
func (r *running) makeJobs(settled []bool) (_ *jobs, err error) {
	made := &jobs{gaps: make([][]int, len(r.table.Needed))}
	if made.Scratch, err = sheet.NewScratch(); err != nil {
		return nil, err
	}
	hash, count := sha256.New(), 0
	lines := bufio.NewWriter(io.MultiWriter(made, hash))
	for row, err := range r.table.Rows() {
		if err != nil {
			made.Close()
			return nil, err
		}
		switch line, err := r.jobOf(row); {
		case errors.Is(err, errEmpty):
			made.empty++
		case err != nil:
			if made.invalid++; made.invalid <= shownFaults {
				made.faults = append(made.faults, fmt.Sprintf("row %d: %v", row.Number, err))
			}
		default:
			for i, column := range r.table.Needed {
				if sheet.IsBlank(row.Text(column)) {
					made.gaps[i] = append(made.gaps[i], row.Number)
				}
			}
			if count++; settled == nil || !settled[count-1] {
				made.rows = append(made.rows, row.Number)
				fmt.Fprintf(lines, `{"custom_id":"%d",%s`+"\n", count, line[1:])
			}
		}
	}
	if err := lines.Flush(); err != nil {
		made.Close()
		return nil, err
	}
	made.digest = fmt.Sprintf("%x", hash.Sum(nil)[:16])
	return made, nil
}

func (r *running) checkJobs() error {
	switch {
	case r.jobs.invalid > 0 && (!r.Batch.FailBadLines || len(r.jobs.rows) == 0):
		return invalidRows(r.jobs.faults, r.jobs.invalid > shownFaults)
	case len(r.jobs.rows) == 0:
		return fmt.Errorf("there is nothing to run: in each row, %w", errEmpty)
	case r.jobs.invalid > 0:
		r.Note("Leaving out %s that cannot fill in the job, such as %s", Rows(r.jobs.invalid), r.jobs.faults[0])
	}
	return nil
}

func invalidRows(faults []string, areMore bool) error {
	if areMore {
		faults = append(faults, "and more")
	}
	return fmt.Errorf("nothing was run, since rows are not valid. Mend them, or give --skip-invalid to run the others:\n  %s", strings.Join(faults, "\n  "))
}

// inRows puts the API's complaint about lines in the table's terms, and passes any other error on.
func (j *jobs) inRows(err error) error {
	bad, ok := errors.AsType[*client.Error](err)
	if !ok || len(bad.Lines) == 0 {
		return err
	}
	first := bad.Lines[0]
	// What is wrong with each of the first rows alike, such as the model's name, is no row's fault.
	if len(bad.Lines) >= min(len(j.rows), shownFaults) && first.Line == 1 && len(j.rows) > 1 &&
		!slices.ContainsFunc(bad.Lines, func(f client.LineFault) bool { return f.Field != first.Field || f.Message != first.Message }) {
		return fmt.Errorf("nothing was run, since row %d and those after it are refused alike: %s", j.rows[0], describe(first))
	}
	return j.listed(bad.Lines)
}

func describe(fault client.LineFault) string {
	return (&job.FieldError{Field: fault.Field, Message: fault.Message}).Error()
}

func (j *jobs) listed(faults []client.LineFault) error {
	var shown []string
	for _, fault := range faults[:min(len(faults), shownFaults)] {
		if fault.Line >= 1 && fault.Line <= len(j.rows) {
			shown = append(shown, fmt.Sprintf("row %d: %s", j.rows[fault.Line-1], describe(fault)))
		}
	}
	return invalidRows(shown, len(faults) > shownFaults)
}

func (j *jobs) rejection(batch client.Batch) error {
	if len(batch.Errors) > 0 {
		return j.listed(batch.Errors)
	}
	return cmp.Or(batch.Error, &job.Error{Code: "rejected", Message: "no cause is on record"})
}
