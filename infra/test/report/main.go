// The report command runs go test with its own arguments, and ends with a
// summary that names each failed or skipped test and why. Under CI=true a skip is a failure.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

func main() {
	command := exec.Command("go", append([]string{"test", "-json"}, os.Args[1:]...)...)
	command.Stderr = os.Stderr
	events, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	passed := report(events, os.Stdout, os.Getenv("CI") == "true")
	if command.Wait() != nil || !passed {
		os.Exit(1)
	}
}

type event struct {
	Action, Package, Test, Output string
	Elapsed                       float64
}

// logLine is the first line of what t.Skip, t.Log or t.Error prints.
var logLine = regexp.MustCompile(`(?m)^\s+\S+\.go:\d+: (.*)$`)

const mostCauses = 5

func report(events io.Reader, out io.Writer, skipsFail bool) (passed bool) {
	counts, output := map[string]int{}, map[[2]string]*strings.Builder{}
	skips := map[string]map[string]int{} // by reason, then package
	// A failure's cause is said again at the end, since the logs of its processes can bury it.
	var causes strings.Builder
	for lines := bufio.NewReader(events); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			break
		}
		var e event
		if json.Unmarshal(line, &e) != nil || e.Action == "build-output" {
			fmt.Fprint(out, e.Output)
			continue
		}
		name := [2]string{e.Package, e.Test}
		if output[name] == nil {
			output[name] = &strings.Builder{}
		}
		output[name].WriteString(e.Output)
		if e.Action != "pass" && e.Action != "fail" && e.Action != "skip" {
			continue
		}
		text := output[name].String()
		delete(output, name)
		switch {
		case e.Test == "" && e.Action == "pass":
			fmt.Fprintf(out, "ok  \t%s\t%.1fs\n", e.Package, e.Elapsed)
		case e.Test == "" && e.Action == "fail":
			// Tests that never ended hold the news of a panic or a timeout.
			for unfinished, said := range output {
				if unfinished[0] == e.Package {
					fmt.Fprint(out, said)
				}
			}
			fmt.Fprint(out, text)
			counts["failed packages"]++
		case e.Action == "fail":
			fmt.Fprint(out, text)
			fmt.Fprintf(&causes, "\nFailed, %s in %s\n", e.Test, e.Package)
			for _, said := range logLine.FindAllString(text, mostCauses) {
				fmt.Fprintf(&causes, "  %.300s\n", strings.TrimSpace(said))
			}
		case e.Action == "skip" && e.Test != "":
			reason := "no reason given"
			if logged := logLine.FindAllStringSubmatch(text, -1); logged != nil {
				reason = logged[len(logged)-1][1]
			}
			if skips[reason] == nil {
				skips[reason] = map[string]int{}
			}
			skips[reason][e.Package]++
		}
		if e.Test != "" {
			counts[e.Action]++
		}
	}

	for _, reason := range slices.Sorted(maps.Keys(skips)) {
		fmt.Fprintf(out, "\nSkipped, %s\n", reason)
		for _, suite := range slices.Sorted(maps.Keys(skips[reason])) {
			fmt.Fprintf(out, "  %s (%d)\n", suite, skips[reason][suite])
		}
	}
	fmt.Fprint(out, &causes)
	if skipsFail && len(skips) > 0 {
		fmt.Fprintln(out, "\nUnder CI=true a skip is a failure.")
	}
	// A package that does not build has no test to count.
	failed := max(counts["fail"], counts["failed packages"])
	fmt.Fprintf(out, "\n%d passed, %d failed, %d skipped\n", counts["pass"], failed, counts["skip"])
	return failed == 0 && (!skipsFail || len(skips) == 0)
}
