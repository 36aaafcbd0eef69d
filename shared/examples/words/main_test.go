package main

import (
	"testing"

	"github.com/sluiceq/sluice/shared/job/jobtest"
)

func TestCount(t *testing.T) {
	run := &jobtest.Run{}
	words, err := jobtest.Call(t.Context(), Count, run, Text{"tea and rice"})
	if err != nil || words != 3 || len(run.Shares) != 1 {
		t.Errorf("got %d and %v, with the progress %v", words, err, run.Shares)
	}
	if _, err := jobtest.Call(t.Context(), Count, nil, Text{}); jobtest.Outcome(err) != "refused text" {
		t.Errorf("no text gives %v", err)
	}
}
