package api_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/api"
	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/kinds/echo"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/access"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

// startAPIAlone serves the API as its Lambda does, with no dispatcher beside it.
func startAPIAlone(t *testing.T, adminKey string, keyErr error) kit.Client {
	t.Helper()
	return startAPIOn(t, testapp.AnyRedis(t), t.TempDir(), adminKey, keyErr)
}

func startAPIOn(t *testing.T, redisURL, dataDir, adminKey string, keyErr error) kit.Client {
	t.Helper()
	kinds := kit.Must(submit.NewCatalog([]job.Definition{echo.Kind}, nil))
	redis := kit.Must(store.Open(store.Options{URL: redisURL, Namespace: "sluice"}))
	t.Cleanup(func() { _ = redis.Close() })
	jobs, keys := queue.New(redis, queue.Options{Lease: 15 * time.Second, Queues: kit.Must(kinds.Queues(config.File{}))}), access.New(redis)
	blobs := blob.NewFolder(dataDir, keys.LinkSecret)
	server := httptest.NewServer(api.New(api.Options{
		Options: web.Options{Access: keys, Deployed: true, Lease: jobs.Lease(), AdminKey: func(context.Context) (string, error) { return adminKey, keyErr }},
		Queue:   jobs, Blobs: blobs, Submit: submit.New(jobs, blobs, kinds, config.File{}, time.Hour),
	}))
	t.Cleanup(server.Close)
	return kit.Client{T: t, URL: server.URL, Key: adminKey}
}

// probeOperation calls an operation with made-up ids and no body.
func probeOperation(client kit.Client, pattern string) kit.Reply {
	client.T.Helper()
	method, path, _ := strings.Cut(regexp.MustCompile(`\{.*?\}`).ReplaceAllString(pattern, "nothing"), " ")
	return client.Do(method, path, nil)
}

// wantedRoles states the policy apart from the routes' own declarations.
func wantedRoles(pattern string) []string {
	switch pattern {
	case "GET /healthz", "GET /openapi.json":
		return nil
	case "PATCH /v1/queues/{name}", "POST /v1/keys", "DELETE /v1/keys/{id}", "DELETE /v1/kinds/{name}":
		return []string{"admin"}
	case "PUT /v1/kinds/{name}", "POST /v1/worker/claim", "POST /v1/worker/heartbeat", "POST /v1/worker/step", "POST /v1/worker/finish", "POST /v1/worker/open", "POST /v1/worker/save":
		return []string{"admin", "worker"}
	case "PUT /v1/tenants/{tenant}":
		return []string{"service", "admin"}
	case "GET /v1/keys":
		return []string{"viewer", "admin"}
	case "GET /metrics", "GET /v1/status", "GET /v1/history":
		return []string{"service", "viewer", "admin", "monitor"}
	case "GET /v1/queues", "GET /v1/queues/{name}", "GET /v1/me":
		return []string{"tenant", "service", "viewer", "admin", "monitor"}
	case "GET /v1/failures", "GET /v1/workers":
		return []string{"service", "viewer", "admin"}
	}
	if strings.HasPrefix(pattern, "GET ") && pattern != "GET /v1/webhook-secret" {
		return []string{"tenant", "service", "viewer", "admin"}
	}
	return []string{"tenant", "service", "admin"}
}

func TestEachRoleMayCallExactlyItsRoutes(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil)
	clients := map[string]kit.Client{"tenant": keyFor(server.Client, "tenant", "acme"), "worker": keyFor(server.Client, "worker", "", "nothing")}
	for _, role := range []string{"service", "viewer", "admin", "monitor"} {
		clients[role] = keyFor(server.Client, role, "")
	}
	stored := clients["admin"].Key
	for pattern, operation := range documentedOperations(server.Client) {
		allowed := wantedRoles(pattern)
		if !slices.Equal(operation.Roles, allowed) {
			t.Errorf("%s is documented for %v, want %v", pattern, operation.Roles, allowed)
		}
		for role, client := range clients {
			status := probeOperation(client, pattern).Status
			if may := allowed == nil || slices.Contains(allowed, role); may == (status == 403) || status == 401 || status >= 500 {
				t.Errorf("%s answers a %s key with %d", pattern, role, status)
			}
		}
		for _, key := range []string{"", "wrong", "sluice_", stored[:len(stored)-1], stored + "A", server.Key + "A"} {
			if status := probeOperation(server.As(key), pattern).Status; (status == 401) != (allowed != nil) {
				t.Errorf("%s answers the key %q with %d", pattern, key, status)
			}
		}
	}
}

