// Package config holds Sluice's settings, which come from the environment,
// and its configuration file.
package config

import (
	"net/netip"
	"time"
)

// Settings is everything that a Sluice process is told from outside.
type Settings struct {
	// Addr is where the local server listens.
	Addr string `env:"SLUICE_ADDR" envDefault:"127.0.0.1:8000"`
	// ConfigPath names the YAML file that is read into File.
	ConfigPath string `env:"SLUICE_CONFIG"`
	// Namespace keeps this deployment's keys apart from others' in one Redis.
	Namespace string `env:"SLUICE_NAMESPACE" envDefault:"sluice"`
	// PublicURL is the API's address in links. Empty means the request's own.
	PublicURL string `env:"SLUICE_PUBLIC_URL"`
	// SocketURL is the stage of API Gateway's WebSocket API. The stack sets it.
	SocketURL string `env:"SLUICE_SOCKET_URL"`

	// Bucket is the blob store's S3 bucket. Without one, blobs go to DataDir.
	Bucket  string `env:"SLUICE_BUCKET"`
	DataDir string `env:"SLUICE_DATA" envDefault:".sluice"`
	// FontsDir holds fonts for text layers, beside the system's.
	FontsDir string `env:"SLUICE_FONTS"`
	// AllowNets are the private ranges that a job's URLs may reach.
	AllowNets []netip.Prefix `env:"SLUICE_ALLOW_NETS"`

	// AdminKey turns authentication on. AdminKeySecret names it in Secrets Manager.
	AdminKey       string `env:"SLUICE_ADMIN_KEY"`
	AdminKeySecret string `env:"SLUICE_ADMIN_KEY_SECRET"`

	RedisURL string `env:"REDIS_URL"`
	// RedisPasswordSecret names the password in Secrets Manager.
	RedisPasswordSecret string `env:"REDIS_PASSWORD_SECRET"`
	// RedisCluster says that the server runs in cluster mode.
	RedisCluster bool `env:"REDIS_CLUSTER"`
	// AcceptLoss allows a Redis that evicts keys or keeps no log of its writes.
	AcceptLoss bool `env:"SLUICE_ACCEPT_LOSS"`

	// LLMURL and its key define the provider named "llm".
	LLMURL          string `env:"LLM_URL"`
	LLMAPIKey       string `env:"LLM_API_KEY"`
	LLMAPIKeySecret string `env:"LLM_API_KEY_SECRET"`

	// ResultTTLSec is how long a done job is kept, unless it says otherwise.
	ResultTTLSec int `env:"RESULT_TTL_SEC" envDefault:"86400"`
	// Lease is how long a silent worker keeps its jobs. It renews three times as often.
	Lease time.Duration `env:"SLUICE_LEASE" envDefault:"15s"`
	// Drain is how long running jobs get to end after a SIGTERM.
	Drain time.Duration `env:"SLUICE_DRAIN" envDefault:"25s"`
	// WorkerTimeout is the worker functions' Lambda timeout. They get the jobs whose own is a minute less.
	WorkerTimeout time.Duration `env:"SLUICE_WORKER_TIMEOUT" envDefault:"15m"`
	// IOSlots and CPUSlots are how many jobs one worker invocation, or a standing worker, runs at a time.
	IOSlots  int `env:"SLUICE_IO_SLOTS" envDefault:"200"`
	CPUSlots int `env:"SLUICE_CPU_SLOTS" envDefault:"1"`
	// WorkerInputMB is how many MiB of large inputs it holds before it takes no further job.
	WorkerInputMB int `env:"SLUICE_WORKER_INPUT_MB" envDefault:"48"`

	// DeployedAt tells a later deploy's limits from an earlier one's. The stack sets it.
	DeployedAt time.Time `env:"SLUICE_DEPLOYED_AT"`
	// Stack is the CloudFormation stack whose deploy must succeed before data is migrated. The stack sets it.
	Stack string `env:"SLUICE_STACK"`

	// The Lambda functions that this one invokes. Where a name is empty, as
	// under sam local, that function is left to be invoked by hand.
	DispatcherFunction string `env:"SLUICE_DISPATCHER_FUNCTION"`
	WorkerFunction     string `env:"SLUICE_WORKER_FUNCTION"`
	CPUWorkerFunction  string `env:"SLUICE_CPU_WORKER_FUNCTION"`

	Traces Traces `env:"-"`
	File   File   `env:"-"`
}
