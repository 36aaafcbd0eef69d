package e2e

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
)

// sheetRun is sluice batch on one file. The prompt is its text, and each call of the model plain costs $0.10.
type sheetRun struct {
	terminal
	in, out string
}

func newSheetRun(term terminal, content string) sheetRun {
	in := kit.TempFile(term.t, "in.csv", content)
	return sheetRun{term, in, filepath.Join(filepath.Dir(in), "out.csv")}
}

func numberedRows(count int) string {
	rows := "text\n"
	for i := range count {
		rows += fmt.Sprintln("row", i)
	}
	return rows
}

func (r sheetRun) args(options string) []string {
	return append([]string{"batch", r.in, "--out", r.out, "--model", "plain", "--prompt", "{{text}}", "--max-tokens", "5"}, strings.Fields(options)...)
}

func (r sheetRun) with(options string) printed { return r.try("", r.args(options)...) }

// begin gives it once it has a batch.
func (r sheetRun) begin(options string) *kit.Process {
	p := kit.Spawn(r.t, exec.Command(program("sluice"), r.args(options)...), r.env()...)
	p.AwaitLog("batch_")
	return p
}

func (r sheetRun) column(name string) []string { return columnOf(r.t, r.out, name) }

func columnOf(t *testing.T, path, name string) (cells []string) {
	t.Helper()
	content, err := os.ReadFile(path)
	kit.Check(t, err)
	rows := kit.Must(csv.NewReader(strings.NewReader(strings.TrimPrefix(string(content), "\ufeff"))).ReadAll())
	for _, row := range rows[1:] {
		cells = append(cells, row[slices.Index(rows[0], name)])
	}
	return cells
}

func (r sheetRun) wantEveryAnswer() {
	r.t.Helper()
	equal(r.t, "the answers", fmt.Sprint(r.column("answer")), fmt.Sprint(r.column("text")))
	equal(r.t, "the errors", strings.Join(r.column("error"), ""), "")
}

func (r sheetRun) batches() []string {
	var ids []string
	for _, word := range strings.Fields(r.run("batches")) {
		if strings.HasPrefix(word, "batch_") {
			ids = append(ids, word)
		}
	}
	return ids
}

func TestRowsComeBackInOrderWithAnswersErrorsAndCosts(t *testing.T) {
	s := newSystem(t, setup{llm: prices, behave: func(call fakeprovider.Call) fakeprovider.Reply {
		if call.Prompt == "long" {
			return fakeprovider.Reply{ByHand: func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprint(w, `{"choices": [{"message": {"content": "lo"}, "finish_reason": "length"}], "usage": {"prompt_tokens": 1, "completion_tokens": 1}}`)
			}}
		}
		return map[string]fakeprovider.Reply{"bad": fakeprovider.BadRequest()}[call.Prompt]
	}})
	_, term := s.startOperated()
	r := newSheetRun(term, "Reviews\r\n\r\nid,Text\r\n007,\"안녕,\r\nworld\"\r\n\r\n2,=1+1\r\n3,\r\n4,bad\r\n5,long\r\n6,-3\r\n")

	r.with("--dry-run --json").want(0, `"rows":6,.*"estimate":\{"lines":5,.*"most_usd":0\.\d`, `has 6 rows, below the header in row 3\.\nSkipping 1 row.*\nEstimated cost: \$.* up to \$`)
	equal(t, "a dry run's batches and files", len(r.batches())+len(kit.Must(os.ReadDir(filepath.Dir(r.in)))), 1)

	r.with("--json").want(2, `^\{"rows":6,"done":3,"failed":2,"skipped":1,"errors":\{"bad_request":1,"cut_off":1\},.*"cost_usd":0.32,"batch":"batch_`,
		`(?s)Estimated cost.*3 rows done, for \$0.32.*1 row with bad_request, such as row 8: .*--retry-failed.*2 of 6 rows failed`)
	equal(t, "ids", fmt.Sprint(r.column("id")), "[007 2 3 4 5 6]")
	equal(t, "answers", strings.Join(r.column("answer"), "|"), "안녕,\nworld|'=1+1|||lo|-3")
	equal(t, "costs", strings.Join(r.column("cost_usd"), "|"), "0.1|0.1|||0.02|0.1")
	for i, code := range []string{"", "", "skipped", "bad_request", "cut_off", ""} {
		equal(t, "an error's code", strings.Split(r.column("error")[i], ":")[0], code)
	}

	s.llm.Behave(nil)
	r.with("").want(2, "^$", "Picking up")
	equal(t, "calls after a plain run", s.llm.Count(), 5)
	r.with("--retry-failed").want(2, "", "4 rows done")
	equal(t, "calls after a retry", s.llm.Count(), 6)
}

