package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
)

// holdAfter answers that many calls, and the rest once it is released.
func holdAfter(s *system, calls int) (release func()) {
	hold := make(chan struct{})
	s.llm.Behave(func(call fakeprovider.Call) fakeprovider.Reply {
		if call.Number <= calls {
			return fakeprovider.Reply{}
		}
		return fakeprovider.Reply{Hold: hold}
	})
	return func() { close(hold) }
}

func TestKilledRunIsPickedUpAndPaysNothingTwice(t *testing.T) {
	s := newSystem(t, setup{llm: "concurrency: 4, " + prices})
	_, term := s.startOperated()
	r, release := newSheetRun(term, numberedRows(30)), holdAfter(s, 10)
	first := r.begin("--tenant acme")
	s.awaitCalls(14)
	first.Kill()
	_, err := os.Stat(r.out)
	equal(t, "there is no output yet", os.IsNotExist(err), true)

	kit.Write(t, r.in, "\ufeffSaved again;\r\n\r\n"+strings.ReplaceAll(numberedRows(30), "\n", ";more\r\n"))
	second := r.begin("--tenant acme")
	second.AwaitLog("10 of 30 have ended")
	second.Interrupt()
	equal(t, "Ctrl-C says how to go on", strings.Contains(second.Log(), "again to pick it up, or stop it with: sluice cancel "+r.batches()[0]), true)

	release()
	kit.Write(t, r.in, numberedRows(30))
	r.with("--tenant acme").want(0, "", `(?s)Picking up.*30 rows done, for \$3.00`)
	r.wantEveryAnswer()
	equal(t, "calls", s.llm.Count(), 30)
}

func TestRunsAtOnceMakeOneBatch(t *testing.T) {
	s := newSystem(t, setup{llm: prices})
	_, term := s.startOperated()
	// Over 1 MiB, so that each run uploads a file of its own.
	r := newSheetRun(term, "text\n"+strings.Repeat(strings.Repeat("long ", 12_000)+"\n", 20))
	for _, wait := range []func() printed{r.start("", r.args("")...), r.start("", r.args("")...), r.start("", r.args("--deadline 2h")...)} {
		wait().want(0, "", "20 rows done")
	}
	r.wantEveryAnswer()
	equal(t, "batches", len(r.batches()), 1)
	equal(t, "calls", s.llm.Count(), 20)
}

func TestPlainRunPicksUpTheFreshBatchAlsoWhenOlderOnesAreGone(t *testing.T) {
	s := newSystem(t, setup{llm: prices, behave: func(call fakeprovider.Call) fakeprovider.Reply {
		return fakeprovider.Reply{Text: fmt.Sprint(call.Number)}
	}})
	_, term := s.startOperated()
	r := newSheetRun(term, numberedRows(1))
	for range 18 {
		r.with("--fresh").want(0, "", "Running as")
	}
	kept := r.batches()
	equal(t, "batches", len(kept), 16)
	r.with("").want(0, "", "Picking up "+kept[0])
	r.run("delete", kept[1:]...)
	r.with("").want(0, "", "Picking up "+kept[0])
	equal(t, "the answer", r.column("answer")[0], "18")
}

func TestHigherCapGoesOnWithTheRowsThatAreLeft(t *testing.T) {
	s := newSystem(t, setup{llm: prices})
	_, term := s.startOperated()
	r := newSheetRun(term, numberedRows(10))
	r.with("--max-cost 0.5").want(2, "", `(?s)--max-cost stops it at \$0.50.*with over_budget.*higher --max-cost`)
	paid := s.llm.Count()
	equal(t, "some rows ran, within the cap", paid > 0 && paid <= 5, true)
	r.with("").want(2, "", "over_budget")
	equal(t, "calls with no new cap", s.llm.Count(), paid)
	r.with("--max-cost 2").want(0, "", `10 rows done, for \$1.00`)
	r.wantEveryAnswer()
	equal(t, "calls", s.llm.Count(), 10)
}

