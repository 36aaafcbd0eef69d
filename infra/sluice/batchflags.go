package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/sluiceq/sluice/infra/internal/fill"
	"github.com/sluiceq/sluice/infra/internal/rowbatch"
	"github.com/sluiceq/sluice/infra/internal/sheet"
	"github.com/sluiceq/sluice/shared/client"
	"github.com/sluiceq/sluice/shared/job"
)

// rowsFlags reads options, and keeps the first fault.
type rowsFlags struct {
	given map[string]any
	err   error
}

func (f *rowsFlags) refuse(format string, values ...any) {
	f.err = cmp.Or(f.err, fmt.Errorf(format, values...))
}

func (f *rowsFlags) has(field string) bool { return f.given[field] != nil }

func (f *rowsFlags) text(field string) string {
	text, _ := f.given[field].(string)
	return text
}

func (f *rowsFlags) number(field string) *float64 {
	if number, given := f.given[field].(float64); given {
		if number < 0 {
			f.refuse("--%s cannot be negative", flagOf(field))
		}
		return &number
	}
	return nil
}

func (f *rowsFlags) count(field string) int {
	number, given := f.given[field].(float64)
	if given && (number < 1 || number != float64(int32(number))) {
		f.refuse("--%s must be a whole number from 1", flagOf(field))
	}
	return int(number)
}

func (f *rowsFlags) duration(field string) time.Duration {
	span, err := time.ParseDuration(f.text(field))
	if f.has(field) && (err != nil || span <= 0) {
		f.refuse("--%s must be a duration, such as 90m or 72h", flagOf(field))
	}
	return span
}

// file gives the same text however an editor has saved it.
func (f *rowsFlags) file(field string) string {
	file, err := os.Open(f.text(field))
	var content []byte
	if err == nil {
		defer file.Close()
		content, err = readText(file, file.Name())
	}
	if err != nil {
		f.refuse("--%s: %w", flagOf(field), err)
	}
	return strings.TrimRight(strings.ReplaceAll(string(content), "\r\n", "\n"), "\n")
}

func (f *rowsFlags) textOrFile(field string) string {
	if !f.has(field + "_file") {
		return f.text(field)
	} else if f.has(field) {
		f.refuse("give --%s or --%[1]s-file, not both", field)
	}
	return f.file(field + "_file")
}

func (f *rowsFlags) template() (*fill.Template, error) {
	if !f.has("job") {
		chat := fill.Chat{
			Model: f.text("model"), System: f.textOrFile("system"), Prompt: f.textOrFile("prompt"),
			MaxTokens: f.count("max_tokens"), Temperature: f.number("temperature"),
		}
		if chat.Model == "" || chat.Prompt == "" {
			f.refuse("give --model and --prompt, or --job: see sluice batch --help")
		}
		return chat.Template()
	}
	for _, field := range strings.Fields("model prompt prompt_file system system_file max_tokens temperature") {
		if f.has(field) {
			f.refuse("--%s does not go with --job: put it in the job", flagOf(field))
		}
	}
	template, err := fill.Parse([]byte(f.file("job")))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.text("job"), err)
	}
	return template, nil
}

func rowsRun(c *call) (rowbatch.Run, error) {
	f := &rowsFlags{given: c.given}
	template, err := f.template()
	run := rowbatch.Run{
		API: *c.api, Template: template, In: c.args[0], Out: f.text("out"), Column: cmp.Or(strings.TrimSpace(f.text("column")), sheet.DefaultAnswer),
		Read: sheet.Options{Encoding: f.text("encoding"), Sheet: f.text("sheet"), HeaderRow: f.count("header_row")},
		Batch: client.BatchOptions{
			Tenant: f.text("tenant"), Priority: job.Priority(f.text("priority")), Deadline: f.duration("deadline"), Keep: f.duration("keep"),
			MaxCostUSD: f.number("max_cost_usd"), Economy: f.has("economy"), LiveAfter: f.duration("live_after"), FailBadLines: f.has("skip_invalid"),
		},
		DryRun: f.has("dry_run"), Fresh: f.has("fresh"), RetryFailed: f.has("retry_failed"),
	}
	if run.Out == "" && !run.DryRun {
		f.refuse("--out is missing: name the file to write, or give --dry-run")
	}
	if run.Fresh && run.RetryFailed {
		f.refuse("give --fresh or --retry-failed, not both")
	}
	return run, cmp.Or(f.err, err)
}
