// Words is all of Sluice with kinds of its own. Its arguments are serve, worker, or words to count.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/sluiceq/sluice/shared/app"
	"github.com/sluiceq/sluice/shared/client"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

type Text struct {
	Text string `json:"text"`
}

var Count = job.Kind[Text, int]{
	Name:    "words.count",
	Timeout: 2 * time.Hour,
	Validate: func(in Text) error {
		if in.Text == "" {
			return job.Invalid("text", "is required")
		}
		return nil
	},
	Run: func(_ context.Context, run job.Run, in Text) (int, error) {
		run.Progress(0.5)
		return len(strings.Fields(in.Text)), nil
	},
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var err error
	switch args := strings.Join(os.Args[1:], " "); args {
	case "serve", "worker":
		err = run(ctx, args)
	default:
		err = count(ctx, args)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, role string) error {
	settings, err := config.Load()
	if err != nil {
		return err
	}
	if settings.RedisURL == "" && role == "serve" {
		url, stop, err := app.DurableRedis(settings.DataDir)
		if err != nil {
			return err
		}
		defer stop()
		settings.RedisURL = url
	}
	sluice, err := app.New(settings, Count)
	if err != nil {
		return err
	}
	defer sluice.Close()
	if role == "worker" {
		return sluice.Work(ctx)
	}
	listener, err := net.Listen("tcp", settings.Addr)
	if err != nil {
		return err
	}
	fmt.Printf("listening on http://%s\n", listener.Addr())
	return sluice.Serve(ctx, listener)
}

func count(ctx context.Context, text string) error {
	api := client.New() // SLUICE_URL and SLUICE_KEY
	input, _ := json.Marshal(Text{text})
	submitted, err := api.Submit(ctx, job.Request{Kind: Count.Name, Input: input})
	if err != nil {
		return err
	}
	var words int
	if err := api.Result(ctx, submitted.ID, &words); err != nil {
		return err
	}
	fmt.Println(words, "words")
	return nil
}
