// Smoke runs one echo job through the deployment at a URL. It takes an API key
// from SLUICE_KEY, or else SLUICE_ADMIN_KEY.
package main

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
)

// patience covers a new stack's first schedule and cold starts.
const patience = 3 * time.Minute

func main() {
	if len(os.Args) != 2 || !strings.HasPrefix(os.Args[1], "http") {
		fmt.Fprintln(os.Stderr, "usage: SLUICE_KEY=KEY make smoke URL=https://HOST/prod")
		os.Exit(2)
	}
	key := cmp.Or(os.Getenv("SLUICE_KEY"), os.Getenv("SLUICE_ADMIN_KEY"))
	err := smoke(kit.Client{URL: strings.TrimRight(os.Args[1], "/"), Key: strings.TrimSpace(key)})
	if refusal, ok := errors.AsType[*kit.Refusal](err); ok && refusal.Status == http.StatusUnauthorized {
		err = errors.New("401 Unauthorized: set SLUICE_KEY to an API key; the stack's output ReadAdminKey prints the first")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "smoke:", err)
		os.Exit(1)
	}
}

func smoke(c kit.Client) error {
	start, input := time.Now(), `"`+rand.Text()+`"`
	var j job.Job
	if err := c.Call(http.MethodPost, "/v1/jobs", `{"kind":"echo","deadline":"5m","keep":"1h","input":`+input+`}`, &j); err != nil {
		return fmt.Errorf("submitting a job: %w", err)
	}
	for id := j.ID; !j.State.Final(); {
		status := string(j.State)
		if j.Waiting != nil {
			status += " (" + string(j.Waiting.Reason) + ")"
		}
		if time.Since(start) > patience {
			return fmt.Errorf("job %s is still %s; see docs/runbook.md", id, status)
		}
		fmt.Printf("job %s is %s\n", id, status)
		j = job.Job{}
		if err := c.Call(http.MethodGet, "/v1/jobs/"+id+"?wait=10s", nil, &j); err != nil {
			return fmt.Errorf("reading job %s: %w", id, err)
		}
	}
	if j.State != job.Done {
		return fmt.Errorf("job %s is %s: %s", j.ID, j.State, kit.Encode(j.Error))
	}
	if string(j.Result) != input {
		return fmt.Errorf("job %s returned %s, not its input %s", j.ID, j.Result, input)
	}
	fmt.Printf("job %s is done after %v\n", j.ID, time.Since(start).Round(time.Millisecond))

	// A stream takes another path through API Gateway, and another reply format.
	events, err := c.Try(http.MethodGet, "/v1/jobs/"+j.ID+"/events", nil)
	if err != nil {
		return err
	}
	if !bytes.Contains(events.Body, []byte("\ndata:")) || !bytes.Contains(events.Body, []byte(`"done"`)) {
		return fmt.Errorf("the events of job %s do not say that it is done: %d %.200q", j.ID, events.Status, events.Body)
	}
	fmt.Println("its event stream says so too")
	return nil
}
