// The local command runs all of Sluice in one process.
package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sluiceq/sluice/shared/app"
	"github.com/sluiceq/sluice/shared/config"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		stop() // A second Ctrl-C ends the process at once.
		fmt.Println("Handing running jobs back…")
	})
	if err := run(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "sluice:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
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

// addEchoProvider serves the stand-in on a port of its own, as the provider "llm".
func addEchoProvider(file *config.File) (stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: echoProvider(), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }()
	file.Providers = map[string]config.Provider{"llm": {URL: "http://" + listener.Addr().String() + "/v1", Limits: file.Queues["llm"]}}
	return func() { _ = server.Close() }, nil
}
