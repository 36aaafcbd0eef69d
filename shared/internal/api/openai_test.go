package api_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

func init() {
	for path, body := range map[string]string{
		openAIPath: openAIRequest, "/openai/v1/embeddings": `{"model":"m","input":"Hi"}`,
		"/openai/v1/responses": `{"model":"m","input":"Hi"}`, "/openai/v1/rerank": `{"model":"m","query":"Hi","documents":["a"]}`,
	} {
		isolate("POST "+path, func(t *testing.T, w world) {
			w.stranger.Do(http.MethodPost, path, body, "Sluice-Tenant", w.ownerTenant).Want(http.StatusForbidden)
			first := w.owner.Do(http.MethodPost, path, body, "Idempotency-Key", "k", "X-Stainless-Timeout", "1").Header.Get("X-Request-Id")
			second := w.stranger.Do(http.MethodPost, path, body, "Idempotency-Key", "k", "X-Stainless-Timeout", "1").Header.Get("X-Request-Id")
			if w.owner.Job(first).Tenant != w.ownerTenant || w.stranger.Job(second).Tenant != w.strangerTenant {
				t.Errorf("jobs %s and %s are not each their own tenant's", first, second)
			}
		})
	}
	isolate("GET /openai/v1/models/{model}", func(t *testing.T, w world) {
		w.owner.Do(http.MethodPost, openAIPath, strings.Replace(openAIRequest, `"m"`, `"private-tune"`, 1)).Want(http.StatusOK)
		used, unused := w.stranger.Do(http.MethodGet, "/openai/v1/models/private-tune", nil), w.stranger.Do(http.MethodGet, "/openai/v1/models/unused", nil)
		if strings.Replace(string(used.Body), "private-tune", "unused", 1) != string(unused.Body) {
			t.Errorf("a stranger can tell that the owner used a model: %s, %s", used.Body, unused.Body)
		}
	})
	isolate("GET /openai/v1/models", func(t *testing.T, w world) {
		w.owner.Do(http.MethodPost, openAIPath, strings.Replace(openAIRequest, `"m"`, `"private-tune"`, 1)).Want(http.StatusOK)
		if listed := w.stranger.Do(http.MethodGet, "/openai/v1/models", nil).Want(http.StatusOK).Body; strings.Contains(string(listed), "private-tune") {
			t.Errorf("a stranger sees the owner's model in %s", listed)
		}
	})
}

func TestOpenAISDKGetsTheProvidersReplyThroughAJob(t *testing.T) {
	t.Parallel()
	rig := newOpenAIRig(t, func(settings *config.Settings) {
		settings.File.Models = map[string][]config.ModelStep{"m": {{Provider: "llm", Model: "m-1"}}, "fast": {{Provider: "llm"}}}
	})
	var response *http.Response
	outcome := rig.ask(t.Context(), option.WithResponseInto(&response), option.WithHeader("Sluice-Priority", "high"), option.WithJSONSet("user", "zoë"))
	call := rig.next()
	call.answer("안녕")
	wantOpenAIAnswer(t, outcome, "안녕")

	done := rig.Job(response.Header.Get("X-Request-Id"))
	if done.ID != call.JobID || call.Model != "m-1" || done.Tenant != "zoë" || done.Priority != job.High ||
		time.Duration(done.Deadline).Truncate(time.Minute) != 10*time.Minute {
		t.Errorf("the provider got %s for the job %+v", call.Body, done)
	}
	models, err := openAIClient(rig.Client).Models.List(t.Context())
	if err != nil || len(models.Data) != 2 || models.Data[0].ID != "fast" || models.Data[1].ID != "m" {
		t.Errorf("the models are %+v, with the error %v", models, err)
	}
}

func TestOpenAISDKGetsEmbeddings(t *testing.T) {
	t.Parallel()
	rig := newOpenAIRig(t, nil)
	go func() {
		if call := <-rig.calls; call.Path == "/v1/embeddings" {
			call.reply(http.StatusOK, `{"object":"list","data":[{"index":0,"embedding":[0.5,-1]}],"usage":{"prompt_tokens":1,"total_tokens":1}}`)
		} else {
			call.reply(http.StatusBadRequest, call.Path)
		}
	}()
	reply, err := openAIClient(rig.Client).Embeddings.New(t.Context(), openai.EmbeddingNewParams{
		Model: "e", Input: openai.EmbeddingNewParamsInputUnion{OfString: openai.String("weir")},
	})
	if err != nil || len(reply.Data) != 1 || reply.Data[0].Embedding[1] != -1 {
		t.Errorf("got %+v and the error %v", reply, err)
	}
}

