// Smoke runs one echo job through the deployment at a URL. It takes an API key
// from SLUICE_KEY, or else SLUICE_ADMIN_KEY.
package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"
)

// patience covers a new stack's first schedule and cold starts.
const patience = 3 * time.Minute

func main() {
	if len(os.Args) != 2 || !strings.HasPrefix(os.Args[1], "http") {
		fmt.Fprintln(os.Stderr, "usage: SLUICE_KEY=KEY make smoke URL=https://HOST/prod")
		os.Exit(2)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	c := client{url: os.Args[1], key: cmp.Or(os.Getenv("SLUICE_KEY"), os.Getenv("SLUICE_ADMIN_KEY"))}
	err := smoke(ctx, c, os.Stdout)
	cancel()
	if err != nil {
		fmt.Fprintln(os.Stderr, "smoke:", err)
		os.Exit(1)
	}
}

type job struct {
	ID      string          `json:"id"`
	State   string          `json:"state"`
	Result  json.RawMessage `json:"result"`
	Error   json.RawMessage `json:"error"`
	Waiting struct {
		Reason string `json:"reason"`
	} `json:"waiting"`
}

func (j job) status() string {
	if j.Waiting.Reason != "" {
		return j.State + " (" + j.Waiting.Reason + ")"
	}
	return j.State
}

func smoke(ctx context.Context, c client, out io.Writer) error {
	start := time.Now()
	input := `"` + rand.Text() + `"`
	j, err := c.call(ctx, http.MethodPost, "/v1/jobs", `{"kind":"echo","deadline":"5m","keep":"1h","input":`+input+`}`)
	if err != nil {
		return err
	}
	for j.State == "queued" || j.State == "running" {
		fmt.Fprintf(out, "job %s is %s\n", j.ID, j.status())
		next, err := c.call(ctx, http.MethodGet, "/v1/jobs/"+j.ID+"?wait=10s", "")
		if errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("job %s is still %s; see docs/runbook.md", j.ID, j.status())
		}
		if err != nil {
			return err
		}
		j = next
	}
	if j.State != "done" {
		return fmt.Errorf("job %s is %s: %s", j.ID, j.State, j.Error)
	}
	if string(j.Result) != input {
		return fmt.Errorf("job %s returned %s, not its input %s", j.ID, j.Result, input)
	}
	fmt.Fprintf(out, "job %s is done after %v\n", j.ID, time.Since(start).Round(time.Millisecond))

	// A stream takes another path through API Gateway, and another reply format.
	events, err := c.fetch(ctx, http.MethodGet, "/v1/jobs/"+j.ID+"/events", "")
	if err != nil {
		return err
	}
	if !bytes.Contains(events, []byte("\ndata:")) || !bytes.Contains(events, []byte(`"done"`)) {
		return fmt.Errorf("the events of job %s do not say that it is done: %.200q", j.ID, events)
	}
	fmt.Fprintln(out, "its event stream says so too")
	return nil
}

type client struct{ url, key string }

func (c client) call(ctx context.Context, method, path, body string) (j job, err error) {
	reply, err := c.fetch(ctx, method, path, body)
	if err == nil && (json.Unmarshal(reply, &j) != nil || j.ID == "") {
		err = fmt.Errorf("%s %s: the reply is not a job: %.200q", method, path, reply)
	}
	return j, err
}

func (c client) fetch(ctx context.Context, method, path, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(c.url, "/")+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if key := strings.TrimSpace(c.key); key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode == http.StatusUnauthorized:
		return nil, fmt.Errorf("%s: set SLUICE_KEY to an API key; the stack's output ReadAdminKey prints the first", response.Status)
	case response.StatusCode >= http.StatusMultipleChoices:
		return nil, fmt.Errorf("%s %s: %s: %.500s", method, path, response.Status, reply)
	}
	return reply, nil
}
