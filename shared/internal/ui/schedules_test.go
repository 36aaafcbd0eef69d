package ui_test

import (
	"fmt"
	"net/http"
	"testing"
)

func TestSchedulesComeByNameCanBeSearchedAndShowTheirFailures(t *testing.T) {
	t.Parallel()
	server, _ := startRefusing(t)
	put := func(name, definition string) {
		server.Do(http.MethodPut, "/v1/schedules/"+name, definition).Want(http.StatusOK)
	}
	failing := chatJob("llm", "default", "the schema is wrong")
	for name, work := range map[string]string{
		"tick-good":  `"job":{"kind":"echo","input":1}`,
		"Tick-job":   `"job":` + failing,
		"tick-batch": `"batch":{"lines":[{"kind":"echo","input":1},` + failing + `]}`,
		"tick-graph": `"graph":{"jobs":[{"name":"a","kind":"echo","input":1},{"name":"c","kind":"echo","input":1,"after":["b"]},{"name":"b",` + failing[1:] + `]}`,
	} {
		put(name, `{"cron":"*/2 * * * * *",`+work+`}`)
	}
	for i := range 30 {
		put(fmt.Sprintf("leap-%02d", i), `{"cron":"0 0 29 2 *","job":{"kind":"echo","input":1}}`)
	}

	b := openTab(t, server.Client)
	b.press("#top nav", "Schedules")
	b.see("tbody tr:first-child", "leap-00", "not ticked yet")
	b.press("main", "Next page")
	b.wantFirstColumn("leap-25,leap-26,leap-27,leap-28,leap-29,tick-batch,tick-good,tick-graph,Tick-job")
	b.fill("input[name=name]", " TICK-\r")
	b.wantFirstColumn("tick-batch,tick-good,tick-graph,Tick-job")
	b.see(row("/tick-good") + " .badge.good")
	b.see(row("/Tick-job"), "of the last", "bad_request", "the schema is wrong")
	b.see(row("/tick-graph"), "failed", "bad_request")
	b.see(row("/tick-batch"), "failed", "1 of 2 lines failed")
	b.fits("schedules")
	b.fill("input[name=name]", "digest\r")
	b.see(".empty", "No schedule matches")
}