func TestSpreadsheetThatCannotRunIsRefusedBeforeAnythingIsPaid(t *testing.T) {
	s := newSystem(t, setup{llm: prices})
	p, term := s.startOperated()
	r := newSheetRun(term, "id,text,answer\n1,a,mine\n")
	template := kit.TempFile(t, "job.json", `{"kind": "http.request", "input": {"url": "{{text}}", "method": "{{id}}"}}`)
	rows := kit.TempFile(t, "rows.csv", "Title\n\nid,text\nGET,https://example.com\n\nGET,\"no\nURL\"\nFETCH,https://example.com\n")
	for prompt, why := range map[string]string{"caf\xe9 {{text}}": `is not UTF-8`, strings.Repeat("{{text}}", 1<<20): `is over the API's limit of 4 MiB`} {
		term.try("batch --dry-run --model plain --prompt-file", kit.TempFile(t, "prompt.txt", prompt), rows).refused(`--prompt-file: .*prompt.txt ` + why)
	}
	for options, why := range map[string]string{
		"IN --out OUT --model plain --prompt {{text}}":                       `has a column "answer" already.*--column answer_2`,
		"IN --out OUT --model plain --prompt {{body}}":                       `no column "body". Its columns are "id", "text", "answer"`,
		"IN --out OUT --model plain --prompt hello":                          `no \{\{column\}\}`,
		"IN --out OUT/x.csv --model plain --prompt {{text}} --column b":      `cannot be written`,
		"IN --model plain --prompt {{text}}":                                 `--out is missing`,
		"IN --out OUT --prompt {{text}}":                                     `give --model and --prompt`,
		"IN --out OUT --model plain --prompt {{text}} --max-tokens 0.5":      `--max-tokens must be a whole number`,
		"IN --out OUT --model plain --job JOB":                               `--model does not go with --job`,
		"IN --out OUT --model m --prompt {{text}} --column b --priority top": `--priority: `,
		"ROWS --out OUT --model unpriced --prompt {{text}} --max-cost 1":     `refused alike: .*price`,
		"ROWS --out OUT --job JOB":                                           `--skip-invalid.*\n  row 6: input.url: .*\n  row 7: input.method: `,
	} {
		term.try("batch", strings.Fields(strings.NewReplacer("IN", r.in, "OUT", r.out, "JOB", template, "ROWS", rows).Replace(options))...).refused(why)
	}
	equal(t, "batches", len(r.batches()), 0)
	r.terminal = term.as("wrong")
	r.with("--column b").refused("Set SLUICE_KEY")
	p.Kill()
	r.with("--column b").refused("Set SLUICE_URL")
}

func TestSecondRunJudgesTheFirstInPlaceAndLosesNothing(t *testing.T) {
	s := newSystem(t, setup{llm: prices})
	p, term := s.startOperated()
	r := newSheetRun(term.as(p.keyOf("acme").Key), "text\n=A1\nb\n")
	r.out = r.in
	r.with("").want(0, "", "Running as")
	r.with("").want(0, "", "Picking up")
	prompt := kit.TempFile(t, "prompt.txt", "\ufeffJudge:\r\n{{answer}}\r\n")
	judge := []string{r.in, "--out", r.in, "--model", "plain", "--prompt-file", prompt}
	r.try("batch", judge...).refused("--column")
	r.try("batch --column verdict", judge...).want(0, "", "no output limit")
	equal(t, "the file", string(kit.Must(os.ReadFile(r.in))), "\ufefftext,answer,error,cost_usd,verdict,verdict_error,verdict_cost_usd\n"+
		"=A1,'=A1,,0.1,\"Judge:\n=A1\",,0.1\nb,b,,0.1,\"Judge:\nb\",,0.1\n")

	edited := strings.Replace(string(kit.Must(os.ReadFile(r.in))), "b,b", "b,better", 1)
	kit.Write(t, r.in, edited)
	r.with("").refused("row 3 .* has another answer")
	equal(t, "the edited file", string(kit.Must(os.ReadFile(r.in))), edited)
	equal(t, "calls", s.llm.Count(), 4)
}

func TestEconomyRunPaysHalfAndSaysWhereItCannot(t *testing.T) {
	s := newSystem(t, setup{load: mostlyWaiting, llm: "batch: {poll: 1s}, " + prices})
	_, term := s.startOperated()
	r := newSheetRun(term, numberedRows(4))
	mostOf := func(options string) float64 {
		return kit.Decode[struct {
			Estimate struct {
				MostUSD float64 `json:"most_usd"`
			}
		}](t, []byte(r.with("--dry-run --json "+options).stdout)).Estimate.MostUSD
	}
	if full, half := mostOf(""), mostOf("--economy"); half == 0 || full != 2*half {
		t.Errorf("the estimates are %v and %v", full, half)
	}

	s.llm.AdvanceBatches(func(fakeprovider.Batch) fakeprovider.Stage { return fakeprovider.Stage{Status: "in_progress"} })
	first := r.begin("--economy")
	first.AwaitLog("waiting: provider_batch")
	first.Kill()
	s.llm.AdvanceBatches(nil)
	r.with("--economy").want(0, "", `(?s)Picking up.*4 rows done, for \$0.20`)
	r.wantEveryAnswer()
	equal(t, "costs", fmt.Sprint(r.column("cost_usd")), "[0.05 0.05 0.05 0.05]")
	equal(t, "the provider's batches", len(s.llm.Batches()), 1)

	echo := kit.TempFile(t, "job.json", `{"kind": "echo", "input": "{{text}}"}`)
	r.try("batch --economy --dry-run", r.in, "--job", echo).want(0, "", "--economy does not apply to 4 rows")
}

func TestRowsThatTheProvidersBatchLeavesUnansweredRunLiveWhenTold(t *testing.T) {
	s := newSystem(t, setup{load: mostlyWaiting, llm: "batch: {poll: 1s}, " + prices})
	s.llm.AdvanceBatches(func(fakeprovider.Batch) fakeprovider.Stage { return fakeprovider.Stage{Status: "in_progress"} })
	_, term := s.startOperated()
	r := newSheetRun(term, numberedRows(2))

	r.with("--economy --live-after soon").refused(`--live-after must be a duration`)
	r.with("--live-after 3s").refused(`--live-after: .*economy`)
	r.with("--economy --live-after 3s").want(0, "", `2 rows done, for \$0.20`)
	r.wantEveryAnswer()
}
