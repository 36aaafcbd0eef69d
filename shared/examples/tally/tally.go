// Package tally is an example of a kind that reads an upload and saves a file.
package tally

import (
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/sluiceq/sluice/shared/job"
)

// Input is what a caller submits.
type Input struct {
	CSV    string `json:"csv"`
	Column string `json:"column"`
}

// Output is the job's result. job.File adds url, content_type and bytes.
type Output struct {
	job.File
	Rows int `json:"rows"`
}

// Tally counts a CSV file's rows by the values of one column.
var Tally = job.Kind[Input, Output]{
	Name:    "data.tally",
	Timeout: 5 * time.Minute,
	Validate: func(in Input) error {
		if in.CSV == "" {
			return job.Invalid("csv", "is required")
		}
		return nil
	},
	Sources: func(in Input) []job.Source { return []job.Source{{Field: "csv", URL: in.CSV}} },
	Run: func(ctx context.Context, run job.Run, in Input) (Output, error) {
		file, err := run.Open(ctx, in.CSV, 20<<20)
		if err != nil {
			return Output{}, err
		}
		defer file.Close()
		text := unicode.UTF8BOM.NewDecoder().Reader(file) // From golang.org/x/text. Excel writes a byte order mark.
		rows, err := csv.NewReader(text).ReadAll()
		if _, malformed := errors.AsType[*csv.ParseError](err); malformed {
			return Output{}, job.Permanent(job.Errorf("bad_csv", "%v", err))
		} else if err != nil {
			return Output{}, err
		}
		if len(rows) == 0 || !slices.Contains(rows[0], in.Column) {
			return Output{}, job.Permanent(job.Errorf("bad_csv", "there is no column %q", in.Column))
		}
		run.Progress(0.5)

		column, counts := slices.Index(rows[0], in.Column), map[string]int{}
		for _, row := range rows[1:] {
			counts[row[column]]++
		}
		report, _ := json.Marshal(counts)
		saved, err := run.Save(ctx, "application/json", bytes.NewReader(report))
		return Output{File: saved, Rows: len(rows) - 1}, err
	},
}
