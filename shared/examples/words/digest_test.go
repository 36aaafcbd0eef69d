package main

import (
	"strings"
	"testing"

	"github.com/sluiceq/sluice/shared/job"
	"github.com/sluiceq/sluice/shared/job/jobtest"
)

func TestDigest(t *testing.T) {
	run := &jobtest.Run{Signals: map[string][]any{"editor": {"the desk"}}, Children: func(job.Request) (any, error) { return 3, nil }}
	line, err := jobtest.Call(t.Context(), Digest, run, Text{"tea and rice"})
	if err != nil || !strings.HasSuffix(line, "by the desk") || len(run.Slept) != 1 {
		t.Errorf("got %q and %v", line, err)
	}
}
