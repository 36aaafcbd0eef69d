package config

import (
	"fmt"
	"net/url"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
)

func mustRead(t *testing.T, text string) File {
	t.Helper()
	file, err := ReadFile(kit.TempFile(t, "sluice.yaml", text))
	kit.Check(t, err)
	return file
}

func TestDocumentedFilesAreRead(t *testing.T) {
	t.Parallel()
	for _, block := range kit.Blocks(kit.Read("docs/reference/kinds-messaging.md"), "yaml") {
		mustRead(t, block)
	}
	file := mustRead(t, kit.Blocks(kit.Read("docs/reference/configuration.md"), "yaml")[0])
	want := Provider{
		URL: "https://api.openai.com/v1", APIKeyEnv: "OPENAI_API_KEY", APIKeySecret: "prod/openai", Timeout: job.Duration(5 * time.Minute),
		Limits: Limits{RequestsPerMinute: 500, TokensPerMinute: 200000, TenantConcurrency: 8},
	}
	if !reflect.DeepEqual(file.Providers["openai"], want) ||
		file.Models["smart"][0] != (ModelStep{"local", "qwen3-32b", job.Duration(30 * time.Second)}) ||
		file.Endpoints["slack"].SecretURL.Secret != "prod/slack" || file.Email.Senders[1] != "@mail.example.com" {
		t.Errorf("got %+v", file)
	}
}

func TestEverySettingAndKeyIsDocumented(t *testing.T) {
	t.Parallel()
	text := kit.Read("docs/reference/configuration.md") + kit.Read("docs/reference/endpoints.md") + kit.Read("docs/guides/stores.md")
	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		switch typ.Kind() {
		case reflect.Map, reflect.Slice, reflect.Pointer:
			visit(typ.Elem())
		case reflect.Struct:
			for field := range typ.Fields() {
				name := strings.TrimSuffix(field.Tag.Get("yaml")+field.Tag.Get("env"), ",inline")
				if name != "-" && name != "" && !strings.Contains(text, "`"+name+"`") && !strings.Contains(text, "."+name+"`") {
					t.Errorf("the docs lack %s", name)
				}
				visit(field.Type)
			}
		}
	}
	visit(reflect.TypeFor[Settings]())
}

