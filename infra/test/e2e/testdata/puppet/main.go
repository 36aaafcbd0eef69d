// The puppet command is Sluice with one more kind, whose handler ignores
// cancellation and does what a test's server tells it.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"

	"github.com/sluiceq/sluice/shared/app"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

type input struct {
	URL string `json:"url"`
}

// move is one order. The first with a result is the last.
type move struct {
	Progress      float64
	Delta, Result string
}

var puppet = job.Kind[input, string]{
	Name: "puppet",
	Run: func(_ context.Context, run job.Run, in input) (string, error) {
		orders, err := http.Get(in.URL)
		if err != nil {
			return "", err
		}
		defer orders.Body.Close()
		for decoder := json.NewDecoder(orders.Body); ; {
			var next move
			if err := decoder.Decode(&next); err != nil || next.Result != "" {
				return next.Result, err
			}
			run.Progress(next.Progress)
			run.Delta(next.Delta)
		}
	},
}

func main() { log.Fatal(serve()) }

func serve() error {
	settings, err := config.Load()
	if err != nil {
		return err
	}
	sluice, err := app.New(settings, puppet)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", settings.Addr)
	if err != nil {
		return err
	}
	fmt.Printf("Sluice is listening on http://%[1]s\ncurl http://%[1]s/healthz\n", listener.Addr())
	return sluice.Serve(context.Background(), listener)
}
