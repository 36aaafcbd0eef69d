// Package secret reads the secrets that the configuration points to.
package secret

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/platform/awsconfig"
)

const (
	// freshFor is how long a rotated secret takes to reach a warm process.
	freshFor = 5 * time.Minute
	// staleFor spaces the refreshes while Secrets Manager is failing.
	staleFor     = 30 * time.Second
	fetchTimeout = 5 * time.Second
)

// Resolver reads and caches secrets. Its zero value is ready to use.
type Resolver struct {
	mu     sync.Mutex
	client *secretsmanager.Client
	cache  map[string]*entry
}

type entry struct {
	// turn is a lock that a caller can stop waiting for. It makes 200 jobs
	// that start together fetch once.
	turn    chan struct{}
	value   string
	expires time.Time
}

// Resolve returns the variable's value if it is set, else that in Secrets
// Manager, and "" for an empty Secret. Space around a value is dropped, since
// a pasted key often ends in a newline. No error holds a value.
func (r *Resolver) Resolve(ctx context.Context, s config.Secret) (string, error) {
	if value := strings.TrimSpace(os.Getenv(s.Env)); value != "" {
		return value, nil
	}
	switch {
	case s.Secret != "":
		value, err := r.cached(ctx, s.Secret)
		if err != nil {
			return "", fmt.Errorf("read the secret %s from Secrets Manager: %w", s.Secret, err)
		}
		return value, nil
	case s.Env != "":
		return "", fmt.Errorf("the environment variable %s is not set", s.Env)
	default:
		return "", nil
	}
}

func (r *Resolver) cached(ctx context.Context, name string) (string, error) {
	e := r.entry(name)
	select {
	case e.turn <- struct{}{}:
		defer func() { <-e.turn }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if time.Now().Before(e.expires) {
		return e.value, nil
	}
	value, err := r.fetch(ctx, name)
	switch {
	case err == nil:
		e.value, e.expires = value, time.Now().Add(freshFor)
	case e.value == "":
		return "", err
	default:
		slog.Warn("a secret could not be refreshed; using its last value", "secret", name, "error", err)
		e.expires = time.Now().Add(staleFor)
	}
	return e.value, nil
}

func (r *Resolver) entry(name string) *entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cache == nil {
		r.cache = map[string]*entry{}
	}
	if r.cache[name] == nil {
		r.cache[name] = &entry{turn: make(chan struct{}, 1)}
	}
	return r.cache[name]
}

func (r *Resolver) fetch(ctx context.Context, name string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	client, err := r.connect(ctx)
	if err != nil {
		return "", err
	}
	reply, err := client.GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: &name})
	if err != nil {
		return "", err
	}
	value := strings.TrimSpace(aws.ToString(reply.SecretString))
	if value == "" {
		return "", errors.New("it is empty or binary; store it as plain text")
	}
	return value, nil
}

func (r *Resolver) connect(ctx context.Context) (*secretsmanager.Client, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.client == nil {
		cfg, err := awsconfig.Load(ctx)
		if err != nil {
			return nil, err
		}
		r.client = secretsmanager.NewFromConfig(cfg)
	}
	return r.client, nil
}