func TestFileReadsTheSameHoweverItIsSaved(t *testing.T) {
	t.Parallel()
	const clean = "# limits\nqueues:\n  a:\n    concurrency: 1000\n  b:\n    concurrency: 1000\n"
	for name, text := range map[string]string{
		"BOM":          "\ufeff" + clean,
		"CRLF":         strings.ReplaceAll(clean, "\n", "\r\n"),
		"markers":      "%YAML 1.2\n---\n" + clean + "...\n",
		"final marker": clean + "---\n",
		"quoted":       strings.ReplaceAll(clean, "1000", `"1000"`),
		"underscores":  strings.ReplaceAll(clean, "1000", "1_000"),
		"alias":        "queues:\n  a: &same {concurrency: 1000}\n  b: *same\n",
		"merge":        "queues:\n  a: &same\n    concurrency: 1000\n  b:\n    <<: *same\n",
		"JSON":         `{"queues": {"a": {"concurrency": 1000}, "b": {"concurrency": 1000}}}`,
		"empty parts":  clean + "providers:\nemail:\n",
	} {
		if got, err := ReadFile(kit.TempFile(t, "sluice.yaml", text)); err != nil || !reflect.DeepEqual(got, mustRead(t, clean)) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	for _, text := range []string{"", "\n", "# nothing yet\n", "---\n", "\ufeff# nothing\r\n"} {
		if got := mustRead(t, text); !reflect.DeepEqual(got, File{}) {
			t.Errorf("%q: got %+v", text, got)
		}
	}
}

func TestKeyOverridesWhatItMerges(t *testing.T) {
	t.Parallel()
	for _, b := range []string{"    <<: *base\n    concurrency: 2\n", "    concurrency: 2\n    <<: *base\n"} {
		file := mustRead(t, "queues:\n  a: &base {concurrency: 1, max_backlog: 9}\n  b:\n"+b)
		if file.Queues["b"] != (Limits{Concurrency: 2, MaxBacklog: 9}) {
			t.Errorf("%q: got %+v", b, file.Queues)
		}
	}
}

func TestFaultGivesItsLineAndCause(t *testing.T) {
	t.Parallel()
	const provider = "providers:\n  p:\n    url: http://p\n"
	const endpoint, hmac = "endpoints:\n  e:\n    url: http://e\n    ", "auth: {hmac: {key: {env: K}, "
	for text, want := range map[string]string{
		"queues:\n  a:\n    hours: {from: 8am, to: 21:00, timezone: UTC}":                     "3: queues.a.hours.from: must be a time of day",
		"queues:\n  a:\n    hours: {from: 8:00, to: 21:00}":                                   "3: queues.a.hours.timezone: is required",
		"queues:\n  a:\n    hours: {from: 8:00, to: 21:00, timezone: KST}":                    "3: queues.a.hours.timezone: \"KST\" is not an IANA",
		provider + "    hours: {from: 00:00, to: 24:00, timezone: UTC}":                       "4: providers.p.hours.to: must differ",
		"stores:\n  s: {prefix: a}":                                                           "2: stores.s: needs either bucket or folder",
		"stores:\n  s: {bucket: s3://b}":                                                      "2: stores.s.bucket: must be a bucket's name",
		"stores:\n  s: {bucket: b, prefix: a/../b}":                                           "2: stores.s.prefix: must be names with one slash",
		"stores:\n  s: {bucket: b, prefix: a*}":                                               "2: stores.s.prefix: must be at most 200 bytes, with no *",
		"stores:\n  s: {bucket: b, public_url: img.example.com}":                              "2: stores.s.public_url: must be an http",
		endpoint + "queue: marketng":                                                          "4: endpoints.e.queue: must be a name under queues",
		endpoint + "outcome: {path: code, ok: [a]}":                                           "4: endpoints.e.outcome.path: must be a JSON Pointer",
		endpoint + "outcome: {path: /code, ok: [200]}":                                        "4: endpoints.e.outcome.ok[0]: must be text; put it in quotes",
		endpoint + "outcome: {path: /code, okay: [a]}":                                        "4: endpoints.e.outcome.okay: is not a known key",
		endpoint + "outcome: {}":                                                              "4: endpoints.e.outcome.ok: must list",
		endpoint + "auth: {oauth2: {token_url: http://t, client_id: c, client_secret: hush}}": "4: endpoints.e.auth.oauth2.client_secret: must be a mapping",
		endpoint + "headers: {authorization: a}\n    auth: {oauth2: {token_url: http://t, client_id: c, client_secret: {env: S}}}": "5: endpoints.e.auth: sets the header Authorization",
		endpoint + hmac + `sign: "{time}", headers: {A: "{signature}"}}}`:                                                          "4: endpoints.e.auth.hmac.sign: has {time}, which is not one of",
		endpoint + hmac + `sign: 'a\nb', headers: {A: "{signature}"}}}`:                                                            "4: endpoints.e.auth.hmac.sign: has a \\n",
		endpoint + hmac + `sign: a, headers: {A: "{unix}"}}}`:                                                                      "4: endpoints.e.auth.hmac.headers: must have one with {signature}",
		endpoint + hmac + `sign: a, algorithm: md5, headers: {A: "{signature}"}}}`:                                                 "4: endpoints.e.auth.hmac.algorithm: must be one of",

		"queus: {}": "1: queus: is not a known key",
		"# a\r\n# b\r\nqueues:\r\n  a:\r\n    concurency: 1":                         "5: queues.a.concurency: is not a known key; the keys here are: concurrency,",
		"queues:\n  a:\n    concurrency: 0.5":                                        "3: queues.a.concurrency: must be a whole number",
		"queues:\n  a: {max_backlog: -1}":                                            "2: queues.a.max_backlog: must be a whole number",
		"max_streams: 0100":                                                          "1: max_streams: YAML reads a number with a 0 in front as octal",
		"queues:\n  a:\u00a0{}":                                                      "2: has a no-break space",
		"queues:\n  a: 8":                                                            "2: queues.a: must be a mapping",
		"queues:\n  a: {}\n  a: {}":                                                  "3: is not valid YAML: mapping key \"a\" already defined",
		"queues:\n\ta: {}":                                                           "2: is not valid YAML",
		"queues:\n  a: *nothing":                                                     "2: is not valid YAML",
		"queues:\n  Big: {}":                                                         "2: queues.Big: the name must be",
		"queues: {}\n---\nmodels: {}":                                                "3: a second YAML document",
		"hush":                                                                       "1: the file: must be a mapping",
		"\xff\xfeq\x00":                                                              " is not UTF-8",
		"tenants:\n  007: {}":                                                        "2: tenants.007: YAML does not read this name as text",
		"cors_origins: https://a.example":                                            "1: cors_origins: must be a list",
		"cors_origins:\n- https://a.example\n- https://b/":                           "3: cors_origins[1]: must be an origin",
		"cors_origins: [https://a.example:443]":                                      "1: cors_origins[0]: must be an origin",
		"providers:\n  p: {}":                                                        "2: providers.p.url: must be an http",
		"providers:\n  image: {url: 'http://p'}":                                     "2: providers.image: is the name of a built-in queue",
		provider + "queues:\n  p: {}":                                                "5: queues.p: is also a provider",
		provider + "    omit_stream_options: yes":                                    "4: providers.p.omit_stream_options: must be true or false",
		"tenants:\n  '7':\n    daily_tokens: x":                                      "3: tenants.7.daily_tokens: must be a whole number",
		"models:\n  m:\n  - {}\n  - max_wait: 1":                                     "4: models.m[1].max_wait: \"1\" is not a duration",
		"functions: [f]":                                                             "1: functions: must be a mapping of names",
		provider + "    timeout: 30":                                                 "4: providers.p.timeout: \"30\" is not a duration",
		provider + "    timeout: 25h":                                                "4: providers.p.timeout: must be at most 24h",
		provider + "    circuit_wait: -1s":                                           "4: providers.p.circuit_wait: must not be negative",
		provider + "    prices:\n      gpt-4.1: {output: 1}":                         "5: providers.p.prices.gpt-4.1.input: is required",
		provider + "    prices:\n      m: {input: $0.40}":                            "5: providers.p.prices.m.input: must be a number such as 0.40",
		provider + "    prices:\n      m: {input: '0,40'}":                           "5: providers.p.prices.m.input: must be a number such as 0.40",
		provider + "    prices:\n      m: {input: 4e-07}":                            "5: providers.p.prices.m.input: must be US dollars for a million tokens",
		provider + "    prices:\n      m: {input: 1, output: -1}":                    "5: providers.p.prices.m.output: must be US dollars",
		provider + "    prices:\n      m: {input: .nan}":                             "5: providers.p.prices.m.input: must be US dollars",
		provider + "    prices:\n      gpt-*: {input: 1}":                            "5: providers.p.prices.gpt-*: a name is no pattern",
		provider + "    api_key_env: sk-hush":                                        "4: providers.p.api_key_env: must be the name of an environment variable",
		provider + "    headers: {X-Version: 1.10}":                                  "4: providers.p.headers.X-Version: must be text",
		provider + "    headers: {'A B': hush}":                                      "4: providers.p.headers.A B: is not a valid header name",
		provider + "    headers: {A: \"hush\\nB: c\"}":                               "4: providers.p.headers.A: must be one line",
		provider + "models:\n  m.1:\n  - provider: p\n  - model: x\n    provider: q": "8: models.m.1[1].provider: must name one of providers",
		"models:\n  m: []":                                                           "2: models.m: must list at least one",
		"endpoints:\n  e: {}":                                                        "2: endpoints.e: needs either url or secret_url",
		"endpoints:\n  e:\n    secret_url: https://hush":                             "3: endpoints.e.secret_url: must be a mapping with keys among: env, secret",
		"email:\n  senders: [example.com]":                                           "2: email.senders[0]: must be a bare address",
		"email:\n  smtp:\n    host: mail:25":                                         "3: email.smtp.host: must be a host",
		"email:\n  smtp:\n    host: mail\n    tls: ssl":                              "4: email.smtp.tls: must be starttls",
		"email:\n  smtp: {host: mail, username: u}":                                  "2: email.smtp: needs both username and password",
		"functions:\n  f:":                                                           "2: functions.f: must be a Lambda function",
		"alerts:\n  url: hush.example":                                               "2: alerts.url: must be an http",
	} {
		if _, err := ReadFile(kit.TempFile(t, "sluice.yaml", text)); err == nil || !strings.Contains(err.Error(), "sluice.yaml:"+want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestEveryFaultOfShapeIsListedOnce(t *testing.T) {
	t.Parallel()
	path := kit.TempFile(t, "sluice.yaml", "queus: {}\nmax_streams: x\nqueues:\n  a:\n    sped: 1\n    Concurrency: 1\n    max_backlog: 0.5\n")
	_, err := ReadFile(path)
	var keys []string
	for line := range strings.Lines(fmt.Sprint(err)) {
		keys = append(keys, strings.Join(strings.Fields(strings.TrimPrefix(line, path))[:2], ""))
	}
	if want := ":1:queus: :2:max_streams: :5:queues.a.sped: :6:queues.a.Concurrency: :7:queues.a.max_backlog:"; strings.Join(keys, " ") != want {
		t.Errorf("got %v", err)
	}
}

// With TestEverySettingAndKeyIsDocumented, this holds the file, the types and the page together.
func TestEveryDocumentedKeyLoadsFromAFile(t *testing.T) {
	t.Parallel()
	const path = "testdata/every-key.yaml"
	settings, err := load(map[string]string{"SLUICE_CONFIG": path})
	kit.Check(t, err)
	var visit func(key string, value reflect.Value)
	visit = func(key string, value reflect.Value) {
		switch {
		case value.IsZero():
			t.Errorf("%s is not loaded", key)
		case value.Kind() == reflect.Struct:
			for field, inner := range value.Fields() {
				if field.Tag.Get("yaml") != "-" {
					visit(key+"."+field.Name, inner)
				}
			}
		case value.Kind() == reflect.Pointer:
			visit(key, value.Elem())
		case value.Kind() == reflect.Map:
			visit(key, value.MapIndex(value.MapKeys()[0]))
		case value.Kind() == reflect.Slice:
			visit(key, merged(value))
		}
	}
	// An address has url or secret_url, and a store a bucket or a folder, never both.
	file := settings.File
	store := file.Stores["all"]
	store.Folder = file.Stores["plain"].Folder
	file.Stores = map[string]Store{"all": store}
	endpoint := file.Endpoints["all"]
	endpoint.URL = file.Endpoints["plain"].URL
	file.Endpoints, file.Alerts.URL = map[string]Endpoint{"all": endpoint}, mustRead(t, "alerts: {url: 'http://a'}").Alerts.URL
	visit("File", reflect.ValueOf(file))

	_, tables, _ := strings.Cut(kit.Read("docs/reference/configuration.md"), "## The configuration file")
	rows := regexp.MustCompile(`(?m)^\| `+"(`[^|]+)").FindAllStringSubmatch(tables, -1)
	for _, row := range rows {
		for _, key := range regexp.MustCompile("(\\w+)`").FindAllStringSubmatch(row[1], -1) {
			if !regexp.MustCompile(`\b` + key[1] + ":").Match(kit.Must(os.ReadFile(path))) {
				t.Errorf("the documented key %s is not in %s", key[1], path)
			}
		}
	}
	if len(rows) < 40 {
		t.Errorf("the page has only %d rows of keys", len(rows))
	}
}

func FuzzReadFile(f *testing.F) {
	f.Add("queues:\n  a: &x {concurrency: 1}\n  b:\n    <<: *x\nmodels: {m: [{provider: llm}]}\ncors_origins:\n-\n")
	f.Fuzz(func(t *testing.T, text string) {
		path := kit.TempFile(t, "sluice.yaml", text)
		if _, err := ReadFile(path); err != nil && !strings.HasPrefix(err.Error(), path+":") {
			t.Errorf("%v does not name the file", err)
		}
	})
}

func TestEmptyVariableCountsAsUnset(t *testing.T) {
	for field := range reflect.TypeFor[Settings]().Fields() {
		t.Setenv(field.Tag.Get("env"), "")
	}
	want := Settings{
		Addr: "127.0.0.1:8000", Namespace: "sluice", DataDir: ".sluice",
		ResultTTLSec: 86400, Lease: 15 * time.Second, Drain: 25 * time.Second, WorkerTimeout: 15 * time.Minute, IOSlots: 200, CPUSlots: 1, WorkerInputMB: 48,
	}
	if got, err := Load(); !reflect.DeepEqual(got, want) || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestVariablesAreReadAsTyped(t *testing.T) {
	t.Parallel()
	s, err := load(map[string]string{
		"SLUICE_ALLOW_NETS": "10.1.2.3/16, 127.0.0.1,::1,", "SLUICE_LEASE": "300ms\r", "SLUICE_PUBLIC_URL": "https://a.example/v/",
	})
	if got := fmt.Sprint(s.AllowNets, s.Lease, " ", s.PublicURL); got != "[10.1.0.0/16 127.0.0.1/32 ::1/128] 300ms https://a.example/v" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestRedisPasswordThatIsNotEscapedIsRefusedAndNotShown(t *testing.T) {
	t.Parallel()
	for _, password := range []string{"6380#hush", "12/hush", "12?hush", "hush/0", "hush#", "hush%zz", "hush word", "a@hush/1", "1?db=1&hush"} {
		_, err := load(map[string]string{"REDIS_URL": "redis://:" + password + "@host"})
		if err == nil || !strings.Contains(err.Error(), "percent-encode") || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v", password, err)
		}
		_, err = load(map[string]string{"REDIS_URL": "rediss://" + url.UserPassword("user", password).String() + "@host:6380/2?dial_timeout=3s"})
		kit.Check(t, err)
	}
	for _, address := range []string{"redis://:12/hush", "redis://:hush", "redis://host?hush=1", "redis://:6380#hush"} {
		if _, err := load(map[string]string{"REDIS_URL": address}); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v", address, err)
		}
	}
}

func TestBadVariableIsNamed(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{
		"SLUICE_ADDR=8000", "SLUICE_NAMESPACE={a}", "SLUICE_PUBLIC_URL=a.example", "SLUICE_BUCKET=s3://b", "SLUICE_ALLOW_NETS=10.0.0.0/33",
		"REDIS_URL=:hush@host", "REDIS_CLUSTER=maybe", "LLM_URL=host/hush", "RESULT_TTL_SEC=1d", "RESULT_TTL_SEC=0", "SLUICE_LEASE=15",
		"SLUICE_LEASE=299ms", "SLUICE_IO_SLOTS=0", "SLUICE_CPU_SLOTS=-1", "SLUICE_CONFIG=absent.yaml",
		"SLUICE_ADMIN_KEY=hush-0123456789", "SLUICE_ADMIN_KEY=hush비밀비밀비밀", "SLUICE_DEPLOYED_AT=today", "LLM_URL=https://user:12#hush@host",
	} {
		name, value, _ := strings.Cut(setting, "=")
		if _, err := load(map[string]string{name: value}); err == nil || !strings.HasPrefix(err.Error(), name+": ") || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v", setting, err)
		}
	}
}

func TestLLMURLBecomesAProvider(t *testing.T) {
	t.Parallel()
	path := kit.TempFile(t, "sluice.yaml", "queues:\n  llm: {concurrency: 3}\nmodels:\n  m: [{provider: llm}]")
	for key, variable := range map[string]string{"key": "LLM_API_KEY", "": ""} {
		s, err := load(map[string]string{"SLUICE_CONFIG": path, "LLM_URL": "http://env", "LLM_API_KEY": key})
		want := Provider{URL: "http://env", APIKeyEnv: variable, Limits: Limits{Concurrency: 3}}
		if !reflect.DeepEqual(s.File.Providers["llm"], want) || len(s.File.Queues) != 0 {
			t.Errorf("got %+v, %v", s.File, err)
		}
	}
	if _, err := load(map[string]string{"SLUICE_CONFIG": path}); err == nil || !strings.Contains(err.Error(), ":4: models.m[0].provider: names llm, but LLM_URL") {
		t.Errorf("without LLM_URL: %v", err)
	}
	s, err := load(map[string]string{"SLUICE_CONFIG": kit.TempFile(t, "sluice.yaml", "providers:\n  llm: {url: 'http://file'}"), "LLM_URL": "http://env"})
	if s.File.Providers["llm"].URL != "http://file" {
		t.Errorf("the file's provider was replaced: %+v, %v", s.File, err)
	}
}

// merged gives a list's items as one, since some keys exclude each other.
func merged(list reflect.Value) reflect.Value {
	first := list.Index(0)
	for _, item := range list.Seq2() {
		for i := 0; first.Kind() == reflect.Struct && i < first.NumField(); i++ {
			if first.Field(i).IsZero() {
				first.Field(i).Set(item.Field(i))
			}
		}
	}
	return first
}

func TestWordingThatCannotWorkIsRefused(t *testing.T) {
	t.Parallel()
	for wording, cause := range map[string]string{
		"{means: no_credit}":                            "wordings[0]: needs either",
		"{says: a, finish_reason: b, means: reply_cut}": "wordings[0]: needs either",
		"{says: a, means: broke}":                       "wordings[0].means: must be one of rate_limited",
		"{finish_reason: a, means: no_credit}":          "wordings[0].means: must be one of reply_cut, bad_reply",
		"{status: 200, means: no_credit}":               "wordings[0].status: must be from 300",
		"{status: 400, means: bad_request, wait: 1s}":   "wordings[0].wait: goes only with",
	} {
		path := kit.TempFile(t, "sluice.yaml", "providers:\n  a: {url: https://llm.example.com, wordings: ["+wording+"]}\n")
		if _, err := load(map[string]string{"SLUICE_CONFIG": path}); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s gives %v", wording, err)
		}
	}
}
