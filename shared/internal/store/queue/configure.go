package queue

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
)

// InForce is how long a configuration keeps older ones out after it was last imposed. It
// outlasts a deploy's old dispatcher, and lets the older one return after a rollback.
const InForce = 5 * time.Minute

// Config is a queue as the configuration has it.
type Config struct {
	Name string `json:"name"`
	Limits
	// Hours are zero for a queue that is always open.
	Hours Hours `json:"-"`
	// CircuitFailures in a row open the circuit. The first probe follows after CircuitWait.
	CircuitFailures int           `json:"circuit_failures"`
	CircuitWait     time.Duration `json:"-"`
}

// line spells it as lua/lib/queues.lua has it.
func (c Config) line() string {
	return writeLine(struct {
		Config
		CircuitWait int64 `json:"circuit_wait"`
		Hours       any   `json:"hours"`
	}{c, ceilMillis(c.CircuitWait), c.Hours.stored()})
}

// Quotas are tenants' tokens a day. Zero means none.
type Quotas struct {
	Everyone int
	// Exceptions holds those of the tenants that have their own.
	Exceptions map[string]int
}

func (q Quotas) arguments() []any {
	pairs := []string{}
	for _, tenant := range slices.Sorted(maps.Keys(q.Exceptions)) {
		pairs = append(pairs, store.Escape(tenant), strconv.Itoa(q.Exceptions[tenant]))
	}
	everyone, exceptions := strconv.Itoa(q.Everyone), writeLine(pairs)
	return []any{Digest(everyone, exceptions), everyone, exceptions}
}

// Price is a provider's for a model, in trillionths of a dollar a token.
type Price struct {
	Queue       string `json:"-"`
	Model       string `json:"-"`
	Input       int64  `json:"input"`
	CachedInput int64  `json:"cached_input"`
	// Output is nil if it is unknown, and MaxOutput zero.
	Output    *int64 `json:"output,omitempty"`
	MaxOutput int    `json:"max_output,omitempty"`
}

func priceArguments(prices []Price) []any {
	if len(prices) == 0 {
		return []any{"", "[]"}
	}
	var pairs []string
	for _, price := range prices {
		pairs = append(pairs, price.Queue+" "+price.Model, writeLine(price))
	}
	return []any{Digest(pairs...), writeLine(pairs)}
}

// addQueues stores the queues that Redis lacks, and changes no other's limits.
func (s *Store) addQueues(ctx context.Context) error {
	_, err := s.configure(ctx, "add", time.Time{})
	return err
}

// Impose makes this process's limits, quotas and prices everyone's, unless a configuration that was made
// later is in force. No time means now. It gives the time to pass when calling it again.
func (s *Store) Impose(ctx context.Context, made time.Time) (time.Time, error) {
	return store.Command(ctx, s.redis, func(ctx context.Context) (time.Time, error) { return s.configure(ctx, "impose", made) })
}

func (s *Store) configure(ctx context.Context, action string, made time.Time) (time.Time, error) {
	args := []any{action, max(made.UnixMilli(), 0), s.options.Digest, InForce.Milliseconds(), ceilMillis(s.options.AlertsEvery)}
	args = slices.Concat(args, s.options.Quotas.arguments(), priceArguments(s.options.Prices))
	for _, config := range s.options.Queues {
		args = append(args, config.line())
	}
	answer, err := s.eval(ctx, configureScript, args)
	if s.configured.Store(err == nil); err != nil {
		return made, err
	}
	return answer.time(0), nil
}

// OtherConfigInForce reports whether a live process has imposed a configuration that
// differs from this one's. That process may be able to run what this one cannot.
func (s *Store) OtherConfigInForce(ctx context.Context) (bool, error) {
	now, err := s.Now(ctx)
	if err != nil {
		return false, err
	}
	fields, err := store.Command(ctx, s.redis, func(ctx context.Context) ([]any, error) {
		return s.redis.Client.HMGet(ctx, s.key("meta"), "config", "config_until").Result()
	})
	return reply(fields).text(0) != s.options.Digest && timeAt(integer(reply(fields).text(1))).After(now), err
}

// HasHours reports whether this process's configuration gives the queue hours.
func (s *Store) HasHours(name string) bool {
	return slices.ContainsFunc(s.options.Queues, func(config Config) bool { return config.Hours != Hours{} && config.Name == name })
}

// HasQueue reports whether this process's configuration has the queue.
func (s *Store) HasQueue(name string) bool {
	return slices.ContainsFunc(s.options.Queues, func(config Config) bool { return config.Name == name })
}
