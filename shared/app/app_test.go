package app_test

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/app"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/kinds/echo"
	"github.com/sluiceq/sluice/shared/job"
)

func TestSubmitFromGoRunsOnTheMemoryRedis(t *testing.T) {
	t.Parallel()
	url, stop, err := app.MemoryRedis()
	kit.Check(t, err)
	t.Cleanup(stop)
	server := testapp.Start(t, testapp.SettingsOn(t, url))
	id, err := server.App.Submit(t.Context(), job.Request{Kind: "echo", Input: json.RawMessage("{\n\"n\": 12345678901234567890\n}")})
	kit.Check(t, err)
	if result := server.Await(id, job.Done).Result; string(result) != `{"n":12345678901234567890}` {
		t.Errorf("the result is %s", result)
	}
	_, err = server.App.Submit(t.Context(), job.Request{Kind: "echo", Input: json.RawMessage(`{`)})
	if fault, ok := errors.AsType[*job.FieldError](err); !ok || fault.Field != "input" {
		t.Errorf("broken JSON gives %v", err)
	}
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	good := testapp.SettingsOn(t, "redis://127.0.0.1:1")
	for want, start := range map[string]func() (*app.App, error){
		"REDIS_URL is not set": func() (*app.App, error) { return app.New(config.Settings{}) },
		"config.Load":          func() (*app.App, error) { return app.New(config.Settings{RedisURL: good.RedisURL}) },
		`named "echo"`:         func() (*app.App, error) { return app.New(good, echo.Kind) },
		"REDIS_URL: ":          func() (*app.App, error) { return app.New(testapp.SettingsOn(t, "redis://:hunter2@bad host")) },
	} {
		if _, err := start(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// everywhere claims to listen on every address, and listens on none.
type everywhere struct{ net.Listener }

func (everywhere) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 8000} }

func TestServeBeyondLoopbackNeedsAnAdminKey(t *testing.T) {
	t.Parallel()
	sluice, err := app.New(testapp.SettingsOn(t, "redis://127.0.0.1:1"))
	kit.Check(t, err)
	defer sluice.Close()
	if err := sluice.Serve(context.Background(), everywhere{}); err == nil || !strings.Contains(err.Error(), "SLUICE_ADMIN_KEY") {
		t.Errorf("got %v", err)
	}
}
