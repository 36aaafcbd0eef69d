package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/stack"
	"github.com/sluiceq/sluice/shared/client"
)

const textsALine = 800

// economyCase is some batches of the same lines, submitted together.
type economyCase struct {
	name, line     string
	batches, lines int
}

func chatLine(prompt string) string {
	return fmt.Sprintf(`{"kind":"llm.chat","input":{"model":"any","messages":[{"role":"user","content":%q}]}}`+"\n", prompt)
}

// reportEconomy measures the worker that loads and carries economy batches: the usual one, and the largest lines that go.
func reportEconomy(binaries string) error {
	fmt.Print("| Economy batches | A worker's peak memory, MB | Target |\n|---|---|---|\n")
	for _, c := range []economyCase{
		{"One of 100,000 short prompts", chatLine(strings.Repeat("word ", 50)), 1, 100_000},
		{"Eight of 18 prompts of 3.9 MB", chatLine(strings.Repeat("x", 3_900_000)), 8, 18},
		{"Twelve of four lines with 15 MB of vectors", `{"kind":"llm.embed","input":{"model":"any","input":["a"` + strings.Repeat(`,"a"`, textsALine-1) + "]}}\n", 12, 4},
	} {
		b, err := c.run(binaries)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		fmt.Printf("| %s | %.0f | %s |\n", c.name, b.peakMB, atMost(b.peakMB, float64(b.workerMB)))
	}
	fmt.Println()
	return nil
}

func answerInBulk(call fakeprovider.Call) fakeprovider.Reply {
	if !call.Embed {
		return fakeprovider.Reply{Text: strings.Repeat("word ", 50)}
	}
	return fakeprovider.Reply{ByHand: func(w http.ResponseWriter, _ *http.Request) {
		vectors := make([]string, textsALine)
		for i := range vectors {
			vectors[i] = fmt.Sprintf(`{"index":%d,"embedding":[%s1]}`, i, strings.Repeat("0.012345678,", 1535))
		}
		fmt.Fprintf(w, `{"data":[%s]}`, strings.Join(vectors, ","))
	}}
}

func (c economyCase) run(binaries string) (b bill, _ error) {
	provider := fakeprovider.Start(answerInBulk)
	defer provider.Close()
	s, stop, err := deploy(binaries, provider.URL())
	if err != nil {
		return b, err
	}
	defer stop()
	s.Schedule(stack.Dispatcher, time.Minute)
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	api := client.Client{URL: s.Client.URL, Key: s.Client.Key, HTTP: &http.Client{Transport: s}}
	made := make([]client.Batch, c.batches)
	pause := func(paused bool) error {
		return api.Do(ctx, http.MethodPatch, "/v1/queues/llm", map[string]bool{"paused": paused}, nil)
	}
	// So that their carriers work at the same time.
	if err := pause(true); err != nil {
		return b, err
	}
	for i := range made {
		if made[i], err = api.SubmitBatch(ctx, strings.NewReader(strings.Repeat(c.line, c.lines)), client.BatchOptions{Economy: true}); err != nil {
			return b, err
		}
	}
	if err := pause(false); err != nil {
		return b, err
	}
	for _, batch := range made {
		if batch, err = api.WaitBatch(ctx, batch.ID, func(client.Batch) {}); err != nil || batch.Counts.Done != c.lines {
			return b, fmt.Errorf("%+v: %w\n%s", batch, err, troubleIn(s.Log.Name()))
		}
	}
	for _, call := range provider.Calls() {
		if call.Batch == "" {
			return b, fmt.Errorf("%s ran live", call.JobID)
		}
	}
	// A worker's figures come when it ends.
	for len(s.Running(stack.Worker)) > 0 && ctx.Err() == nil {
		time.Sleep(100 * time.Millisecond)
	}
	b.workerMB = s.Functions[stack.Worker].MemoryMB
	b.addInvocations(s)
	return b, ctx.Err()
}
