package main

import (
	"fmt"
	"net/http"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
)

const callsInTurn = 300

// compareOpenAI measures what the OpenAI routes add to a call of an instant provider.
func compareOpenAI(dir string, before, now []string, runs int) error {
	provider := fakeprovider.Start(nil)
	defer provider.Close()
	const prices = "prices: {m: {input: 0.4, output: 1.6, max_output: 1000}}"
	cases := []struct {
		name, path, prices string
		command            []string
		added              samples
	}{
		{name: "Chat, earlier", path: "/chat/completions", command: before},
		{name: "Chat", path: "/chat/completions", command: now},
		{name: "Chat, under a budget", path: "/chat/completions", command: now, prices: prices},
		{name: "Responses, under a budget", path: "/responses", command: now, prices: prices},
	}
	for range runs {
		for i, c := range cases {
			added, err := addedToCall(c.command, dir, provider.URL(), c.path, c.prices)
			if err != nil {
				return err
			}
			cases[i].added = append(c.added, added)
		}
	}
	fmt.Println("| Route | Adds (ms) | ÷ earlier |\n|---|---|---|")
	for _, c := range cases {
		fmt.Printf("| %s | %s | %.2f |\n", c.name, c.added, c.added.median()/cases[0].added.median())
	}
	return nil
}

// addedToCall gives the median of calls through Sluice less that of the same calls made directly, in ms.
func addedToCall(command []string, dir, providerURL, path, prices string) (float64, error) {
	s, err := startConfigured(command, dir, fmt.Sprintf("providers: {llm: {url: %q, %s}}", providerURL, prices))
	if err != nil {
		return 0, err
	}
	defer s.close()
	if prices != "" {
		err = s.Call(http.MethodPut, "/v1/tenants/default", object{"daily_budget_usd": 100, "models": []string{"m"}}, nil)
	}
	var took [2]samples
	for call := 0; call < 2*callsInTurn && err == nil; call++ {
		began := time.Now()
		err = s.Call(http.MethodPost, []string{providerURL, "/openai/v1"}[call%2]+path, `{"model":"m","input":"hi","messages":[{"role":"user","content":"hi"}]}`, nil)
		took[call%2] = append(took[call%2], time.Since(began).Seconds()*1000)
	}
	if err != nil {
		return 0, err
	}
	return took[1].median() - took[0].median(), nil
}
