package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sluiceq/sluice/shared/app"
	"github.com/sluiceq/sluice/shared/config"
)

func serveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "serve",
		Short: "Run the API, the dashboard and the workers in one process",
		Long: `Run the API, the dashboard and the workers in one process, until Ctrl-C.

It needs no settings. These are the usual ones, and docs/configuration.md has all:
  SLUICE_ADDR       where to listen (127.0.0.1:8000)
  SLUICE_CONFIG     the configuration file
  SLUICE_ADMIN_KEY  turns authentication on
  REDIS_URL         a Redis, in place of the one in memory
  LLM_URL           a model server, in place of the echo provider`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			context.AfterFunc(ctx, func() {
				stop() // A second Ctrl-C ends the process at once.
				fmt.Println("Handing running jobs back…")
			})
			return serve(ctx)
		},
	}
}

func serve(ctx context.Context) error {
	settings, err := config.Load()
	if err != nil {
		return err
	}
	var notes []string
	if settings.RedisURL == "" {
		url, stop, err := app.MemoryRedis()
		if err != nil {
			return err
		}
		defer stop()
		settings.RedisURL = url
		notes = append(notes, "Redis is embedded and in memory: jobs are gone when this stops. Set REDIS_URL to keep them.")
	}
	if len(settings.File.Providers) == 0 {
		stop, err := addEchoProvider(&settings.File)
		if err != nil {
			return err
		}
		defer stop()
		notes = append(notes, "LLM jobs go to a built-in echo provider. Set LLM_URL for a real model.")
	}

	sluice, err := app.New(settings)
	if err != nil {
		return err
	}
	defer sluice.Close()
	listener, err := net.Listen("tcp", settings.Addr)
	if err != nil {
		return fmt.Errorf("SLUICE_ADDR: %w", err)
	}
	return sluice.Serve(ctx, &announcer{Listener: listener, announce: func() { greet(listener.Addr(), settings, notes) }})
}

// announcer greets at the first Accept, when the server has started and can no longer refuse to.
type announcer struct {
	net.Listener
	announce func()
}

func (a *announcer) Accept() (net.Conn, error) {
	if a.announce != nil {
		a.announce()
		a.announce = nil
	}
	return a.Listener.Accept()
}

func greet(address net.Addr, settings config.Settings, notes []string) {
	url, key := "http://"+address.String(), ""
	if settings.AdminKey != "" || settings.AdminKeySecret != "" {
		key = ` -H "Authorization: Bearer $SLUICE_ADMIN_KEY"`
	}
	fmt.Printf("Sluice is listening on %s, with its dashboard at %s/ui\n", url, url)
	for _, note := range notes {
		fmt.Println(note)
	}
	fmt.Printf("\nTry it:\n  curl %s/v1/jobs%s -d '{\"kind\":\"echo\",\"input\":{\"hello\":\"world\"}}'\n\n", url, key)
}
