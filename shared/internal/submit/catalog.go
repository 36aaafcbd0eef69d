package submit

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/internal/platform/inputschema"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// A queue's concurrency and circuit, where the configuration is silent.
const (
	defaultConcurrency         = 100
	defaultCPUConcurrency      = 8
	defaultProviderConcurrency = 32
	defaultCircuitFailures     = 5
	defaultCircuitWait         = 5 * time.Second
	loadersOfATenant           = 20
)

// Kind is a registered kind.
type Kind struct {
	job.Kind[json.RawMessage, json.RawMessage]
	// Plan is set for the kinds that run on providers' queues.
	Plan func(input json.RawMessage, queue string) (provider.Plan, error)
	// Internal kinds are made by Sluice, and callers cannot submit them.
	Internal bool
	// Remote kinds are declared through the API, and have no Run.
	Remote bool
	// Deadline is a job's default, unless it is zero.
	Deadline time.Duration
	// Schema describes its input, or gives nil.
	Schema func() json.RawMessage
	// Input and Result are the types that describe those in JSON. They are nil for a remote kind.
	Input, Result reflect.Type
}

// mayMakeFile is false where the result is known to have no place for a file's url.
func (k Kind) mayMakeFile() bool {
	if k.Result == nil || k.Result.Kind() != reflect.Struct {
		return true
	}
	return slices.ContainsFunc(reflect.VisibleFields(k.Result), func(field reflect.StructField) bool { return inputschema.NameOf(field) == "url" })
}

// HomeQueue is the queue of a job that names none.
func (k Kind) HomeQueue() string { return homeQueue(k.Name) }

func homeQueue(kind string) string {
	first, _, _ := strings.Cut(kind, ".")
	return first
}

// Catalog holds the kinds by name.
type Catalog map[string]Kind

const maxKindBytes = 64

// A counted repeat would take long to compile at each start, so the length is checked apart.
var kindName = regexp.MustCompile(`^[a-z][a-z0-9_]*(\.[a-z0-9_]+)*$`)

// CheckKindName refuses what no kind can be called.
func CheckKindName(field, name string) error {
	if len(name) > maxKindBytes || !kindName.MatchString(name) {
		return job.Invalid(field, "%.80q: a name is lower-case words joined by dots, such as report.build, and at most %d long", name, maxKindBytes)
	}
	return nil
}

type typedDefinition interface {
	InputType() reflect.Type
	ResultType() reflect.Type
}

// NewCatalog registers the kinds that callers may submit, and Sluice's own.
func NewCatalog(public, internal []job.Definition) (Catalog, error) {
	catalog := Catalog{}
	for i, definition := range slices.Concat(public, internal) {
		kind := Kind{Kind: definition.Untyped(), Internal: i >= len(public)}
		kind.Schema = func() json.RawMessage { return nil }
		if typed, ok := definition.(typedDefinition); ok {
			kind.Input, kind.Result = typed.InputType(), typed.ResultType()
			kind.Schema = func() json.RawMessage { return inputschema.Of(typed.InputType()) }
		}
		if routed, ok := definition.(provider.Kind); ok {
			kind.Plan = routed.Plan
		}
		if _, taken := catalog[kind.Name]; taken {
			return nil, fmt.Errorf("two kinds are named %q", kind.Name)
		}
		if err := CheckKindName("", kind.Name); err != nil {
			return nil, fmt.Errorf("kind %w", err)
		}
		if kind.Run == nil {
			return nil, fmt.Errorf("kind %q has no Run", kind.Name)
		}
		if kind.Timeout < 0 || kind.Timeout > handler.MaxTimeout || kind.MaxAttempts < 0 {
			return nil, fmt.Errorf("kind %q: Timeout must be from 0 to %s, and MaxAttempts must not be negative", kind.Name, job.Duration(handler.MaxTimeout))
		}
		catalog[kind.Name] = kind
	}
	return catalog, nil
}

// Public lists the names of the kinds that callers may submit.
func (c Catalog) Public() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c)), func(name string) bool { return c[name].Internal })
}

func (c Catalog) hasInternalIn(queueName string) bool {
	for _, kind := range c {
		if kind.Internal && kind.HomeQueue() == queueName {
			return true
		}
	}
	return false
}

// Queues gives every queue: each kind's own, the configured ones and the providers'.
func (c Catalog) Queues(file config.File) ([]queue.Config, error) {
	concurrency := map[string]int{}
	for name := range file.Queues {
		concurrency[name] = defaultConcurrency
	}
	for _, kind := range c {
		home := kind.HomeQueue()
		if _, taken := file.Providers[home]; taken && kind.Plan == nil {
			return nil, fmt.Errorf("the provider %q has the name of the queue of kind %q: rename one", home, kind.Name)
		}
		if kind.CPUBound {
			concurrency[home] = defaultCPUConcurrency
		} else if kind.Plan == nil && concurrency[home] == 0 {
			concurrency[home] = defaultConcurrency
		}
	}

	var queues []queue.Config
	for name, configured := range file.Providers {
		queues = append(queues, queueConfig(name, configured.Limits, defaultProviderConcurrency, configured))
		delete(concurrency, name)
	}
	for name, byDefault := range concurrency {
		queues = append(queues, queueConfig(name, file.Queues[name], byDefault, config.Provider{}))
	}
	for _, q := range queues {
		if q.Hours == (queue.Hours{}) {
			continue
		}
		if err := q.Hours.Check(); err != nil {
			return nil, fmt.Errorf("the hours of queue %q: %w", q.Name, err)
		}
	}
	limitLoaders(queues)
	return queues, nil
}

func queueConfig(name string, limits config.Limits, concurrency int, circuit config.Provider) queue.Config {
	return queue.Config{
		Name: name, Hours: queue.Hours(limits.Hours),
		Limits: queue.Limits{
			Concurrency: cmp.Or(limits.Concurrency, concurrency), TenantConcurrency: limits.TenantConcurrency,
			RequestsPerMinute: limits.RequestsPerMinute, TokensPerMinute: limits.TokensPerMinute,
			MaxBacklog: limits.MaxBacklog, TenantBacklog: limits.TenantBacklog,
		},
		CircuitFailures: cmp.Or(circuit.CircuitFailures, defaultCircuitFailures),
		CircuitWait:     cmp.Or(time.Duration(circuit.CircuitWait), defaultCircuitWait),
	}
}

// limitLoaders keeps one tenant's batches, whose loaders can wait long for room, from taking all
// the loaders' slots, and from being a way round the backlog caps.
func limitLoaders(queues []queue.Config) {
	i := slices.IndexFunc(queues, func(q queue.Config) bool { return q.Name == queue.LoadersQueue })
	if i < 0 {
		return
	}
	var caps []int
	for _, q := range queues {
		caps = append(caps, q.MaxBacklog, q.TenantBacklog)
	}
	loaders := &queues[i].Limits
	loaders.TenantConcurrency = cmp.Or(loaders.TenantConcurrency, loadersOfATenant)
	if caps = slices.DeleteFunc(caps, func(limit int) bool { return limit == 0 }); len(caps) > 0 {
		loaders.TenantBacklog = cmp.Or(loaders.TenantBacklog, max(slices.Min(caps), loadersOfATenant))
	}
}