func TestKeyIsShownOnceStoredHashedAndRevokedAtOnce(t *testing.T) {
	t.Parallel()
	var settings config.Settings
	server := startKeyed(t, func(s *config.Settings) { settings = *s })
	other := testapp.Start(t, settings)
	var made, me struct{ ID, Key, Role, Tenant string }
	server.Do(http.MethodPost, "/v1/keys", `{"tenant":"회사"}`).Want(http.StatusCreated).Into(&made)
	if other.As(made.Key).Do(http.MethodGet, "/v1/me", nil).Want(http.StatusOK).Into(&me); me.ID != made.ID || me.Role != "tenant" || me.Tenant != "회사" {
		t.Errorf("the key is %+v", me)
	}

	secret := made.Key[strings.LastIndex(made.Key, "_")+1:]
	for where, text := range map[string]string{
		"the list": string(server.Do(http.MethodGet, "/v1/keys", nil).Want(http.StatusOK).Body), "Redis": dumpRedis(t, settings.RedisURL)["{sluice}:keys"],
	} {
		if !strings.Contains(text, made.ID) || strings.Contains(text, secret) {
			t.Errorf("%s has %s", where, text)
		}
	}
	server.Do(http.MethodDelete, "/v1/keys/"+made.ID, nil).Want(http.StatusNoContent)
	other.As(made.Key).Do(http.MethodGet, "/v1/me", nil).RefusedFor(http.StatusUnauthorized, "")
	server.Do(http.MethodDelete, "/v1/keys/"+made.ID, nil).RefusedFor(http.StatusNotFound, "")
}

func TestKeysAreListedByPageAndBadOnesAreNotMade(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil)
	for body, field := range map[string]string{
		``: "tenant", `{"role":"root"}`: "role", `{"role":"service","tenant":"a"}`: "tenant", `{"role":"admin","kinds":["echo"]}`: "kinds",
		`{"tenant":"a","kinds":[]}`: "kinds", `{"tenant":"a","kinds":["echo","ecko"]}`: "kinds[1]", `{"tenant":"` + strings.Repeat("a", 257) + `"}`: "tenant",
		`{"tenant":"a","endpoints":["shop"]}`: "endpoints[0]", `{"role":"monitor","endpoints":[]}`: "endpoints",
	} {
		server.Do(http.MethodPost, "/v1/keys", body).RefusedFor(http.StatusUnprocessableEntity, field)
	}
	for _, tenant := range []string{"a", "b", "b"} {
		keyFor(server.Client, "tenant", tenant)
	}
	list := func(query string) (count int, next string) {
		var page struct {
			Keys       []any
			NextCursor string `json:"next_cursor"`
		}
		server.Do(http.MethodGet, "/v1/keys?"+query, nil).Want(http.StatusOK).Into(&page)
		return len(page.Keys), page.NextCursor
	}
	first, cursor := list("limit=2")
	second, end := list("limit=2&cursor=" + cursor)
	if ofB, _ := list("tenant=b"); first != 2 || second != 1 || end != "" || ofB != 2 {
		t.Errorf("pages of %d and %d, then %q; %d of one tenant", first, second, end, ofB)
	}
}

func TestKeyLimitedToKindsRunsNoOther(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil, puppetKind("puppet.act"))
	limited := keyFor(server.Client, "service", "", "echo")
	failed := server.Await(server.Submit(puppetJob(puppetInput{Fail: "broken"})).ID, job.Failed)
	limited.Submit(echoJob("1"))
	for path, body := range map[string]any{
		"/v1/jobs": puppetJob(puppetInput{}), "/v1/jobs/" + failed.ID + "/retry": nil, "/v1/queues/puppet/redrive": nil, "/llm/submit?model=m&prompt=p&user_id=u": nil,
	} {
		limited.Do(http.MethodPost, path, body).RefusedFor(http.StatusForbidden, "kind")
	}
}

func TestDeployedAPIWithoutAKeyServesOnlyHealth(t *testing.T) {
	t.Parallel()
	patterns := documentedOperations(startAPIAlone(t, "key", nil))
	patterns["GET /ui"], patterns["GET /blobs/a"], patterns["GET /v1/jobs/x/events?signature=0"] = documentedOperation{}, documentedOperation{}, documentedOperation{}
	for want, client := range map[int]kit.Client{401: startAPIAlone(t, "", nil), 503: startAPIAlone(t, "", errors.New("arn:private is denied"))} {
		for pattern := range patterns {
			reply := probeOperation(client, pattern)
			if pattern == "GET /healthz" {
				if p := reply.RefusedFor(503, ""); p.Code != "no_dispatcher" {
					t.Errorf("with no dispatcher, health is %+v", p)
				}
			} else if reply.Status != want || strings.Contains(string(reply.Body), "arn:private") {
				t.Errorf("%s gives %d %s, want %d", pattern, reply.Status, reply.Body, want)
			}
		}
	}
}

func TestLinksBehindAGatewayUseItsPublicAddress(t *testing.T) {
	t.Parallel()
	client := startAPIAlone(t, "key", nil)
	var j job.Job
	client.Do(http.MethodPost, "/v1/jobs", heldJob(), "X-Forwarded-Proto", "https", "X-Forwarded-Prefix", "/prod").Want(http.StatusAccepted).Into(&j)
	if want := "https" + strings.TrimPrefix(client.URL, "http") + "/prod/v1/jobs/" + j.ID + "/events?"; !strings.HasPrefix(j.EventsURL, want) {
		t.Errorf("events_url is %s, want %s…", j.EventsURL, want)
	}
}

