package config

import (
	"cmp"
	"strings"

	"github.com/sluiceq/sluice/shared/job"
)

// AnyModel stands for every name that has no route, or no price, of its own.
const AnyModel = "*"

// File is the configuration file. Every part is optional.
type File struct {
	CORSOrigins []string `yaml:"cors_origins"`
	// MaxStreams caps the event streams open at once, across all processes.
	// Zero means 100.
	MaxStreams int `yaml:"max_streams"`
	// TenantStreams is one tenant's share of those. Zero means half.
	TenantStreams int `yaml:"tenant_streams"`
	// MaxWaits and TenantWaits are the same for requests with ?wait=. Outside Lambda, zero for both means no cap.
	MaxWaits    int `yaml:"max_waits"`
	TenantWaits int `yaml:"tenant_waits"`
	// MaxSockets and TenantSockets are the same for WebSockets. Zero means 1,000, and half.
	MaxSockets    int               `yaml:"max_sockets"`
	TenantSockets int               `yaml:"tenant_sockets"`
	Queues        map[string]Limits `yaml:"queues"`
	// Providers are OpenAI-compatible servers. Each is also a queue of its name.
	Providers map[string]Provider `yaml:"providers"`
	// Models gives, for a model name in a request, the providers to try in order.
	Models map[string][]ModelStep `yaml:"models"`
	// TenantDailyTokens is each tenant's quota per UTC day. Zero means none.
	TenantDailyTokens int `yaml:"tenant_daily_tokens"`
	// Tenants holds the exceptions.
	Tenants map[string]Tenant `yaml:"tenants"`
	// Endpoints are what http.request jobs may call by name.
	Endpoints map[string]Endpoint `yaml:"endpoints"`
	// Stores are where jobs may save their files for good, and read sources.
	Stores map[string]Store `yaml:"stores"`
	Email  Email            `yaml:"email"`
	// Functions gives the ARN or name of each function that lambda.invoke may run.
	Functions map[string]string `yaml:"functions"`
	Alerts    Alerts            `yaml:"alerts"`
}

// Limits hold for one queue across all processes. Zero means no limit, except
// that Concurrency is always finite: zero means the queue's default.
type Limits struct {
	Concurrency       int `yaml:"concurrency"`
	TenantConcurrency int `yaml:"tenant_concurrency"`
	RequestsPerMinute int `yaml:"requests_per_minute"`
	TokensPerMinute   int `yaml:"tokens_per_minute"`
	// MaxBacklog and TenantBacklog cap the queued jobs, in all and of one tenant.
	MaxBacklog    int `yaml:"max_backlog"`
	TenantBacklog int `yaml:"tenant_backlog"`
	// Hours are the only ones in which jobs start.
	Hours Hours `yaml:"hours"`
}

// Hours is a part of each day, by the clocks of an IANA time zone. It may span midnight.
type Hours struct {
	From     string `yaml:"from"`
	To       string `yaml:"to"`
	Timezone string `yaml:"timezone"`
}

// Store is a bucket or a folder of your own.
type Store struct {
	Bucket string `yaml:"bucket"`
	// Region is the bucket's, if that is not the process's own.
	Region string `yaml:"region"`
	Folder string `yaml:"folder"`
	// Prefix is the folder within it that jobs are kept to.
	Prefix string `yaml:"prefix"`
	// PublicURL serves the bucket's or the folder's root.
	PublicURL string `yaml:"public_url"`
}

// Root is what goes before each key: Prefix as a folder, however its slashes were typed.
func (s Store) Root() string { return strings.TrimPrefix(strings.Trim(s.Prefix, "/")+"/", "/") }

