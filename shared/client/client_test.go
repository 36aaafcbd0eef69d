package client_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/client"
	"github.com/sluiceq/sluice/shared/job"
)

// spell streams a file letter by letter, and gives it whole.
var spell = job.Kind[string, string]{
	Name: "spell", Sources: func(source string) []job.Source { return []job.Source{{URL: source}} },
	Run: func(ctx context.Context, run job.Run, source string) (string, error) {
		file, err := run.Open(ctx, source, 100)
		if err != nil {
			return "", err
		}
		defer file.Close()
		text, err := io.ReadAll(file)
		for _, letter := range string(text) {
			run.Delta(string(letter))
		}
		return string(text), err
	},
}

func start(t *testing.T) (*client.Client, *testapp.Server) {
	t.Parallel()
	settings := testapp.Settings(t)
	settings.AdminKey = "the-admin-key-of-this-test"
	server := testapp.Start(t, settings, spell)
	return &client.Client{URL: server.URL + "/", Key: settings.AdminKey}, server
}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestJobGoesThroughANetworkThatLosesEveryOtherReplyAndCutsStreams(t *testing.T) {
	api, server := start(t)
	var calls atomic.Int64
	api.HTTP = &http.Client{Transport: transport(func(r *http.Request) (*http.Response, error) {
		if strings.HasPrefix(r.URL.Path, "/blobs/") && r.Header.Get("Authorization") != "" {
			t.Error("a signed link got the key")
		}
		response, err := http.DefaultTransport.RoundTrip(r)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		if calls.Add(1)%2 == 1 {
			return nil, io.ErrUnexpectedEOF
		}
		body := kit.Must(io.ReadAll(response.Body))
		if response.Body = io.NopCloser(bytes.NewReader(body)); strings.HasSuffix(r.URL.Path, "/events") && len(body) > 250 {
			response.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body[:250]), iotest.ErrReader(io.ErrUnexpectedEOF)))
		}
		return response, nil
	})}
	const text = "한글\n and tea"
	source := kit.Must(api.Upload(t.Context(), client.Upload{Content: strings.NewReader(text), Tenant: "acme"}))
	id := kit.Must(api.Submit(t.Context(), job.Request{Kind: "spell", Tenant: "acme", Input: kit.Encode(source)})).ID
	var result, streamed string
	kit.Check(t, api.Result(t.Context(), id, &result))
	var last client.Event
	for event, err := range api.Follow(t.Context(), id) {
		kit.Check(t, err)
		streamed, last = streamed+event.Text, event
	}
	var listed struct{ Jobs []job.Job }
	if server.Get("/v1/jobs", &listed); result != text || streamed != text || last.State != job.Done || len(listed.Jobs) != 1 {
		t.Errorf("%d jobs gave %q, streamed %q, and ended with %+v", len(listed.Jobs), result, streamed, last)
	}
}

func errOf[T any](_ T, err error) error { return err }

func TestErrorsCanBeMatched(t *testing.T) {
	api, server := start(t)
	ctx := t.Context()
	later := kit.Must(api.Submit(ctx, job.Request{Kind: "echo", Input: kit.Encode(1), Delay: job.Duration(time.Hour)})).ID
	var monitor struct{ Key string }
	kit.Check(t, api.Do(ctx, http.MethodPost, "/v1/keys", map[string]string{"role": "monitor"}, &monitor))
	answering := func(status int) *client.Client {
		return &client.Client{URL: kit.Serve(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "<html>", status) }), Patience: -1}
	}
	brief, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	for want, err := range map[error]error{
		client.ErrInvalid:        errOf(api.Submit(ctx, job.Request{Kind: "none"})),
		client.ErrUnauthorized:   errOf((&client.Client{URL: server.URL}).Job(ctx, later)),
		client.ErrForbidden:      errOf((&client.Client{URL: server.URL, Key: monitor.Key}).Job(ctx, later)),
		client.ErrNotFound:       errOf(api.Job(ctx, "../queues")),
		client.ErrConflict:       errOf(api.Retry(ctx, later)),
		client.ErrBusy:           errOf(answering(429).Job(ctx, later)),
		client.ErrUnavailable:    errOf(answering(502).Job(ctx, later)),
		context.DeadlineExceeded: errOf(api.Wait(brief, later)),
	} {
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	if refusal, ok := errors.AsType[*client.Error](errOf(api.Submit(ctx, job.Request{Kind: "none"}))); !ok || refusal.Status != 422 || refusal.Field != "kind" {
		t.Errorf("got %+v", refusal)
	}
	kit.Must(api.Cancel(ctx, later))
	if cause, ok := errors.AsType[*job.Error](api.Result(ctx, later, nil)); !ok || cause.Code != "cancelled" {
		t.Errorf("a cancelled job's result gives %v", cause)
	}
	for _, err := range api.Follow(ctx, "none") {
		if !errors.Is(err, client.ErrNotFound) {
			t.Errorf("following no job gives %v", err)
		}
	}
}
