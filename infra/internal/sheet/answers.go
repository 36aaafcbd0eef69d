package sheet

import (
	"regexp"
	"strings"
)

// DefaultAnswer is the name of the answer's column, unless another is given.
const DefaultAnswer = "answer"

// AddedColumns names the columns for an answer, its error and its cost.
func AddedColumns(answer string) [3]string {
	if fold(answer) == DefaultAnswer {
		return [3]string{answer, "error", "cost_usd"}
	}
	return [3]string{answer, answer + "_error", answer + "_cost_usd"}
}

// answerColumns knows an answer's column by its error's.
func answerColumns(columns []string) (places []int) {
	folded := map[string]bool{}
	for _, name := range columns {
		folded[fold(name)] = true
	}
	for i, name := range columns {
		if folded[AddedColumns(fold(name))[1]] {
			places = append(places, i)
		}
	}
	return places
}

var (
	// formula matches what a spreadsheet may compute, and the same behind apostrophes, so that one can always be taken off again.
	formula = regexp.MustCompile(`^'*[\s\pZ\pC]*[-=+@＝＋－＠]`)
	number  = regexp.MustCompile(`^[-+]?(\d[\d,.]*|\.\d+)([eE][-+]?\d+)?%?\s*$`)
	// acts matches a formula that may do more than arithmetic. A phone number or a list's dash does not.
	acts = regexp.MustCompile(`^[\s\pZ\pC]*([=＝]|[-+@＋－＠](?s:.*)(\pL[\d.]*\s*\(|\|))`)
)

func needsGuard(text string) bool { return formula.MatchString(text) && !number.MatchString(text) }

// guard keeps a text in a CSV from being a formula.
func guard(text string) string {
	if needsGuard(text) {
		return "'" + text
	}
	return text
}

// withTrueAnswers undoes guard.
func (t *Table) withTrueAnswers(row Row) Row {
	for _, i := range t.answers {
		if text, guarded := strings.CutPrefix(row.Text(i), "'"); guarded && t.format == separated && needsGuard(text) {
			row.Cells[i] = Cell{Text: text, written: row.Text(i)}
		}
	}
	return row
}