func TestOpenAIRefusalsHaveOpenAIsShapeAndMakeNoJob(t *testing.T) {
	t.Parallel()
	rig := newOpenAIRig(t, changeOpenAIProvider(func(p *config.Provider) { p.TokensPerMinute = 1000 }))
	for name, c := range map[string]struct {
		option      option.RequestOption
		status      int
		code, param string
	}{
		"wrong key":    {option.WithAPIKey("sk-wrong"), 401, "invalid_api_key", ""},
		"viewer":       {option.WithAPIKey(keyFor(rig.Client, "viewer", "").Key), 403, "", ""},
		"other kinds":  {option.WithAPIKey(keyFor(rig.Client, "tenant", "a", "echo").Key), 403, "", ""},
		"no messages":  {option.WithJSONDel("messages"), 400, "", "messages"},
		"bad stream":   {option.WithJSONSet("stream", "yes"), 400, "", "stream"},
		"bad priority": {option.WithHeader("Sluice-Priority", "urgent"), 400, "", "Sluice-Priority"},
		"no provider":  {option.WithHeader("Sluice-Queue", "echo"), 400, "", "Sluice-Queue"},
		"long key":     {option.WithHeader("Idempotency-Key", strings.Repeat("k", 513)), 400, "", "Idempotency-Key"},
		"never fits":   {option.WithJSONSet("max_tokens", 5000), 400, "never_fits", ""},
		"not JSON":     {option.WithRequestBody("application/json", []byte(`{"model":`)), 400, "", ""},
		"an array":     {option.WithRequestBody("application/json", []byte(`[]`)), 400, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			wantOpenAIError(t, kit.Receive(t, "the refusal", rig.ask(t.Context(), c.option)).err, c.status, c.code, c.param)
		})
	}
	var listed struct{ Jobs []job.Job }
	if rig.Do(http.MethodGet, "/v1/jobs", nil).Want(http.StatusOK).Into(&listed); len(listed.Jobs) > 0 {
		t.Errorf("refused requests made the jobs %+v", listed.Jobs)
	}
}

func TestOpenAIFailedJobHasItsCausesStatusAndIsNotRetriedByTheSDK(t *testing.T) {
	t.Parallel()
	rig := newOpenAIRig(t, changeOpenAIProvider(func(p *config.Provider) { p.MaxAttempts = 1 }))
	calls := int(0)
	for _, c := range []struct {
		said, want int
		body, code string
	}{
		{400, 400, `{"error":{"message":"too long","code":"context_length_exceeded"}}`, "context_length_exceeded"},
		{404, 404, `{"error":{"message":"no such model","code":"model_not_found"}}`, "model_not_found"},
		{429, 429, `{"error":{"message":"pay up","code":"insufficient_quota"}}`, "insufficient_quota"},
		{503, 502, `{"error":{"message":"overloaded"}}`, "provider_error"},
	} {
		outcome := rig.ask(t.Context())
		rig.next().reply(c.said, c.body)
		wantOpenAIError(t, kit.Receive(t, "the failure", outcome).err, c.want, c.code, "")

		stream := rig.stream(t.Context(), openAIParams())
		rig.next().reply(c.said, c.body)
		wantOpenAIError(t, stream.readAll(), c.want, c.code, "")
		calls += 2
		rig.wantCalls(calls)
	}
}

func TestOpenAIRequestsCountAgainstTheStreamCap(t *testing.T) {
	t.Parallel()
	rig := newOpenAIRig(t, func(settings *config.Settings) { settings.File.MaxStreams = 1 })
	first := rig.ask(t.Context())
	call := rig.next()
	err := rig.stream(t.Context(), openAIParams(), option.WithMaxRetries(0)).readAll()
	if _, answered := wantOpenAIError(t, err, http.StatusTooManyRequests, "max_streams", ""); answered.Get("Retry-After") == "" {
		t.Error("the refusal has no Retry-After")
	}
	call.answer("one")
	wantOpenAIAnswer(t, first, "one")

	second := rig.ask(t.Context())
	rig.next().answer("two")
	wantOpenAIAnswer(t, second, "two")
	rig.wantCalls(2)
}

func TestOpenAIClientIsToldWhatItCanAskFor(t *testing.T) {
	t.Parallel()
	rig := newOpenAIRig(t, func(settings *config.Settings) {
		provider := settings.File.Providers["llm"]
		settings.File.Providers = map[string]config.Provider{"a": provider, "b": provider}
		settings.File.Models = map[string][]config.ModelStep{"org/fast": {{Provider: "a"}}}
	})
	client := openAIClient(rig.Client)
	if model, err := client.Models.Get(t.Context(), "org/fast"); err != nil || model.ID != "org/fast" {
		t.Errorf("got %+v, %v", model, err)
	}
	_, unknown := client.Models.Get(t.Context(), "m")
	wantOpenAIError(t, unknown, http.StatusNotFound, "model_not_found", "model")
	_, unrouted := client.Chat.Completions.New(t.Context(), openAIParams())
	wantOpenAIError(t, unrouted, http.StatusBadRequest, "", "model")
	for _, err := range []error{unknown, unrouted} {
		if !strings.Contains(err.(*openai.Error).Message, "org/fast, or set the header Sluice-Queue to one of the providers a, b") { //nolint:errorlint // It is checked above.
			t.Errorf("the advice is %v", err)
		}
	}
	outcome := rig.ask(t.Context(), option.WithHeader("Sluice-Queue", "b"))
	rig.next().answer("Hello")
	wantOpenAIAnswer(t, outcome, "Hello")

	_, err := client.Files.List(t.Context(), openai.FileListParams{})
	wantOpenAIError(t, err, http.StatusNotFound, "", "")
	_, err = client.Models.Delete(t.Context(), "m")
	wantOpenAIError(t, err, http.StatusMethodNotAllowed, "", "")
}
