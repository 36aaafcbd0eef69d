package queue

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"slices"
	"strings"
	"time"
)

// APIKey is a stored key. The secret itself is never stored.
type APIKey struct {
	ID string `json:"id"`
	// Hash is the SHA-256 of the secret, in hex.
	Hash      string    `json:"hash"`
	Role      string    `json:"role"`
	Tenant    string    `json:"tenant,omitempty"`
	Kinds     []string  `json:"kinds,omitempty"`
	CreatedAt time.Time `json:"created_at"`
}

// PutKey stores a key.
func (s *Store) PutKey(ctx context.Context, key APIKey) error {
	_, err := command(ctx, s, func(ctx context.Context) (int64, error) {
		return s.client.HSet(ctx, s.key("keys"), key.ID, writeLine(key)).Result()
	})
	return err
}

// Key reads a key. Nothing caches it, so that revoking it takes effect at once.
func (s *Store) Key(ctx context.Context, id string) (APIKey, error) {
	text, err := command(ctx, s, func(ctx context.Context) (string, error) {
		return s.client.HGet(ctx, s.key("keys"), id).Result()
	})
	var key APIKey
	if err == nil && !readLine(text, &key) {
		err = ErrNotFound
	}
	return key, err
}

// Keys lists a tenant's keys, or all, by id.
func (s *Store) Keys(ctx context.Context, tenant string) ([]APIKey, error) {
	var keys []APIKey
	for cursor, first := uint64(0), true; first || cursor != 0; first = false {
		pairs, err := command(ctx, s, func(ctx context.Context) (pairs []string, err error) {
			pairs, cursor, err = s.client.HScan(ctx, s.key("keys"), cursor, "", 1000).Result()
			return pairs, err
		})
		if err != nil {
			return nil, err
		}
		for pair := range slices.Chunk(pairs, 2) {
			if key := (APIKey{}); readLine(pair[1], &key) && (tenant == AnyTenant || key.Tenant == tenant) {
				keys = append(keys, key)
			}
		}
	}
	slices.SortFunc(keys, func(a, b APIKey) int { return strings.Compare(a.ID, b.ID) })
	return slices.CompactFunc(keys, func(a, b APIKey) bool { return a.ID == b.ID }), nil
}

// DeleteKey revokes a key, if it exists.
func (s *Store) DeleteKey(ctx context.Context, id string) error {
	_, err := command(ctx, s, func(ctx context.Context) (int64, error) {
		return s.client.HDel(ctx, s.key("keys"), id).Result()
	})
	return err
}

// WebhookSecret gives the key that signs the callbacks of a tenant's own keys,
// or with AnyTenant of all other callers. It is made at first use.
func (s *Store) WebhookSecret(ctx context.Context, tenant string) ([]byte, error) {
	return s.secret(ctx, webhookSecretName(tenant))
}

func webhookSecretName(tenant string) string { return "webhook:" + escape(tenant) }

// LinkSecret gives the key that signs links which need no API key. It is made at first use.
func (s *Store) LinkSecret(ctx context.Context) ([]byte, error) { return s.secret(ctx, "links") }

func (s *Store) secret(ctx context.Context, name string) ([]byte, error) {
	fresh := make([]byte, 32)
	_, _ = rand.Read(fresh) // It never fails.
	answer, err := s.run(ctx, secretScript, name, base64.StdEncoding.EncodeToString(fresh))
	if err != nil {
		return nil, err
	}
	return base64.StdEncoding.DecodeString(answer.text(0))
}
