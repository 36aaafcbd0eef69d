package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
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
SIGTERM first gives running jobs SLUICE_DRAIN (25s) to end.
Jobs, keys and schedules are kept in a folder, and are there at the next start.

It needs no settings. These are the usual ones, and docs/reference/configuration.md has all:
  SLUICE_ADDR       where to listen (127.0.0.1:8000)
  SLUICE_CONFIG     the configuration file
  SLUICE_ADMIN_KEY  turns authentication on
  SLUICE_DATA       the folder (.sluice)
  REDIS_URL         a Redis, in place of the embedded one
  LLM_URL           a model server, in place of the echo provider`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return serve(untilSignal(command.Context())) },
	}
}

func untilSignal(ctx context.Context) context.Context {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		stop() // A second Ctrl-C ends the process at once.
		fmt.Println("Stopping…")
	})
	return ctx
}

func serve(ctx context.Context) error {
	settings, err := config.Load()
	if err != nil {
		return err
	}
	var notes []string
	if settings.RedisURL == "" {
		if settings.RedisCluster || settings.RedisPasswordSecret != "" {
			return errors.New("REDIS_CLUSTER and REDIS_PASSWORD_SECRET describe a Redis of your own, but REDIS_URL is not set")
		}
		url, stop, err := app.DurableRedis(settings.DataDir)
		if err != nil {
			return err
		}
		defer stop()
		settings.RedisURL = url
		folder, _ := filepath.Abs(settings.DataDir)
		notes = append(notes, "Redis is embedded. Jobs, keys and schedules are kept in "+cmp.Or(folder, settings.DataDir))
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
