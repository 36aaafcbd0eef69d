// Package access stores what decides who gets in: API keys, signing secrets,
// the slots for open streams, waits and sockets, and who reads those sockets.
package access

import (
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/base64"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/shared/internal/store"
)

var (
	//go:embed lua/secret.lua
	secretSource string
	//go:embed lua/slot.lua
	slotSource string

	secretScript, slotScript = redis.NewScript(secretSource), redis.NewScript(slotSource)
)

// Store is safe for concurrent use.
type Store struct{ redis *store.Redis }

// New makes no connection until the first call.
func New(redis *store.Redis) *Store { return &Store{redis} }

// WebhookSecret gives the key that signs the callbacks of a tenant's own keys,
// or with AnyTenant of all other callers. It is made at first use.
func (s *Store) WebhookSecret(ctx context.Context, tenant string) ([]byte, error) {
	return s.secret(ctx, webhookSecretName(tenant))
}

// EraseWebhookSecret forgets a tenant's secret.
func (s *Store) EraseWebhookSecret(ctx context.Context, tenant string) error {
	_, err := store.Command(ctx, s.redis, func(ctx context.Context) (int64, error) {
		return s.redis.Client.HDel(ctx, s.redis.Prefix+"secrets", webhookSecretName(tenant)).Result()
	})
	return err
}

func webhookSecretName(tenant string) string { return "webhook:" + store.Escape(tenant) }

// LinkSecret gives the key that signs links which need no API key. It is made at first use.
func (s *Store) LinkSecret(ctx context.Context) ([]byte, error) { return s.secret(ctx, "links") }

func (s *Store) secret(ctx context.Context, name string) ([]byte, error) {
	fresh := make([]byte, 32)
	_, _ = rand.Read(fresh) // It never fails.
	stored, err := store.Command(ctx, s.redis, func(ctx context.Context) (string, error) {
		return secretScript.Run(ctx, s.redis.Client, []string{s.redis.Prefix + "secrets"}, name, base64.StdEncoding.EncodeToString(fresh)).Text()
	})
	if err != nil {
		return nil, err
	}
	return base64.StdEncoding.DecodeString(stored)
}
