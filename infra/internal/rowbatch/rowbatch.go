// Package rowbatch runs a job for each row of a table, and writes the rows back
// with their answers. It keeps no state: a run finds its batch by the jobs themselves.
package rowbatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluiceq/sluice/infra/internal/fill"
	"github.com/sluiceq/sluice/infra/internal/sheet"
	"github.com/sluiceq/sluice/shared/client"
)

const (
	// maxRows and maxJobBytes are the API's limits for a batch.
	maxRows     = 100_000
	maxJobBytes = 4<<20 - 100

	// A server that was never there is reported soon, and one that restarts is waited for.
	firstPatience  = 3 * time.Second
	outagePatience = 10 * time.Minute
)

// Run describes one run of the command.
type Run struct {
	API      client.Client
	Template *fill.Template
	// In and Out are paths. A dry run may leave Out empty.
	In, Out string
	Read    sheet.Options
	// Column names the answer's column.
	Column string
	// Batch holds for a batch that is submitted. Its cap also replaces that of one that is picked up.
	Batch                      client.BatchOptions
	DryRun, Fresh, RetryFailed bool

	// Note tells a person one line, and Progress how many of a batch's jobs have ended, and why the rest wait.
	Note     func(format string, values ...any)
	Progress func(ended, total int, waiting string)
}

// Summary is what a run has found and done. Each row is done, failed or skipped, except in a dry run.
type Summary struct {
	Rows    int `json:"rows"`
	Done    int `json:"done"`
	Failed  int `json:"failed"`
	Skipped int `json:"skipped"`
	// Errors counts the failed rows by their code.
	Errors   map[string]int   `json:"errors,omitempty"`
	Estimate *client.Estimate `json:"estimate,omitempty"`
	CostUSD  *float64         `json:"cost_usd,omitempty"`
	Batch    string           `json:"batch,omitempty"`
	PickedUp bool             `json:"picked_up"`
	Out      string           `json:"out,omitempty"`
}

// running is a Run under way.
type running struct {
	Run
	Summary Summary
	table   *sheet.Table
	output  *sheet.Output
	jobs    *jobs
	// chain is the batch of these jobs, and then one for what each cancelled batch has left.
	chain []client.Batch
}

// Do gives a summary with an error too, which names the batch if there is one. Rows that fail are no error.
func (run Run) Do(ctx context.Context) (Summary, error) {
	r := &running{Run: run}
	err := r.do(ctx)
	if len(r.chain) > 0 {
		r.Summary.Batch, r.Summary.CostUSD = r.last().ID, costOf(r.chain)
	}
	return r.Summary, err
}

func (r *running) last() *client.Batch { return &r.chain[len(r.chain)-1] }

func (r *running) do(ctx context.Context) (err error) {
	if len(r.Template.Columns) == 0 {
		return errors.New("no {{column}} is named, so every row would be the same job")
	}
	r.Read.Needs, r.Read.MaxRows = r.Template.Columns, maxRows
	if r.table, err = sheet.Open(r.In, r.Read); err != nil {
		return err
	}
	defer r.table.Close()
	if r.Out != "" {
		if r.output, err = r.table.Output(r.Out, r.Column); err != nil {
			return err
		}
	}
	if r.jobs, err = r.makeJobs(nil); err != nil {
		return err
	}
	defer r.jobs.Close()
	r.Summary.Rows, r.Summary.Skipped = r.table.Count, r.jobs.empty
	r.sayRows()
	if err := r.checkJobs(); err != nil {
		return err
	}
	if err := r.begin(ctx); err != nil || r.DryRun {
		return err
	}
	if err := r.wait(ctx); err != nil {
		return err
	}
	if batch := r.last(); batch.State == client.BatchRejected {
		return fmt.Errorf("%s was rejected, and nothing of it ran: %w", batch.ID, r.jobs.rejection(*batch))
	}
	r.API.Patience = outagePatience
	return r.write(ctx)
}

func (r *running) sayRows() {
	where := ""
	if r.table.Sheet != "" {
		where = fmt.Sprintf(", on the sheet %q", r.table.Sheet)
	}
	if r.table.HeaderRow > 1 {
		where += fmt.Sprintf(", below the header in row %d", r.table.HeaderRow)
	}
	r.Note("%s has %s%s.", r.In, Rows(r.table.Count), where)
	if r.table.Hidden > 0 {
		r.Note("That includes %s that the sheet hides.", Rows(r.table.Hidden))
	}
	for i, rows := range r.jobs.gaps {
		if len(rows) > 0 {
			r.Note("{{%s}} is empty in %s, such as row %d.", r.Template.Columns[i], Rows(len(rows)), rows[0])
		}
	}
	if r.jobs.empty > 0 {
		r.Note("Skipping %s in which every cell that the job uses is empty.", Rows(r.jobs.empty))
	}
}
