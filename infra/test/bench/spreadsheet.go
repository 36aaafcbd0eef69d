package main

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
)

// sheetCase is one way to run sluice batch.
type sheetCase struct {
	rows    int
	economy bool
}

// sheetFigures has the peak memory of the command, and of the server with its workers.
type sheetFigures struct{ microsPerRow, commandMB, serverMB float64 }

// measureSpreadsheet takes rows from CSV to CSV through an instant provider.
// Each row has about 200 bytes.
func measureSpreadsheet(runs int) error {
	dir, err := os.MkdirTemp("", "sluice-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := kit.BuildRelease(dir, "./infra/sluice"); err != nil {
		return err
	}
	cases := []sheetCase{{rows: 10_000}, {rows: 100_000}, {rows: 100_000, economy: true}}
	var perRow, command, server [3]samples
	for range runs {
		for i, c := range cases {
			got, err := c.run(dir)
			if err != nil {
				return err
			}
			perRow[i], command[i], server[i] = append(perRow[i], got.microsPerRow), append(command[i], got.commandMB), append(server[i], got.serverMB)
		}
	}
	fmt.Println("| CSV to CSV | 10,000 rows | 100,000 rows | The same in economy | Ratio | Target |\n|---|---|---|---|---|---|")
	fmt.Printf("| Time per row (µs), and 100,000 to 10,000 | %s | %s | %s | %s |\n", perRow[0], perRow[1], perRow[2], atMost(1.5)(perRow[1].median()/perRow[0].median()))
	fmt.Printf("| The command's peak memory (MB), and 100,000's to 200 | %s | %s | %s | %s |\n", command[0], command[1], command[2], atMost(1)(command[1].median()/200))
	fmt.Printf("| The server's peak memory (MB), and economy's to 512 | %s | %s | %s | %s |\n", server[0], server[1], server[2], atMost(1)(server[2].median()/512))
	return nil
}

// run uses the sluice that is built in dir, with a server, a Redis and a provider of its own.
func (c sheetCase) run(dir string) (got sheetFigures, err error) {
	provider := fakeprovider.Start(nil)
	defer provider.Close()
	sluice, in, out := filepath.Join(dir, "sluice"), filepath.Join(dir, "in.csv"), filepath.Join(dir, "out.csv")
	config := fmt.Sprintf("providers: {llm: {url: %q, prices: {m: {input: 0.4, output: 1.6}}, batch: {poll: 1s}}}", provider.URL())
	s, err := startConfigured([]string{sluice, "serve"}, dir, config)
	if err != nil {
		return got, err
	}
	defer s.close()
	if err := writeReviews(in, c.rows); err != nil {
		return got, err
	}
	command := exec.Command(sluice, "batch", in, "--out", out, "--model", "m", "--prompt", "Translate: {{text}}", "--max-tokens", "200")
	if c.economy {
		command.Args = append(command.Args, "--economy")
	}
	command.Env = kit.Environment("SLUICE_URL=" + s.URL)
	began := time.Now()
	peak, err := peakOf(command)
	took := time.Since(began)
	if err != nil {
		return got, err
	}
	if inBatch := slices.DeleteFunc(provider.Calls(), func(call fakeprovider.Call) bool { return call.Batch == "" }); c.economy && len(inBatch) != c.rows {
		return got, fmt.Errorf("only %d rows went through the provider's batches", len(inBatch))
	}
	serverPeak, err := peakBytes(s.process.Process.Pid)
	return sheetFigures{float64(took.Microseconds()) / float64(c.rows), float64(peak) / 1e6, float64(serverPeak) / 1e6}, cmp.Or(err, checkAnswers(out, c.rows))
}

// peakOf watches a command to its end. The kernel's own figure at the end would include this process's memory.
func peakOf(command *exec.Cmd) (peak int64, err error) {
	var said strings.Builder
	command.Stderr = &said
	if err := command.Start(); err != nil {
		return 0, err
	}
	ended := make(chan error)
	go func() { ended <- command.Wait() }()
	for {
		select {
		case err := <-ended:
			if err != nil || peak == 0 {
				return 0, fmt.Errorf("%w:\n%s", cmp.Or(err, errors.New("its memory cannot be read here")), &said)
			}
			return peak, nil
		case <-time.After(10 * time.Millisecond):
			now, _ := peakBytes(command.Process.Pid) // It may just have ended.
			peak = max(peak, now)
		}
	}
}

func review(row int) string {
	return fmt.Sprint("Order ", row, strings.Repeat(", 배송이 빨라요 and it fits well", 5))
}

func writeReviews(path string, rows int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	text := bufio.NewWriter(file)
	fmt.Fprintln(text, "id,text")
	for row := range rows {
		fmt.Fprintf(text, "%07d,\"%s\"\n", row, review(row))
	}
	return cmp.Or(text.Flush(), file.Close())
}

// checkAnswers finds each row's own prompt as its answer, in order.
func checkAnswers(path string, rows int) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	reader := csv.NewReader(file)
	for row := -1; ; row++ {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) && row == rows {
			return nil
		} else if err != nil {
			return fmt.Errorf("after %d rows of the output: %w", row, err)
		}
		if row >= 0 && (cells[0] != fmt.Sprintf("%07d", row) || cells[2] != "Translate: "+review(row)) {
			return fmt.Errorf("row %d of the output is %q", row, cells)
		}
	}
}
