// The bench command measures Sluice beside BullMQ and Celery, and prints the
// tables of docs/performance.md. Run it with make bench, which installs the peers.
package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	if len(os.Args) == 4 && os.Args[1] == "drive" {
		return driveSluice(os.Args[2], os.Args[3])
	}
	runs := flag.Int("runs", 5, "how many times to run each measure")
	only := flag.String("only", "peers,python,lone,backlog,steps,mail,openai,embedded,spreadsheet", "which parts to run")
	bullmq := flag.String("bullmq", "", "BullMQ's driver, beside its node_modules; empty leaves BullMQ out")
	python := flag.String("python", "", "a Python that has celery and redis; empty leaves Celery out")
	earlier := flag.String("earlier", "", "the server's command that mail and openai are compared with; empty builds the last release")
	flag.Parse()

	self, err := os.Executable()
	if err != nil {
		return err
	}
	systems := []system{{"Sluice", []string{self, "drive"}, workloadJobs}}
	if *bullmq != "" {
		systems = append(systems, system{"BullMQ", []string{"node", *bullmq}, workloadJobs})
	}
	var celery *system
	if *python != "" {
		celery = &system{"Celery", []string{*python, "infra/test/bench/peers/celery_driver.py"}, celeryJobs}
		systems = append(systems, *celery)
	}
	parts := map[string]func() error{
		"peers":       func() error { return comparePeers(systems, *runs) },
		"python":      func() error { return comparePython(systems[0], celery, *runs) },
		"lone":        func() error { return compareLone(*runs) },
		"backlog":     func() error { return compareBacklogs(systems[0], *runs) },
		"steps":       func() error { return measureSteps(*runs) },
		"mail":        func() error { return withEarlier(*earlier, *runs, compareMail) },
		"openai":      func() error { return withEarlier(*earlier, *runs, compareOpenAI) },
		"embedded":    func() error { return measureEmbedded(*runs) },
		"spreadsheet": func() error { return measureSpreadsheet(*runs) },
	}
	for name := range strings.SplitSeq(*only, ",") {
		if parts[name] == nil {
			return fmt.Errorf("-only: there is no part %q", name)
		}
		if err := parts[name](); err != nil {
			return err
		}
		fmt.Println()
	}
	return nil
}