func TestCapCanBeRaisedWhileTheBatchLoads(t *testing.T) {
	s := newSystem(t, setup{llm: prices})
	server, term := s.startOperated()
	server.Pause("batch", true)
	r := newSheetRun(term, "text\n"+strings.Repeat(strings.Repeat("long ", 60_000)+"\n", 4))
	r.begin("--max-cost 0.01").Kill()
	second := r.begin("--max-cost 10000")
	second.AwaitLog("Its cap is now $10,000.00")
	kit.Eventually(t, "the new cap", func() bool { return strings.Contains(r.run("batches --json"), `"max_cost_usd":10000`) })
	server.Pause("batch", false)
	second.AwaitEnd()
	r.wantEveryAnswer()
}

func TestCancelledBatchGivesWhatItHasAndItsRestRunsOnlyIfAsked(t *testing.T) {
	s := newSystem(t, setup{llm: "concurrency: 1, " + prices})
	_, term := s.startOperated()
	r := newSheetRun(term, numberedRows(10))
	// Each round answers three rows, and is cancelled in the fourth.
	for round, options := range []string{"", "--retry-failed"} {
		holdAfter(s, 4*round+3)
		wait := r.start("", r.args(options)...)
		s.awaitCalls(4*round + 4)
		r.run("cancel", r.batches()[0])
		outcome := fmt.Sprintf(`(?s)%d rows done.*%d rows with cancelled.*--retry-failed`, 3*round+3, 7-3*round)
		wait().want(2, "", outcome)
		r.with("").want(2, "", outcome)
	}
	s.llm.Behave(nil)
	r.with("--retry-failed").want(0, "", "Running the 4 rows that it left")
	r.with("").want(0, "", "10 rows done")
	r.wantEveryAnswer()
	equal(t, "calls", s.llm.Count(), 12)
}

func TestRunSaysWhyRowsWaitAndOutlastsARestartOfTheServer(t *testing.T) {
	s := newSystem(t, setup{load: mostlyWaiting, llm: prices})
	port := kit.Must(kit.ReservePort())
	defer port.Release()
	server, term := s.startOperated("SLUICE_ADDR=" + port.Addr)
	server.Pause("llm", true)
	r := newSheetRun(term, numberedRows(5))
	run := r.begin("")
	run.AwaitLog("0 of 5 have ended, waiting: paused")
	server.Kill()
	run.AwaitLog("Waiting up to 10 minutes for the server")
	server, _ = s.startOperated("SLUICE_ADDR=" + port.Addr)
	server.Pause("llm", false)
	run.AwaitEnd()
	equal(t, "the exit code", run.Command.ProcessState.ExitCode(), 0)
	r.wantEveryAnswer()
	equal(t, "calls", s.llm.Count(), 5)
}

func TestRejectedBatchNamesItsRowAndIsNotPickedUp(t *testing.T) {
	s := newSystem(t, setup{})
	server, term := s.startOperated()
	parent := term.run(`submit echo 1 --keep 1h`)
	// An uploaded batch is checked by its loader, which is held until a job that it names has gone.
	server.Pause("batch", true)
	r := newSheetRun(term, "text,after\n"+strings.Repeat("long ", 220_000)+","+parent+"\n")
	args := []string{r.in, "--out", r.out, "--job", kit.TempFile(t, "job.json", `{"kind": "echo", "input": "{{text}}", "after": ["{{after}}"]}`)}
	wait := r.start("batch", args...)
	kit.Eventually(t, "a batch", func() bool { return len(r.batches()) == 1 })
	r.run("delete", parent)
	server.Pause("batch", false)
	wait().refused(`(?s)was rejected.*row 2: .*` + parent)
	r.try("batch --skip-invalid", args...).want(2, "", `(?s)Running as.*1 row with invalid_line, such as row 2: [^l]`)
}
