// Package testapp runs the whole of Sluice inside a test.
package testapp

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/app"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

// AnyRedis gives the URL of a real server where one is installed, and else of one in memory.
func AnyRedis(t testing.TB) string {
	t.Helper()
	if kit.RedisProgram() != "" {
		return kit.StartRedis(t).URL()
	}
	url, stop, err := app.MemoryRedis()
	kit.Check(t, err)
	t.Cleanup(stop)
	return url
}

// Settings are the defaults on a Redis and a folder of the test's own, whatever
// the environment says. Jobs may reach loopback, where the test's servers are.
func Settings(t testing.TB) config.Settings {
	t.Helper()
	return SettingsOn(t, AnyRedis(t))
}

// SettingsOn is Settings for a Redis that the test has started itself.
func SettingsOn(t testing.TB, redisURL string) config.Settings {
	return config.Settings{
		Namespace: "sluice", RedisURL: redisURL, DataDir: t.TempDir(), AllowNets: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")},
		ResultTTLSec: 86400, Lease: 15 * time.Second, IOSlots: 200, CPUSlots: 1, WorkerInputMB: 48, AcceptLoss: true,
	}
}

// Server is a running app. Its embedded Client uses the admin key, if there is one.
type Server struct {
	kit.Client
	App *app.App
	// Stop shuts it down as Ctrl-C does, and waits. The end of the test does too.
	Stop func()
}

// Start serves an app on a loopback port. Several may share their settings.
func Start(t testing.TB, settings config.Settings, kinds ...job.Definition) *Server {
	t.Helper()
	sluice, err := app.New(settings, kinds...)
	kit.Check(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	kit.Check(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- sluice.Serve(ctx, listener) }()
	stop := sync.OnceFunc(func() {
		cancel()
		if err := <-served; err != nil {
			t.Error(err)
		}
		sluice.Close()
	})
	t.Cleanup(stop)
	return &Server{Client: kit.Client{T: t, URL: "http://" + listener.Addr().String(), Key: settings.AdminKey}, App: sluice, Stop: stop}
}
