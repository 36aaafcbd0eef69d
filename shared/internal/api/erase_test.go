package api_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/job"
)

// dumpRedis gives every key's content as text.
func dumpRedis(t *testing.T, url string) map[string]string {
	t.Helper()
	client := kit.Connect(t, url)
	keys, err := client.Keys(t.Context(), "*").Result()
	kit.Check(t, err)
	dump := map[string]string{}
	for _, key := range keys {
		read := map[string][]any{
			"string": {"GET", key}, "hash": {"HGETALL", key}, "set": {"SMEMBERS", key},
			"list": {"LRANGE", key, 0, -1}, "zset": {"ZRANGE", key, 0, -1}, "stream": {"XRANGE", key, "-", "+"},
		}[client.Type(t.Context(), key).Val()]
		if read != nil {
			dump[key] = fmt.Sprint(client.Do(t.Context(), read...).Val())
		}
	}
	return dump
}

// useEveryFeature leaves a tenant with finished, waiting and running work of every sort.
func useEveryFeature(t *testing.T, admin, tenant kit.Client, name string) {
	receiver := kit.Serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	post := func(path string, body any, headers ...string) (made struct{ ID string }) {
		t.Helper()
		reply := tenant.Do(http.MethodPost, path, body, headers...)
		if reply.Into(&made); reply.Status >= 300 {
			t.Fatalf("%s gives %d %s", path, reply.Status, reply.Body)
		}
		return made
	}
	large, callback := strings.Repeat("private ", 5000), `"callback_url":"`+receiver+`"`
	const chat = `{"model":"m","stream":true,"messages":[{"role":"user","content":"private"}]}`

	file := storeFile(tenant, "private")
	copyByJob(t, tenant, file.Source)
	tenant.Await(post("/v1/jobs", `{"kind":"echo","idempotency_key":"private","input":"`+large+`",`+callback+`}`).ID, job.Done)
	tenant.Await(post("/v1/jobs", `{"kind":"llm.chat","input":`+chat+`}`).ID, job.Done)
	tenant.Await(post("/v1/jobs", refusedChatJob).ID, job.Failed)
	tenant.Await(celerySubmit(tenant, "m", "private", "u").TaskID, job.Done)
	admin.Await(celerySubmit(admin, "m", "private", name).TaskID, job.Done)
	post("/openai/v1/chat/completions", strings.Replace(chat, "true", "false", 1))
	tenant.Do(http.MethodGet, "/v1/webhook-secret", nil).Want(http.StatusOK)
	cancelledJobID(tenant)

	running := post("/v1/jobs", `{"kind":"puppet.live","input":{},"order_key":"private",`+callback+`}`).ID
	tenant.Await(running, job.Running)
	post("/v1/jobs", `{"kind":"echo","input":"private","order_key":"private"}`)
	post("/v1/jobs", `{"kind":"echo","input":"private","after":["`+running+`"],`+callback+`}`)
	post("/v1/jobs", `{"kind":"puppet.act","delay":"1h","input":{"copy":"`+file.Source+`"}}`)
	post("/v1/jobs", `{"kind":"echo","queue":"paused","priority":"low","input":"private"}`)
	post("/v1/graphs", `{"jobs":[{"name":"a","kind":"echo","input":"private","delay":"1h"},{"name":"b","kind":"echo","input":1,"after":["a"]}]}`, "Idempotency-Key", "graph")

	lines := `{"custom_id":"private","kind":"echo","input":"` + large + `"}` + "\n" + `{"kind":"echo","input":"private","delay":"1h"}` + "\n"
	uploaded := storeFile(tenant, lines)
	loading := post("/v1/batches", `{"source":"`+uploaded.Source+`"}`).ID
	inline := post("/v1/batches?callback_url="+receiver, lines, "Content-Type", "application/x-ndjson", "Idempotency-Key", "batch").ID
	post("/v1/batches?callback_url="+receiver, `{"kind":"echo","input":"private"}`, "Content-Type", "application/x-ndjson")
	post("/v1/jobs", `{"kind":"echo","input":"private","after":["`+inline+`"]}`)
	kit.Eventually(t, "the uploaded batch has loaded", func() bool {
		return strings.Contains(string(tenant.Do(http.MethodGet, "/v1/batches/"+loading, nil).Body), `"state":"running"`)
	})

	put := func(client kit.Client, schedule, body string) {
		t.Helper()
		if reply := client.Do(http.MethodPut, "/v1/schedules/"+schedule, body); reply.Status >= 300 {
			t.Fatalf("the schedule gives %d %s", reply.Status, reply.Body)
		}
	}
	put(tenant, "ticking", `{"cron":"* * * * * *","job":{"kind":"echo","input":"private"}}`)
	put(tenant, "yearly", `{"cron":"@yearly","batch":{"source":"`+uploaded.Source+`"}}`)
	put(admin, "shared", `{"cron":"@yearly","job":{"kind":"echo","tenant":"`+name+`","input":"`+large+`"}}`)
	kit.Eventually(t, "the schedule has ticked", func() bool {
		return strings.Contains(string(tenant.Do(http.MethodGet, "/v1/schedules/ticking", nil).Body), "last_id")
	})
}