func TestWithoutAnAdminKeyOnlyLoopbackHostsAndOwnOriginsAreServed(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, func(s *config.Settings) { s.AdminKey, s.File.CORSOrigins = "", []string{"*", "https://app.example"} })
	for _, try := range []struct {
		host, origin string
		want         int
	}{
		{"", "", 202}, {"localhost:8000", "http://localhost:8000", 202}, {"[::1]:8000", "", 202}, {"", server.URL, 202}, {"", "https://app.example", 202},
		{"other.example", "", 403}, {"127.0.0.1.other.example", "", 403}, {"other.example", "http://other.example", 403},
		{"", "https://other.example", 403}, {"", "null", 403}, {"localhost:8000", "http://localhost:3000", 403},
	} {
		request, _ := http.NewRequest(http.MethodPost, server.URL+"/v1/jobs", strings.NewReader(`{"kind":"echo","input":1}`))
		request.Host = try.host
		request.Header.Set("Origin", try.origin)
		response, err := http.DefaultClient.Do(request)
		kit.Check(t, err)
		if response.Body.Close(); response.StatusCode != try.want {
			t.Errorf("%+v gives %d", try, response.StatusCode)
		}
	}
	if stored := len(allJobs(server.As("sk-made-up"), "")); stored != 5 {
		t.Errorf("%d jobs are stored, want 5", stored)
	}
	wantListed(t, keyFor(server.Client, "tenant", "acme"), "")
}

func TestWithoutAnAdminKeyNothingIsServedThroughAProxy(t *testing.T) {
	t.Parallel()
	open, keyed := startKeyed(t, func(s *config.Settings) { s.AdminKey = "" }), startKeyed(t, nil)
	for server, want := range map[*testapp.Server]int{open: 403, keyed: 200} {
		for _, header := range []string{"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "Forwarded", "X-Real-IP", "Via", "CF-Connecting-IP"} {
			server.Do(http.MethodGet, "/v1/keys", nil, header, "192.0.2.1").Want(want)
		}
		target := kit.Must(url.Parse(server.URL))
		proxied := server.Client
		proxied.URL = kit.Serve(t, httputil.NewSingleHostReverseProxy(target).ServeHTTP)
		proxied.Do(http.MethodGet, "/v1/keys", nil).Want(want)

		// This is all that a bare proxy_pass of nginx sends.
		conn := kit.Must(net.Dial("tcp", target.Host))
		fmt.Fprintf(conn, "GET /v1/keys HTTP/1.0\r\nHost: %s\r\nConnection: close\r\nAuthorization: Bearer %s\r\n\r\n", target.Host, server.Key)
		if reply := string(kit.Must(io.ReadAll(conn))); !strings.HasPrefix(reply, fmt.Sprint("HTTP/1.0 ", want)) {
			t.Errorf("got %s, want %d", reply, want)
		}
		conn.Close()
	}
}

func TestRedirectKeepsTheGatewaysStage(t *testing.T) {
	t.Parallel()
	client := startAPIAlone(t, "key", nil)
	for path, want := range map[string]string{"//v1/queues?tenant=a": "/v1/queues?tenant=a", "/v1/./jobs": "/v1/jobs", "/v1/jobs/../queues": "/v1/queues", "/blobs": "/blobs/"} {
		request := kit.Must(http.NewRequest(http.MethodGet, client.URL+path, nil))
		request.Header.Set("X-Forwarded-Prefix", "/prod")
		response, err := http.DefaultTransport.RoundTrip(request)
		kit.Check(t, err)
		if response.Body.Close(); response.Header.Get("Location") != client.URL+"/prod"+want {
			t.Errorf("%s gives %d to %s", path, response.StatusCode, response.Header.Get("Location"))
		}
	}
}

func TestOnlyConfiguredOriginsMayReadReplies(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, func(s *config.Settings) { s.File.CORSOrigins = []string{"https://app.example"} })
	for origin, want := range map[string]string{"https://app.example": "https://app.example", "https://other.example": ""} {
		preflight := server.As("").Do(http.MethodOptions, "/v1/jobs/x", nil,
			"Origin", origin, "Access-Control-Request-Method", "DELETE", "Access-Control-Request-Headers", "authorization").Want(http.StatusNoContent)
		refusal := server.As("").Do(http.MethodGet, "/v1/jobs", nil, "Origin", origin).Want(http.StatusUnauthorized)
		for _, reply := range []kit.Reply{preflight, refusal} {
			if reply.Header.Get("Access-Control-Allow-Origin") != want || reply.Header.Get("Vary") != "Origin" {
				t.Errorf("%s gets %v", origin, reply.Header)
			}
		}
		if methods := preflight.Header.Get("Access-Control-Allow-Methods"); (methods == "GET, DELETE") != (want != "") {
			t.Errorf("%s may use %q", origin, methods)
		}
	}
}
