package api

import (
	"encoding/json"
	"net/http"

	"github.com/sluiceq/sluice/shared/internal/api/celery"
	"github.com/sluiceq/sluice/shared/internal/api/openai"
	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/batches"
	"github.com/sluiceq/sluice/shared/internal/metrics"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/remote"
	"github.com/sluiceq/sluice/shared/internal/schedules"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

// routes lists every operation. /openapi.json is made from this.
func (s *server) routes() []web.Route {
	openAI := openai.Handlers{Queue: s.Queue, Submitter: s.Submit, Jobs: s.jobs, Models: s.Models}
	recipe := celery.Handlers{Queue: s.Queue, Submitter: s.Submit, Jobs: s.jobs}
	scope := []web.Parameter{{Name: "scope", Doc: "The tenant whose key put it; the caller's own scope by default"}}
	tenant := []web.Parameter{{Name: "tenant", Doc: "Count only this tenant's jobs"}}
	repeated := map[int]string{http.StatusOK: "What an earlier request with this idempotency key made"}
	batchOptions := []web.Parameter{
		{Name: "callback_url", Doc: "Gets one signed webhook when the batch ends"}, {Name: "tenant", Doc: "The tenant of the batch and of every line"},
		{Name: "keep", Doc: "How long the results are kept, from the batch's end: 7 days by default, or 14 if a line failed, or RESULT_TTL_SEC if that is longer"},
		{Name: "priority", Doc: "For the lines that give none"}, {Name: "deadline", Doc: "For the lines that give none"},
		{Name: "on_invalid", Doc: "reject, the default, or fail_line, which makes each bad line a failed job and runs the others"},
		{Name: "max_cost_usd", Doc: "The most that all lines may cost"},
		{Name: "economy", Doc: "true sends LLM lines through their provider's Batch API, if it has one"},
		{Name: "live_after", Doc: "When an economy batch's unanswered lines run live; by default, in time for their deadline"},
	}
	key := web.Parameter{Name: "idempotency_key", Doc: "Only the one that has this key of the tenant: by default the caller's, else default"}
	return []web.Route{
		{
			Pattern: "POST /v1/jobs", Summary: "Submit a job", Allow: web.Submitters, Handle: s.submitJob,
			Headers: []web.Parameter{{Name: "Idempotency-Key", Doc: "The same as idempotency_key"}, {Name: "traceparent", Doc: "W3C trace context: the parent of the job's spans, or with tracing off passed on to its calls. An invalid one is ignored"}},
			Body:    job.Request{}, Reply: jobView{}, Status: http.StatusAccepted, Also: repeated,
			Doc: "null means a field's default, as does zero for a duration and for max_attempts. A reply that would have over 4 MiB of input and result leaves the result out, as a cancel's and a retry's do.",
		},
		{
			Pattern: "GET /v1/jobs/{id}", Summary: "Read a whole job", Allow: web.Readers, Handle: s.getJob, Reply: jobView{},
			Query: []web.Parameter{{Name: "wait", Doc: "Answer as soon as the job is final, or after this long: 25s at most. Past max_waits or tenant_waits, it answers at once with Retry-After"}},
		},
		{
			Pattern: "POST /v1/jobs/{id}/cancel", Summary: "Cancel a job", Allow: web.Submitters, Handle: s.cancelJob, Reply: jobView{},
			Doc: "A running job's handler is stopped. A job that is done or failed gets 409.",
		},
		{
			Pattern: "POST /v1/jobs/{id}/retry", Summary: "Retry a failed or cancelled job", Allow: web.Submitters, Handle: s.retryJob, Body: jobRetry{}, Reply: jobView{},
			Doc: "It gets new attempts and a new deadline. Any other job, and a child, gets 409. The key must have the right to run the job, and each dependant that comes back with it.",
		},
		{
			Pattern: "POST /v1/jobs/{id}/signals/{name}", Summary: "Give a job the JSON in the body, for its next wait of that name", Allow: web.Submitters,
			Headers: []web.Parameter{{Name: "Idempotency-Key", Doc: "A signal that repeats its name and key counts once, and gets 409 signal_conflict if its payload differs"}},
			Handle:  s.signalJob, Body: json.RawMessage{}, Reply: jobView{},
			Doc: "A name has no slash. A final job gets 409, as does one with too_many_signals. While Redis is short of memory, a signal that comes before its wait may get 503.",
		},
		{
			Pattern: "DELETE /v1/jobs/{id}", Summary: "Cancel and erase a job", Allow: web.Submitters, Handle: s.deleteJob, Status: http.StatusNoContent,
			Doc: "Its events, steps, children, files, unsent callbacks and line in an inline batch go with it.",
		},
		{
			Pattern: "GET /v1/jobs", Summary: "List jobs, newest first", Allow: web.Readers, Handle: s.listJobs, Reply: jobPage{},
			Query: []web.Parameter{
				{Name: "queue", Doc: "Only this queue's"},
				{Name: "state", Doc: "queued, running, done, failed or cancelled"},
				{Name: "tenant", Doc: "Only this tenant's"},
				{Name: "kind", Doc: "Only this kind's"},
				{Name: "code", Doc: "Only failed jobs with this error code"},
				{Name: "batch", Doc: "Only this batch's lines, the last first"},
				{Name: "graph", Doc: "Only this graph's jobs, the last first"},
				{Name: "parent", Doc: "Only the jobs that this one's steps have called, the last first"},
				key,
				{Name: "limit", Doc: "The most jobs in a page: 1 to 100, and 50 by default"},
				{Name: "cursor", Doc: "The next_cursor of the page before"},
			},
		},
		{
			Pattern: "GET /v1/jobs/{id}/events", Summary: "Follow a job's state, progress and deltas", Allow: web.Readers | web.SignedLink,
			Handle: s.followJob, ReplyMedia: "text/event-stream", Also: map[int]string{http.StatusNoContent: "The last event was the final one"},
			Query:   append(partsOf("events_url"), web.Parameter{Name: "last_event_id", Doc: "For a client that cannot set Last-Event-ID"}),
			Headers: []web.Parameter{{Name: "Last-Event-ID", Doc: "Resume after this event"}},
			Doc:     "A brief state may be skipped. A comment comes after 10s of silence. Deployed, the stream ends after 5 minutes, and its reader resumes. Redis keeps 8 MiB of an attempt's deltas, and none while it is full.",
		},
		{
			Pattern: "GET /v1/jobs/{id}/socket", Summary: "Follow a job over a WebSocket", Allow: web.Readers | web.SignedLink,
			Handle: s.openSocket, Status: http.StatusSwitchingProtocols,
			Query: append(partsOf("socket_url"), web.Parameter{Name: "job", Doc: "Part of a deployed socket_url"}, web.Parameter{Name: "api", Doc: "The same"}),
			Doc: `Connect to the job's socket_url, and within 30s send {"follow": {"last_event_id": "…"}}, where the id is optional. ` +
				"Each message is {event, id, data}, of 32 KB at most, and there are four a second at most on average. The events are those of /events, with deltas joined. " +
				"keep_alive comes after a minute of silence. error has {code, message} and ends the socket: bad_message (also for a second message), revoked or unavailable. " +
				"A final state has result_url in place of a result over 16 KiB. Deployed, API Gateway ends a socket after 2 hours, and the text may start over with a reset if a dispatcher dies.",
		},
		{
			Pattern: "GET /v1/jobs/{id}/result", Summary: "Read a done job's result alone", Allow: web.Readers | web.SignedLink,
			Handle: s.getResult, Reply: json.RawMessage{}, Query: partsOf("a socket's result_url"),
		},
		{
			Pattern: "GET /v1/jobs/{id}/file", Summary: "Be sent on to a job's file", Allow: web.Readers | web.SignedLink, Handle: s.redirectToFile,
			Query: []web.Parameter{{Name: "signature", Doc: "Part of the link that a reference to the file becomes, which needs no key"}},
			// Mail services add their own to each link.
			AnyQuery: true, Status: http.StatusFound,
		},

		{
			Pattern: "POST /v1/graphs", Summary: "Submit jobs that depend on each other, all or none", Allow: web.Submitters, Handle: s.submitGraph,
			Headers: []web.Parameter{{Name: "Idempotency-Key", Doc: "The same as idempotency_key"}},
			Body:    submit.Graph{}, Reply: submit.SubmittedGraph{}, Status: http.StatusAccepted, Also: repeated,
			Doc: "A name is up to 64 letters, digits, dashes and underscores. The jobs share one tenant, and may come after jobs and batches that exist. A cycle is refused. An idempotency key holds while the first job, or its earliest ancestor, is kept. The callback is sent again if retries bring the graph to a new end. Its subject is a job of the kind webhook.graph, which keeps the others until it is done or has expired.",
		},

		{
			Pattern: "POST /v1/batches", Summary: "Submit a batch, as JSON Lines or as an uploaded file", Allow: web.Submitters, Handle: s.submitBatch,
			Query:   batchOptions,
			Headers: []web.Parameter{{Name: "Idempotency-Key", Doc: "A repeated key returns the tenant's earlier batch"}},
			Body:    batchFromFile{}, BodyMedia: jsonLines, Reply: batchView{}, Status: http.StatusAccepted, Also: repeated,
			Doc: "A line is a job with an optional custom_id, whose after may name jobs and batches that exist. Or it is in OpenAI's batch format, for /v1/chat/completions, /v1/responses or /v1/embeddings. The text is UTF-8, and may have a byte order mark, CRLF and blank lines. Even with fail_line, too many lines, UTF-16, a JSON array or bare CRs reject it.",
		},
		{
			Pattern: "POST /v1/batches/estimate", Summary: "Check and price a batch's lines, and store nothing", Allow: web.Submitters, Handle: s.estimateBatch,
			Query: batchOptions, BodyMedia: jsonLines, Reply: batches.Estimate{},
			Doc: "It refuses what a submit would, except for a spent budget or a full backlog.",
		},
		{
			Pattern: "GET /v1/batches", Summary: "List batches, newest first", Allow: web.Readers, Handle: s.listBatches, Reply: batchPage{},
			Query: []web.Parameter{{Name: "tenant", Doc: "Only this tenant's"}, key, {Name: "cursor", Doc: "The last page's next_cursor"}, {Name: "limit", Doc: "At most 100; 50 by default"}},
		},
		{
			Pattern: "GET /v1/batches/{id}", Summary: "Read a batch", Allow: web.Readers, Handle: s.getBatch, Reply: batchView{},
			Query: []web.Parameter{{Name: "wait", Doc: "Answer as soon as the batch has ended, or after this long: 25s at most"}},
		},
		{Pattern: "DELETE /v1/batches/{id}", Summary: "Cancel and erase a batch and its lines", Allow: web.Submitters, Handle: s.deleteBatch, Status: http.StatusNoContent},
		{
			Pattern: "GET /v1/batches/{id}/results", Summary: "Read a batch's results in input order", Allow: web.Readers, Handle: s.streamResults,
			Query: []web.Parameter{
				{Name: "state", Doc: "Only the lines in this state: queued, running, done, failed or cancelled"},
				{Name: "offset", Doc: "How many of the batch's lines to pass over, whatever their state"},
				{Name: "limit", Doc: "The most lines to give; all by default"},
			},
			Reply: batches.Result{}, ReplyMedia: jsonLines,
			Doc: "The header Sluice-Lines says how many will come. Lines that were never loaded are left out. No line expires before its batch. A read of over 1,000 lines takes one of max_streams.",
		},
		{
			Pattern: "POST /v1/batches/{id}/cancel", Summary: "Cancel a batch's unfinished jobs", Allow: web.Submitters,
			Handle: s.cancelBatch, Reply: batchView{},
			Doc: "Finished lines keep their results. A batch that is done or rejected gets 409.",
		},
		{
			Pattern: "POST /v1/batches/{id}/retry", Summary: "Retry a batch's failed jobs", Allow: web.Submitters,
			Handle: s.retryBatch, Body: batchRetry{}, Reply: retriedBatch{},
			Doc: "A batch that is neither running nor done gets 409. A key that may not run one of the lines gets 403.",
		},

		{
			Pattern: "POST /v1/files", Summary: "Store the body as a file", Allow: web.Submitters, Handle: s.createFile,
			Query:     []web.Parameter{{Name: "tenant", Doc: "Whose jobs may read it"}, {Name: "keep", Doc: "How long it is kept: 24h by default, and at most 366 days"}},
			BodyMedia: "application/octet-stream", Reply: fileView{}, Status: http.StatusCreated,
			Doc: "The body is the file itself, from 1 byte to 4 MiB, and not a form. Its Content-Type is kept, or guessed if it is absent or curl's default.",
		},
		{
			Pattern: "POST /v1/uploads", Summary: "Make a link to PUT a large file to", Allow: web.Submitters, Handle: s.createUpload,
			Body: uploadRequest{}, Reply: fileView{}, Status: http.StatusCreated,
		},
		{Pattern: "GET /v1/files/{id}", Summary: "Describe a file, with a link to it", Allow: web.Readers, Handle: s.getFile, Reply: fileView{}},
		{
			Pattern: "DELETE /v1/files/{id}", Summary: "Cancel the jobs that need a file, and erase it", Allow: web.Submitters,
			Handle: s.deleteFile, Status: http.StatusNoContent,
		},
		{Pattern: "GET " + blob.LinkPath, Allow: web.Public, AnyQuery: true, Hidden: true, Handle: s.serveBlobLink},
		{Pattern: "PUT " + blob.LinkPath, Allow: web.Public, AnyQuery: true, Hidden: true, Handle: s.serveBlobLink},

		{
			Pattern: "PUT /v1/schedules/{name}", Summary: "Create or replace a schedule", Allow: web.Submitters, Handle: s.putSchedule,
			Body: schedules.Definition{}, Reply: scheduleView{},
			Doc: "A name is up to 128 letters, digits, dots, dashes and underscores, and belongs to the caller's scope. The job, the graph or the inline lines are validated at once.",
		},
		{Pattern: "GET /v1/schedules/{name}", Summary: "Read a schedule", Allow: web.Readers, Handle: s.getSchedule, Query: scope, Reply: scheduleView{}},
		{
			Pattern: "POST /v1/schedules/{name}/fire", Summary: "Submit now what a schedule's tick would", Allow: web.Submitters, Handle: s.fireSchedule,
			Headers: []web.Parameter{{Name: "Idempotency-Key", Doc: "A repeated key returns what the earlier call made"}},
			Query:   scope, Reply: schedules.Fired{}, Status: http.StatusAccepted, Also: repeated,
			Doc: "It is refused as a submit would be. A stopped schedule gets 409. Only an admin may fire one of another scope.",
		},
		{
			Pattern: "DELETE /v1/schedules/{name}", Summary: "Delete a schedule; its jobs stay", Allow: web.Submitters, Handle: s.deleteSchedule,
			Query: scope, Status: http.StatusNoContent,
		},
		{
			Pattern: "GET /v1/schedules", Summary: "List schedules by name", Allow: web.Readers, Handle: s.listSchedules, Reply: schedulePage{},
			Query: []web.Parameter{
				{Name: "tenant", Doc: "Only those that make this tenant's jobs"}, {Name: "name", Doc: "Only those whose name has this in it, in any case"},
				{Name: "cursor", Doc: "The last page's next_cursor"}, {Name: "limit", Doc: "At most 50"},
			},
		},

		{Pattern: "GET /v1/kinds", Summary: "List the kinds that the caller may submit", Allow: web.Readers, Handle: s.listKinds, Reply: kindList{}},
		{
			Pattern: "PUT /v1/kinds/{name}", Summary: "Declare a remote kind", Allow: web.Workers, Handle: s.declareKind,
			Body: submit.Declaration{}, Reply: kindView{},
			Doc: "A name that is compiled in, or whose queue is a provider's, batch or webhook, gets 409.",
		},
		{
			Pattern: "DELETE /v1/kinds/{name}", Summary: "Refuse new jobs of a remote kind", Allow: web.RoleAdmin, Handle: s.withdrawKind, Status: http.StatusNoContent,
			Doc: "Jobs that wait can still be claimed, and a worker may declare it again.",
		},
		{
			Pattern: "GET /v1/workers", Summary: "List the live workers, and the jobs that wait for one by kind", Allow: web.Overseers,
			Handle: s.listWorkers, Reply: workerList{},
		},
		{
			Pattern: "POST /v1/worker/claim", Summary: "Lease jobs of remote kinds", Allow: web.Workers, Handle: forWorker(s, claimJobs),
			Headers: []web.Parameter{{Name: "Idempotency-Key", Doc: "A repeated key gives the jobs of the earlier claim that have not started"}},
			Body:    remote.Claim{}, Reply: claimedJobs{},
			Doc: "It gives fewer jobs to fit 4 MiB. A job whose lease lapses with no call at all never started, and spends no attempt.",
		},
		{
			Pattern: "POST /v1/worker/heartbeat", Summary: "Start or renew leased jobs, with their progress and text", Allow: web.Workers,
			Handle: forWorker(s, heartbeat), Body: remote.Heartbeat{}, Reply: heartbeatReply{},
		},
		{
			Pattern: "POST /v1/worker/step", Summary: "Store a leased job's value, or have it sleep, wait for a signal or call children", Allow: web.Workers,
			Handle: forWorker(s, takeStep), Body: remote.Step{}, Reply: remote.Stepped{},
			Doc: "A repeat gets its first answer again. Send progress and text before a step that may wait. A refusal is 422, and leaves the lease as it was. Its code is too_many_steps, steps_too_large, too_many_children, too_deep or invalid_step, or it names the field.",
		},
		{
			Pattern: "POST /v1/worker/finish", Summary: "Give leased jobs' results or errors", Allow: web.Workers,
			Handle: forWorker(s, finishJobs), Body: remote.Finish{}, Reply: finishReply{},
			Doc: "A repeat gets its first answer again. Otherwise a lease that is over gets 409 stale_lease, as in step, open and save. For a job with save_to, this copies its file to the store.",
		},
		{
			Pattern: "POST /v1/worker/open", Summary: "Get a link to a file that a leased job may read", Allow: web.Workers,
			Handle: forWorker(s, openFile), Body: remote.Open{}, Reply: job.File{},
		},
		{
			Pattern: "POST /v1/worker/save", Summary: "Get a link to PUT a leased job's file to", Allow: web.Workers,
			Handle: forWorker(s, saveFile), Body: remote.Save{}, Reply: remote.Upload{},
		},

		{Pattern: "GET /v1/queues", Summary: "List the queues", Allow: web.Readers | web.RoleMonitor, Handle: s.listQueues, Query: tenant, Reply: queueList{}},
		{Pattern: "GET /v1/queues/{name}", Summary: "Read a queue", Allow: web.Readers | web.RoleMonitor, Handle: s.getQueue, Query: tenant, Reply: queueView{}},
		{
			Pattern: "PATCH /v1/queues/{name}", Summary: "Pause a queue or override its limits", Allow: web.RoleAdmin, Handle: s.patchQueue,
			Body: queuePatch{}, Reply: queueView{},
			Doc: "It holds at once for every process, and outlasts a deploy.",
		},
		{
			Pattern: "POST /v1/queues/{name}/redrive", Summary: "Retry failed jobs, oldest first", Allow: web.Submitters, Handle: s.redrive,
			Body: redriveFilter{}, Reply: redriven{},
			Doc: "A key that has kinds must name one.",
		},

		{
			Pattern: "POST /v1/keys", Summary: "Make a key", Allow: web.RoleAdmin, Handle: s.createKey,
			Body: keyRequest{}, Reply: keyView{}, Status: http.StatusCreated,
		},
		{
			Pattern: "GET /v1/keys", Summary: "List the keys, oldest first", Allow: web.RoleViewer | web.RoleAdmin, Handle: s.listKeys, Reply: keyPage{},
			Query: []web.Parameter{{Name: "tenant", Doc: "Only this tenant's"}, {Name: "limit", Doc: "The most keys in a page: 1 to 1000"}, {Name: "cursor", Doc: "The next_cursor of the page before"}},
		},
		{
			Pattern: "DELETE /v1/keys/{id}", Summary: "Revoke a key, and stop its schedules and streams", Allow: web.RoleAdmin, Handle: s.revokeKey,
			Query: []web.Parameter{{Name: "successor", Doc: "The id of a key of the same scope, which takes its schedules over. If it may not run them all, nothing changes"}}, Status: http.StatusNoContent,
			Doc: "Its events_url links stop too, and its schedules show key_revoked until they are put again. Its jobs and batches go on, and links to files last out their hour.",
		},
		{Pattern: "GET /v1/me", Summary: "Describe the caller's key", Allow: web.Readers | web.RoleMonitor, Handle: s.describeCaller, Reply: identity{}},
		// Not for viewers: whoever has the secret can forge callbacks.
		{
			Pattern: "GET /v1/webhook-secret", Summary: "Read the secret that signs the caller's callbacks", Allow: web.Submitters,
			Handle: s.getWebhookSecret, Reply: webhookSecret{},
		},
		{Pattern: "GET /v1/tenants/{tenant}", Summary: "Read a tenant's plan and spending", Allow: web.Readers, Handle: s.getAccount, Reply: accountView{}},
		{
			Pattern: "PUT /v1/tenants/{tenant}", Summary: "Replace a tenant's plan", Allow: web.RoleService | web.RoleAdmin, Handle: s.putPlan,
			Body: plan{}, Reply: accountView{},
		},
		{
			Pattern: "DELETE /v1/tenants/{tenant}", Summary: "Cancel and erase everything of a tenant", Allow: web.Submitters,
			Handle: s.eraseTenant, Status: http.StatusNoContent,
			Doc: "No callback is sent, and an unknown tenant is no error. After a 503, send it again. A tenant's own key is revoked last, and leaves the plan and this day's and month's totals. What reaches an upload_url later is deleted after its hour.",
		},

		{
			Pattern: "GET /v1/usage", Summary: "Read tokens and cost by day, tenant and model", Allow: web.Readers, Handle: s.getUsage, Reply: usagePage{},
			Query: []web.Parameter{
				{Name: "from", Doc: "The first UTC day, as 2026-01-31; the same as to by default"},
				{Name: "to", Doc: "The last UTC day; today by default"},
				{Name: "tenant", Doc: "Only this tenant"},
				{Name: "limit", Doc: "How many tenants' days a page holds: 100 by default, at most 500"},
				{Name: "cursor", Doc: "The next_cursor of the page before"},
			},
			Doc: "A day is kept for 90 more. Each call that may have been billed counts once. One with no count from its provider is estimated from its prompt and the text that arrived, or a token for each stored delta if its worker was lost.",
		},
		{
			Pattern: "GET /v1/status", Summary: "Read the state of the dispatcher, the reaper and Redis", Allow: web.Overseers | web.RoleMonitor,
			Handle: s.getStatus, Reply: deploymentStatus{},
		},
		{
			Pattern: "GET /v1/failures", Summary: "Group the failed jobs by queue and cause", Allow: web.Overseers,
			Handle: s.listFailures, Reply: failureList{},
		},
		{
			Pattern: "GET /v1/tenants", Summary: "Rank the tenants by backlog, tokens, quota or spending", Allow: web.Readers,
			Handle: s.listTenantLoads, Reply: tenantLoadList{},
			Query: []web.Parameter{
				{Name: "sort", Doc: "backlog (the default) lists those with unfinished jobs; tokens, those that used any today; quota, those of them with a quota, by its share; spending, those that spent anything this month"},
				{Name: "tenant", Doc: "Only this one"},
				{Name: "limit", Doc: "The page's size: 25 by default, at most 100"},
				{Name: "cursor", Doc: "The next_cursor of the page before"},
			},
		},
		{
			Pattern: "GET /v1/history", Summary: "Read each queue's outcomes and backlog over time", Allow: web.Overseers | web.RoleMonitor,
			Handle: s.getHistory, Reply: metrics.History{},
			Query: []web.Parameter{{Name: "span", Doc: "How far back: from 1m to 24h, and 1h by default"}},
		},
		{
			Pattern: "GET /metrics", Summary: "Read the metrics, in Prometheus's text format", Allow: web.Overseers | web.RoleMonitor,
			Handle: s.metrics, ReplyMedia: "text/plain",
		},
		{
			Pattern: "GET /healthz", Summary: "Fail unless jobs are accepted and dispatched", Allow: web.Unguarded, AnyQuery: true,
			Handle: s.healthz, Reply: healthy{},
		},

		{
			Pattern: "GET /openapi.json", Summary: "Describe the API", Allow: web.Public, AnyQuery: true,
			Handle: s.describeAPI, Reply: map[string]any{},
		},
		{Pattern: "GET /ui", Allow: web.Public, AnyQuery: true, Hidden: true, Handle: s.dashboardPage},
		{Pattern: "GET /ui/{asset...}", Allow: web.Public, AnyQuery: true, Hidden: true, Handle: dashboardAsset},

		openAICall(web.Route{
			Pattern: "POST /openai/v1/chat/completions", Summary: "OpenAI's chat completions, through the queue; server-sent events with stream",
			Handle: openAI.Chat, ReplyMedia: "text/event-stream",
		}),
		openAICall(web.Route{
			Pattern: "POST /openai/v1/embeddings", Summary: "OpenAI's embeddings, through the queue",
			Handle: openAI.Embed,
		}),
		openAICall(web.Route{
			Pattern: "POST /openai/v1/responses", Summary: "OpenAI's Responses, through the queue; server-sent events with stream",
			Handle: openAI.Respond, ReplyMedia: "text/event-stream",
		}),
		openAICall(web.Route{
			Pattern: "POST /openai/v1/rerank", Summary: "Reranking in Cohere's form, through the queue",
			Handle: openAI.Rerank,
		}),
		{
			Pattern: "GET /openai/v1/models", Summary: "List the models that have a route, as OpenAI does",
			Allow: web.Readers, Handle: openAI.ListModels, Reply: openai.ModelList{}, AnyQuery: true, WriteProblem: openai.WriteError, Failure: openai.ErrorReply{},
		},
		{
			Pattern: "GET /openai/v1/models/{model...}", Summary: "Describe a model that a request may name, as OpenAI does",
			Allow: web.Readers, Handle: openAI.GetModel, Reply: openai.Model{}, AnyQuery: true, WriteProblem: openai.WriteError, Failure: openai.ErrorReply{},
		},

		{
			Pattern: "POST /llm/submit", Summary: "Submit a prompt, as the FastAPI and Celery recipe does", Allow: web.Submitters, Handle: recipe.Submit,
			Query: []web.Parameter{{Name: "model", Doc: "Required, here or in the body"}, {Name: "prompt", Doc: "Required, here or in the body"}, {Name: "user_id", Doc: "Required, here or in the body"}},
			Body:  celery.Request{}, Reply: celery.Status{},
			Doc: "It is an llm.chat job with temperature 0.2. Equal values within a scope share one job, until that fails, is cancelled or expires.",
		},
		{Pattern: "GET /llm/result/{job_key}", Summary: "Read a prompt's result", Allow: web.Readers, Handle: recipe.Read, Reply: celery.Status{}},
	}
}

// openAICall adds what all of OpenAI's routes that call a model have.
func openAICall(route web.Route) web.Route {
	route.Allow, route.AnyQuery = web.Submitters, true
	route.Body, route.Reply = map[string]any{}, map[string]any{}
	route.WriteProblem, route.Failure = openai.WriteError, openai.ErrorReply{}
	route.Doc = "A failed job gives 400, 404 or 413 for a fault of the request, 409 if cancelled, 429 for a rate limit or spent credit, 504 for a timeout, and else 502. " +
		"X-Should-Retry: false marks what a retry cannot mend. A stream sends a comment after 15s of silence, and from then on a failure is an error event."
	route.Headers = []web.Parameter{
		{Name: "Idempotency-Key", Doc: "A repeated key joins the earlier job, unless that failed or was cancelled. Another body gets 409"},
		{Name: "X-Stainless-Retry-Count", Doc: "Above 0, joins the job of the same key's last identical request, if it is unfinished or ended in the last 10 minutes"},
		{Name: "X-Stainless-Timeout", Doc: "Seconds after which a request that does not stream ends on Lambda. X-Stainless-Read-Timeout does the same"},
		{Name: "Sluice-Tenant", Doc: "The job's tenant; else the key's, the body's user, or default"},
		{Name: "Sluice-Priority", Doc: "high, normal or low"},
		{Name: "Sluice-Queue", Doc: "The provider, for a model that has no route"},
	}
	return route
}

// partsOf gives the parameters of a signed link.
func partsOf(link string) []web.Parameter {
	return []web.Parameter{
		{Name: "expires", Doc: "Part of " + link}, {Name: "for", Doc: "Part of " + link}, {Name: "signature", Doc: "Part of " + link + ", which needs no key"},
	}
}
