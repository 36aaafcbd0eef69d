package main

import (
	"strings"
	"testing"
)

const skippingRun = `{"Action":"pass","Package":"p","Test":"TestA"}
{"Action":"output","Package":"p","Test":"TestB","Output":"    b_test.go:9: needs ffmpeg: apt-get install ffmpeg\n"}
{"Action":"skip","Package":"p","Test":"TestB"}
{"Action":"pass","Package":"p","Elapsed":1}
{"Action":"skip","Package":"without/tests"}
`

func TestSkipIsNamedAndFailsOnlyInCI(t *testing.T) {
	for _, ci := range []bool{false, true} {
		var out strings.Builder
		if passed := report(strings.NewReader(skippingRun), &out, ci); passed == ci {
			t.Errorf("CI %v: passed is %v", ci, passed)
		}
		for _, want := range []string{"Skipped, needs ffmpeg: apt-get install ffmpeg\n  p (1)\n", "\n1 passed, 0 failed, 1 skipped\n"} {
			if !strings.Contains(out.String(), want) {
				t.Errorf("CI %v: no %q in %q", ci, want, out.String())
			}
		}
	}
}

func TestPackageThatDiesMidTestFailsWithItsOutput(t *testing.T) {
	var out strings.Builder
	passed := report(strings.NewReader(`{"Action":"output","Package":"p","Test":"TestA","Output":"panic: test timed out\n"}
{"Action":"fail","Package":"p"}
`), &out, false)
	if passed || !strings.Contains(out.String(), "panic: test timed out") || !strings.Contains(out.String(), "0 passed, 1 failed") {
		t.Errorf("passed is %v, with %q", passed, out.String())
	}
}

func TestCauseOfAFailureIsRepeatedAtTheEnd(t *testing.T) {
	var out strings.Builder
	passed := report(strings.NewReader(`{"Action":"output","Package":"p","Test":"TestA","Output":"    a_test.go:7: got 503\n"}
{"Action":"output","Package":"p","Test":"TestA","Output":"        a line of a long log\n"}
{"Action":"fail","Package":"p","Test":"TestA"}
{"Action":"pass","Package":"q","Elapsed":1}
`), &out, false)
	if passed || !strings.HasSuffix(out.String(), "\nFailed, TestA in p\n  a_test.go:7: got 503\n\n0 passed, 1 failed, 0 skipped\n") {
		t.Errorf("passed is %v, with %q", passed, out.String())
	}
}
