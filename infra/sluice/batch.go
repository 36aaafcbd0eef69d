package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/sluiceq/sluice/infra/internal/rowbatch"
	"github.com/sluiceq/sluice/shared/client"
)

var batchActions = []action{{
	use: "batch FILE", short: "Run a prompt or a job for each row of a spreadsheet", run: runRows,
	more: `FILE and --out are .csv, .tsv, .xlsx or .jsonl. The output has the same rows, with
the columns answer, error and cost_usd. {{column}} stands for a row's cell, in any
string of a job but a key, its kind and a reference. \{{ stands for {{ itself.

The header is the first of the top 30 rows to name the columns. Empty rows are
passed over, and hidden ones are not. A workbook's cell is read as it shows, and
a short date as 2027-01-31. A file of a prompt or a job is UTF-8, up to 4 MiB.

answer is the model's text, the vector, the mail's id, the reply's body, the file's
link, or else the result as JSON. A column that holds other data is never
overwritten. CSV and TSV are written as UTF-8 with a byte order mark, and a title
above their header is kept only when --out is FILE.

error has the job's error, or one of these:
  skipped             every cell that the job uses is empty. This is no failure
  cut_off             the answer reached its limit of tokens
  refused, no_answer  the model or a filter declined, or the reply has no text
  too_long            the answer is cut to a workbook cell's 32,767 characters

Run it again with the same rows and prompt, finished or not, and it picks up the
same batch and pays nothing twice. Ctrl-C leaves the batch running. --json prints
a summary of the run.`,
	example: `  sluice batch reviews.csv --model gpt-4.1-mini --prompt 'Translate: {{text}}' --out english.csv
  sluice batch customers.xlsx --job mail.json --out sent.xlsx`,
	options: []option{
		{"out", aText, "the file to write, which may be FILE"},
		{"column", aText, "the answer's column, in place of answer. The others are then NAME_error and NAME_cost_usd"},
		{"model", aText, "the model that answers the prompt"},
		{"prompt", aText, "what each row asks, with {{column}} for its cells"},
		{"prompt_file", aText, "a file that holds the prompt"},
		{"system", aText, "a system message, which may hold {{column}} too"},
		{"system_file", aText, "a file that holds the system message"},
		{"max_tokens", aNumber, "the limit of each answer, sent as max_completion_tokens"},
		{"temperature", aNumber, "the model's temperature"},
		{"job", aText, "in place of a prompt, a JSON file with a job of any kind whose strings hold {{column}}"},
		{"sheet", aText, "a workbook's sheet (the first that has the columns)"},
		{"header_row", aNumber, "the header's row (the first that names the columns)"},
		{"encoding", aText, "FILE's encoding, such as cp949 or cp1252 (utf-8)"},
		{"tenant", aText, "whom the batch counts against"},
		{"priority", aText, "high, normal or low"},
		{"deadline", aDuration, "how long the rows have, such as 72h"},
		{"keep", aDuration, "how long the batch is kept after its end, and can be picked up"},
		{"max_cost_usd", aNumber, "the most that all rows may cost, in US dollars. Run again with more to go on"},
		{"economy", aSwitch, "use the provider's Batch API, which is cheaper and slower"},
		{"live_after", aDuration, "with --economy, when the unanswered rows run live (in time for their deadline)"},
		{"dry_run", aSwitch, "check the rows, say their count and cost, and stop"},
		{"skip_invalid", aSwitch, "run the other rows if some are not valid"},
		{"retry_failed", aSwitch, "run again the rows that failed, or that a cancelled batch left"},
		{"fresh", aSwitch, "run and pay for every row anew. The last 16 batches of the same jobs are kept"},
	},
}}

func runRows(c *call) error {
	run, err := rowsRun(c)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(c.ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second Ctrl-C ends it at once.
	meter := newMeter()
	run.Note, run.Progress = meter.note, meter.show
	summary, err := run.Do(ctx)
	meter.end()

	again := "Run the same command again"
	if run.Fresh {
		again += ", without --fresh,"
	}
	switch {
	case err != nil && ctx.Err() != nil && summary.Batch != "":
		return fmt.Errorf("stopped, but %s goes on. %s to pick it up, or stop it with: sluice cancel %[1]s", summary.Batch, again)
	case err != nil && ctx.Err() != nil:
		return errors.New("stopped. If a batch was on its way, sluice batches shows it, and the same command picks it up")
	case errors.Is(err, client.ErrUnavailable) && summary.Batch != "":
		return fmt.Errorf("%s. %s to pick up %s", err.Error(), again, summary.Batch)
	case err != nil:
		return err
	}
	if c.json {
		text, err := json.Marshal(summary)
		if err := cmp.Or(err, printJSON(text)); err != nil {
			return err
		}
	}
	if summary.Failed > 0 {
		return fmt.Errorf("%w: %d of %s failed", errWorkFailed, summary.Failed, rowbatch.Rows(summary.Rows))
	}
	return nil
}
