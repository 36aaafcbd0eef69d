package outbound

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testkind"
)

func call(ctx context.Context, client *http.Client, method, url string) (int, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(map[string]string{http.MethodPost: "body"}[method]))
	if err != nil {
		return 0, err
	}
	req.Header.Set("Idempotency-Key", "key")
	resp, err := Do(client, req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return resp.StatusCode, err
}

func TestRequestWithIdempotencyKeyIsNotResentOnADeadConnection(t *testing.T) {
	t.Parallel()
	for _, method := range []string{http.MethodPost, http.MethodGet, http.MethodDelete} {
		for _, client := range []*http.Client{Guarded(loopback), Trusted(0)} {
			var effects atomic.Int32
			url := kit.Serve(t, func(_ http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/pay" {
					effects.Add(1)
					panic(http.ErrAbortHandler)
				}
			})
			_, err := call(t.Context(), client, method, url+"/warm-up")
			testkind.Want(t, err, "done")
			_, err = call(t.Context(), client, method, url+"/pay")
			testkind.Want(t, err, "connection_lost unknown")
			if effects.Load() != 1 {
				t.Errorf("%s took effect %d times", method, effects.Load())
			}
		}
	}
}

func TestFailureSaysWhetherAnythingWasSentAndHidesTheURL(t *testing.T) {
	t.Parallel()
	untrusted := httptest.NewTLSServer(nil)
	defer untrusted.Close()
	cases := []struct{ url, outcome, cause string }{
		{"http://127.0.0.1:" + kit.HoldPort(t).Number, "unreachable retry", "refused"},
		{untrusted.URL, "unreachable retry", "certificate"},
		{strings.Replace(kit.Serve(t, nil), "http", "https", 1), "unreachable retry", "not https"},
		{kit.Serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), "connection_lost unknown", "closed"},
		{kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", "%zz"+r.RequestURI)
			w.WriteHeader(http.StatusFound)
		}), "connection_lost unknown", "not valid HTTP"},
		{kit.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Long", strings.Repeat("x", 2*maxHeaderBytes))
		}), "connection_lost unknown", "not valid HTTP"},
	}
	for _, c := range cases {
		_, err := call(t.Context(), Guarded(loopback), http.MethodGet, c.url+"/hush?token=hush")
		testkind.Want(t, err, c.outcome)
		if strings.Contains(err.Error(), "hush") || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("got %q, want %q and no part of the URL", err, c.cause)
		}
	}
}

func TestCancelledCallReturnsAndKeepsTheContextsError(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	url := kit.Serve(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	_, err := call(ctx, Trusted(0), http.MethodGet, url)
	testkind.Want(t, err, "connection_lost unknown")
	if !errors.Is(err, context.Canceled) || !strings.HasSuffix(err.Error(), "the call was cancelled") {
		t.Errorf("got %q", err)
	}
	_, err = call(ctx, Trusted(0), http.MethodGet, url)
	testkind.Want(t, err, "unreachable retry")
}

func TestRequestCarriesTheTraceAndAnEncodedQuery(t *testing.T) {
	t.Parallel()
	const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	url := kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Traceparent") == trace && r.URL.RawQuery == "q=%ED%95%9C%20b&r=%2F" {
			w.WriteHeader(http.StatusAccepted)
		}
	})
	for _, client := range []*http.Client{Guarded(loopback), Trusted(0)} {
		if status, err := call(WithTrace(t.Context(), trace), client, http.MethodGet, url+"?q=한 b&r=%2F"); status != http.StatusAccepted {
			t.Errorf("got %d, %v", status, err)
		}
	}
}

func TestAFullWorkerReusesItsConnections(t *testing.T) {
	t.Parallel()
	const slots = 200
	var arrived sync.WaitGroup
	var dials atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		arrived.Done()
		arrived.Wait()
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			dials.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	client := Trusted(0)
	for range 2 {
		arrived.Add(slots)
		var calls sync.WaitGroup
		for range slots {
			calls.Go(func() {
				if _, err := call(t.Context(), client, http.MethodGet, server.URL); err != nil {
					t.Error(err)
					arrived.Done()
				}
			})
		}
		calls.Wait()
	}
	// net/http drops a connection now and then on a busy machine.
	if dials.Load() > slots*3/2 {
		t.Errorf("%d connections for two rounds of %d calls", dials.Load(), slots)
	}
}

func TestCheckURLWantsAnAbsoluteHTTPURL(t *testing.T) {
	t.Parallel()
	for url, valid := range map[string]bool{
		"https://example.com": true, "HTTP://[::1]:8080/a b?c#d": true, "http://user:hush@example.com/": true,
		"": false, "example.com/hush": false, "/hush": false, "ftp://example.com": false, "http://": false, "http://:80": false,
		"http:hush": false, "http://example.com:99999": false, "http://example.com/hush\n": false, "http://example.com/%hush": false,
		"http://example.com/" + strings.Repeat("x", maxURLBytes): false,
	} {
		if err := CheckURL(url); (err == nil) != valid || err != nil && strings.Contains(err.Error(), "hush") {
			t.Errorf("CheckURL(%.50q) = %v", url, err)
		}
	}
}

func TestReadAllStopsAtItsLimit(t *testing.T) {
	t.Parallel()
	if got, err := ReadAll(strings.NewReader("abc"), 3); string(got) != "abc" || err != nil {
		t.Errorf("at the limit: %q, %v", got, err)
	}
	if got, err := ReadAll(strings.NewReader("abcd"), 3); string(got) != "abc" || !errors.Is(err, ErrTooLarge) {
		t.Errorf("over the limit: %q, %v", got, err)
	}
}