// sharedRedisKeys are those that belong to no tenant, and may come into being with any job.
var sharedRedisKeys = regexp.MustCompile(`^\{sluice\}:(stats:|samples:|workers$|worker:|inbox:|open:)`)

func TestErasedTenantLeavesNothingInRedisOrTheBlobStore(t *testing.T) {
	onBothBlobStores(t, func(s *config.Settings) {
		s.File.TenantDailyTokens, s.File.Queues = 1e6, map[string]config.Limits{"paused": {}, "puppet": {TenantConcurrency: 5}}
	}, func(t *testing.T, server *testapp.Server, settings config.Settings) {
		const name = "vanishing 회사/1"
		server.Pause("paused", true)
		staying := keyFor(server.Client, "tenant", "staying")
		kept, keptFile := staying.Submit(heldJob()), storeFile(staying, "kept")
		before, blobsBefore := dumpRedis(t, settings.RedisURL), dumpBlobs(t, settings)

		tenant := keyFor(server.Client, "tenant", name)
		useEveryFeature(t, server.Client, tenant, name)
		traces := []string{"vanishing", "private", blob.TenantFolder(name), "batch_"}
		for _, j := range allJobs(tenant, "") {
			traces = append(traces, j.ID)
		}
		server.Do(http.MethodDelete, "/v1/tenants/"+url.PathEscape(name), nil).Want(http.StatusNoContent)

		leftovers := func() (left []string) {
			if blobs := dumpBlobs(t, settings); !slices.Equal(blobs, blobsBefore) {
				t.Fatalf("the blob store has %v, want %v", blobs, blobsBefore)
			}
			for key, content := range dumpRedis(t, settings.RedisURL) {
				_, existed := before[key]
				if !existed && !sharedRedisKeys.MatchString(key) || slices.ContainsFunc(traces, func(trace string) bool { return strings.Contains(key+content, trace) }) {
					left = append(left, fmt.Sprintf("%s = %.300s", key, content))
				}
			}
			return left
		}
		// Only a worker's inbox may still name a job, to have it stopped, and the trash a folder that a sweep has in hand.
		kit.Eventually(t, "the worker has stopped the running jobs", func() bool {
			left := leftovers()
			if slices.ContainsFunc(left, func(entry string) bool {
				return !strings.HasPrefix(entry, "{sluice}:inbox:") && !strings.HasPrefix(entry, "{sluice}:trash ")
			}) {
				t.Fatalf("Redis has:\n%s", strings.Join(left, "\n"))
			}
			return left == nil
		})
		tenant.Do(http.MethodGet, "/v1/me", nil).RefusedFor(http.StatusUnauthorized, "")
		wantListed(t, server.Client, "", kept.ID)
		staying.Do(http.MethodGet, "/v1/files/"+keptFile.ID, nil).Want(http.StatusOK)
		server.Do(http.MethodDelete, "/v1/tenants/"+url.PathEscape(name), nil).Want(http.StatusNoContent)
	})
}

func TestUploadLinkThatOutlivesItsTenantLeadsToTheTrash(t *testing.T) {
	t.Parallel()
	var settings config.Settings
	server := startKeyed(t, func(s *config.Settings) { settings = *s })
	var upload storedFile
	server.Do(http.MethodPost, "/v1/uploads", `{"bytes":4,"tenant":"gone"}`).Want(http.StatusCreated).Into(&upload)
	server.Do(http.MethodDelete, "/v1/tenants/gone", nil).Want(http.StatusNoContent)
	followLink(t, http.MethodPut, upload.UploadURL, "late").Want(http.StatusOK)
	if trash := dumpRedis(t, settings.RedisURL)["{sluice}:trash"]; !strings.Contains(trash, blob.Folder("gone", upload.ID)) {
		t.Errorf("the trash has %q", trash)
	}
}

func TestTenantsOwnKeyCanFinishAnErasureThatFailed(t *testing.T) {
	t.Parallel()
	bucket := strings.ToLower(rand.Text())
	server := startKeyed(t, func(s *config.Settings) { s.Bucket = bucket })
	asking, other := keyFor(server.Client, "tenant", "acme"), keyFor(server.Client, "tenant", "acme")
	wantUnavailable(t, asking.Do(http.MethodDelete, "/v1/tenants/acme", nil), "blob_store_unavailable")
	other.Do(http.MethodGet, "/v1/me", nil).RefusedFor(http.StatusUnauthorized, "")

	kit.Check(t, fakeBuckets.CreateBucket(bucket))
	asking.Submit(heldJob())
	asking.Do(http.MethodDelete, "/v1/tenants/acme", nil).Want(http.StatusNoContent)
	asking.Do(http.MethodGet, "/v1/me", nil).RefusedFor(http.StatusUnauthorized, "")
	wantListed(t, server.Client, "")
}
