// Package apptest runs the whole of Sluice for a test, and calls it over HTTP.
package apptest

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluiceq/sluice/shared/app"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/redistest"
	"github.com/sluiceq/sluice/shared/job"
)

// Patience is how long a test waits for something that should happen at once, even on a busy machine.
const Patience = 90 * time.Second

// Settings are the defaults on a Redis and a folder of the test's own, whatever
// the environment says. Jobs may reach loopback, where the test's servers are.
func Settings(t testing.TB) config.Settings {
	t.Helper()
	return SettingsOn(t, redistest.Any(t))
}

// SettingsOn is Settings for a Redis that the test has started itself.
func SettingsOn(t testing.TB, redisURL string) config.Settings {
	return config.Settings{
		Namespace: "sluice", RedisURL: redisURL, DataDir: t.TempDir(), AllowNets: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")},
		ResultTTLSec: 86400, Lease: 15 * time.Second, IOSlots: 200, CPUSlots: 1,
	}
}

// Server is a running app. Its embedded Client uses the admin key, if there is one.
type Server struct {
	Client
	App *app.App
	// Stop shuts it down as Ctrl-C does, and waits. The end of the test does too.
	Stop func()
}

// Start serves an app on a loopback port. Several may share their settings.
func Start(t testing.TB, settings config.Settings, kinds ...job.Definition) *Server {
	t.Helper()
	sluice, err := app.New(settings, kinds...)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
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
	return &Server{Client: Client{T: t, URL: "http://" + listener.Addr().String(), Key: settings.AdminKey}, App: sluice, Stop: stop}
}

// Client calls the API, and fails the test when it cannot.
type Client struct {
	T   testing.TB
	URL string
	Key string
}

// As is the same client with another key.
func (c Client) As(key string) Client {
	c.Key = key
	return c
}

// Reply is a whole answer.
type Reply struct {
	t      testing.TB
	Status int
	Header http.Header
	Body   []byte
}

// Do sends a request. body is nil, text to send as it is, or a value to send as
// JSON. headers are names and values in turn.
func (c Client) Do(method, path string, body any, headers ...string) Reply {
	c.T.Helper()
	text, isText := body.(string)
	if !isText && body != nil {
		encoded, err := strictjson.Encode(body)
		if err != nil {
			c.T.Fatal(err)
		}
		text = string(encoded)
	}
	request, err := http.NewRequest(method, c.URL+path, strings.NewReader(text))
	if err != nil {
		c.T.Fatal(err)
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if c.Key != "" {
		request.Header.Set("Authorization", "Bearer "+c.Key)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		c.T.Fatal(err)
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		c.T.Fatal(err)
	}
	return Reply{t: c.T, Status: response.StatusCode, Header: response.Header, Body: content}
}

// Want fails the test unless the reply has the status.
func (r Reply) Want(status int) Reply {
	r.t.Helper()
	if r.Status != status {
		r.t.Fatalf("status %d, want %d: %.2000s", r.Status, status, r.Body)
	}
	return r
}

// Into decodes the reply's JSON.
func (r Reply) Into(value any) {
	r.t.Helper()
	if err := json.Unmarshal(r.Body, value); err != nil {
		r.t.Fatalf("%v in %.2000s", err, r.Body)
	}
}

// Submit posts a job that must be accepted as new.
func (c Client) Submit(request any) (accepted job.Job) {
	c.T.Helper()
	c.Do(http.MethodPost, "/v1/jobs", request).Want(http.StatusAccepted).Into(&accepted)
	return accepted
}

// Job reads a job that must exist.
func (c Client) Job(id string) (found job.Job) {
	c.T.Helper()
	c.Do(http.MethodGet, "/v1/jobs/"+id, nil).Want(http.StatusOK).Into(&found)
	return found
}

// Await waits until a job is in a state. Another final state fails the test at once.
func (c Client) Await(id string, state job.State) (found job.Job) {
	c.T.Helper()
	Eventually(c.T, "job "+id+" is "+string(state), func() bool {
		c.T.Helper()
		if found = c.Job(id); found.State != state && found.State.Final() {
			c.T.Fatalf("job %s is %s, want %s: %+v", id, found.State, state, found.Error)
		}
		return found.State == state
	})
	return found
}

// Eventually waits until holds is true.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
