package rowbatch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/sluiceq/sluice/infra/internal/sheet"
	"github.com/sluiceq/sluice/shared/job"
)

// checkColumns lets a column that holds something be written only where the table is an earlier output of this very batch.
func (r *running) checkColumns() error {
	var places []int
	for _, name := range sheet.AddedColumns(r.Column) {
		places = append(places, r.table.Find(name))
	}
	if slices.Max(places) < 0 || r.Summary.PickedUp && slices.Min(places) >= 0 {
		return nil
	}
	for row, err := range r.table.Rows() {
		for _, place := range places {
			if err == nil && !sheet.IsBlank(row.Text(place)) {
				err = fmt.Errorf("%s has a column %q already, which would be overwritten. %s", r.In, r.table.Columns[place], r.otherColumn())
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *running) otherColumn() string {
	return fmt.Sprintf("Name the new answers with --column, as in --column %s_2", r.Column)
}

// sameAnswer passes over what a file's format changes, and a link's signature, which is new at each read.
func sameAnswer(a, b string) bool {
	essence := func(text string) string {
		if strings.HasPrefix(text, "http") && !strings.ContainsFunc(text, unicode.IsSpace) {
			text, _, _ = strings.Cut(text, "?")
		}
		return strings.Join(strings.FieldsFunc(text, func(r rune) bool {
			return unicode.IsSpace(r) || unicode.IsControl(r) || r == unicode.ReplacementChar
		}), "")
	}
	return essence(a) == essence(b)
}

func (r *running) write(ctx context.Context) error {
	results := r.readResults(ctx)
	defer results.close()
	earlier, examples := r.table.Find(r.Column), map[string]string{}
	r.Summary.Errors = map[string]int{}
	err := r.output.Write(func(row sheet.Row) (cells [3]sheet.Cell, err error) {
		answer, fault, cost, err := r.outcomeOf(row, results)
		if err != nil {
			return cells, err
		}
		if fits := r.output.Fit(answer.Text); fits != answer.Text {
			answer, fault = sheet.Cell{Text: fits}, &job.Error{Code: tooLong, Message: "a workbook's cell holds only this much of the answer"}
		}
		if old := row.Text(earlier); !sheet.IsBlank(old) && !sameAnswer(old, answer.Text) {
			return cells, fmt.Errorf("row %d of %s has another %s than this batch's, which would be overwritten. %s", row.Number, r.In, r.Column, r.otherColumn())
		}
		if cells[0] = answer; cost != nil {
			cells[2] = sheet.Cell{Text: strconv.FormatFloat(*cost, 'f', -1, 64), JSON: true}
		}
		if fault == nil {
			r.Summary.Done++
			return cells, nil
		}
		cells[1].Text = fault.Code + ": " + fault.Message
		if fault.Code != skipped {
			r.Summary.Failed++
			if r.Summary.Errors[fault.Code]++; examples[fault.Code] == "" {
				examples[fault.Code] = fmt.Sprintf("row %d: %.200s", row.Number, fault.Message)
			}
		}
		return cells, nil
	})
	if err == nil {
		r.Summary.Out = r.Out
		r.sayOutcome(examples)
	}
	return err
}

func (r *running) outcomeOf(row sheet.Row, results *results) (answer sheet.Cell, fault *job.Error, cost *float64, err error) {
	if _, hasJob := slices.BinarySearch(r.jobs.rows, row.Number); !hasJob {
		_, why := r.jobOf(row)
		if errors.Is(why, errEmpty) {
			return answer, &job.Error{Code: skipped, Message: why.Error()}, nil, nil
		}
		return answer, &job.Error{Code: invalidLine, Message: why.Error()}, nil, nil
	}
	result, err := results.next()
	answer, fault = answerOf(r.Template.Kind, result)
	return answer, fault, result.CostUSD, err
}

func (r *running) sayOutcome(examples map[string]string) {
	spent := ""
	if cost := costOf(r.chain); cost != nil {
		spent = ", for " + USD(*cost) + " in all"
	}
	r.Note("Wrote %s: %s done%s.", r.Out, Rows(r.Summary.Done), spent)
	if cause := r.last().Error; cause != nil && cause.Code != string(job.Cancelled) {
		r.Note("The batch was stopped: %v", cause)
	}
	for _, code := range slices.Sorted(maps.Keys(examples)) {
		r.Note("%s with %s, such as %s", Rows(r.Summary.Errors[code]), code, examples[code])
		if advice := r.adviceFor(code); advice != "" {
			r.Note("  %s", advice)
		}
	}
}

func (r *running) adviceFor(code string) string {
	switch {
	case code == cutOff:
		return "A higher --max-tokens makes other jobs, so it would run every row anew."
	case code == tooLong:
		return "Run this again with a .csv or .jsonl as --out, which costs nothing."
	case code == outcomeUnknown && !isClosed(*r.last()):
		return "They may have had their effect. To repeat them even so: sluice retry " + r.last().ID + " --code " + outcomeUnknown
	case code == overBudget && !isClosed(*r.last()):
		return "Run this again with a higher --max-cost to go on with them."
	case slices.Contains([]string{outcomeUnknown, invalidLine, refused, noAnswer, "deleted", "result_missing"}, code),
		code == string(job.Cancelled) && !isClosed(*r.last()):
		return ""
	}
	return "Run this again with --retry-failed to try them again."
}