// Provider is an OpenAI-compatible server.
type Provider struct {
	// URL is the base, such as https://api.openai.com/v1, or a full chat URL.
	URL string `yaml:"url"`
	// APIKeyEnv names the variable that holds the key. APIKeySecret names it in
	// Secrets Manager, and is used where that variable is not set.
	APIKeyEnv    string `yaml:"api_key_env"`
	APIKeySecret string `yaml:"api_key_secret"`
	// APIKeyHeader carries the bare key, as Azure's api-key does. Empty means
	// "Authorization: Bearer".
	APIKeyHeader string            `yaml:"api_key_header"`
	Headers      map[string]string `yaml:"headers"`
	// OmitStreamOptions is for a server that refuses any request with stream_options.
	OmitStreamOptions bool `yaml:"omit_stream_options"`
	// Wordings say what its replies mean, where the built-in rules do not. The first that matches decides.
	Wordings []Wording `yaml:"wordings"`

	// Prices are by the name that is sent to it, or AnyModel.
	Prices map[string]Price `yaml:"prices"`

	// Batch is set if it has OpenAI's Batch API.
	Batch *BatchAPI `yaml:"batch"`

	Limits `yaml:",inline"`

	Timeout        job.Duration `yaml:"timeout"`
	ConnectTimeout job.Duration `yaml:"connect_timeout"`
	// ChunkTimeout limits the silence between the chunks of a stream.
	ChunkTimeout job.Duration `yaml:"chunk_timeout"`
	MaxAttempts  int          `yaml:"max_attempts"`
	// CircuitFailures in a row open the circuit. Zero means 5.
	CircuitFailures int `yaml:"circuit_failures"`
	// CircuitWait is the time to the first probe, and doubles after each that
	// fails, up to twelve times itself. Zero means 5s.
	CircuitWait job.Duration `yaml:"circuit_wait"`

	// StandIn marks one that is no model, and so may answer only the jobs that were accepted for it.
	StandIn bool `yaml:"-"`
}

// BatchAPI is how the lines of an economy batch reach a provider.
type BatchAPI struct {
	// Poll is the time between looks at a provider's batch. Zero means 60s.
	Poll job.Duration `yaml:"poll"`
	// Discount is the share of the price that it takes off. Nil means 0.5.
	Discount *float64 `yaml:"discount"`
	// Models gives the name in a batch of each model that has another there, as Azure's deployments do.
	Models map[string]string `yaml:"models"`
}

// Share is the part of the price that is paid.
func (b BatchAPI) Share() float64 { return 1 - *cmp.Or(b.Discount, new(0.5)) }

// Price is in US dollars for a million tokens.
type Price struct {
	Input *float64 `yaml:"input"`
	// CachedInput is Input unless it is set.
	CachedInput *float64 `yaml:"cached_input"`
	// Output may be left out for a model that writes nothing.
	Output *float64 `yaml:"output"`
	// MaxOutput is the most tokens of one answer, for a request that sets no limit.
	MaxOutput int `yaml:"max_output"`
}

// Wording matches a refusal that has all of Status, Code and Says that are set, or else an answer with FinishReason.
type Wording struct {
	Status int `yaml:"status"`
	// Code is the error's code or type, and Says a part of its message. Case does not matter.
	Code         string `yaml:"code"`
	Says         string `yaml:"says"`
	FinishReason string `yaml:"finish_reason"`
	// Means is the code of a provider's failure, or put_off.
	Means string `yaml:"means"`
	// Wait is for a reply that states none.
	Wait job.Duration `yaml:"wait"`
}

// ModelStep is one provider of a model's route.
type ModelStep struct {
	Provider string `yaml:"provider"`
	// Model is the provider's name for it. Empty means the route's own name.
	Model string `yaml:"model"`
	// MaxWait moves a job to the next step once it has waited this long.
	MaxWait job.Duration `yaml:"max_wait"`
}

// Tenant holds one tenant's exceptions.
type Tenant struct {
	// DailyTokens replaces File.TenantDailyTokens. Zero means no quota.
	DailyTokens int `yaml:"daily_tokens"`
}

// Secret says where a secret is, so that the file never holds one. Env is a
// variable's name. Secret is a name or ARN in Secrets Manager, used where that
// variable is not set.
type Secret struct {
	Env    string `yaml:"env"`
	Secret string `yaml:"secret"`
}

// Email sets up email.send. Mail goes through SMTP if that is set, else SES.
type Email struct {
	// Senders are the addresses, or whole domains as "@example.com", that jobs may send from.
	Senders []string `yaml:"senders"`
	SMTP    SMTP     `yaml:"smtp"`
}

// SMTP is a mail server.
type SMTP struct {
	Host string `yaml:"host"`
	Port int    `yaml:"port"`
	// TLS is "starttls" (the default), "implicit" or "none".
	TLS      string `yaml:"tls"`
	Username string `yaml:"username"`
	Password Secret `yaml:"password"`
}

// Alerts says who hears of failed jobs and of budgets.
type Alerts struct {
	URL       string `yaml:"url"`
	SecretURL Secret `yaml:"secret_url"`
	// Every is the least time between two messages about failures. Zero means 5m.
	Every job.Duration `yaml:"every"`
}
