package queue

import (
	"context"
	"errors"
	"slices"

	"github.com/sluiceq/sluice/shared/internal/store"
)

// Limits of all the remote kinds together. Each queue costs every sweep a little, and their list must fit one reply.
const (
	MaxRemoteKinds     = 500
	MaxRemoteKindBytes = 3 << 20
)

// ErrTooManyKinds means that a declaration would pass those limits.
var ErrTooManyKinds = errors.New("there is no room for another remote kind")

// Declare stores a remote kind's declaration, or removes it if that is empty. home is the kind's queue, as it is unless configured.
func (s *Store) Declare(ctx context.Context, name string, home Config, declaration string) error {
	answer, err := s.run(ctx, kindScript, name, home.Name, declaration, home.line(), MaxRemoteKinds, MaxRemoteKindBytes)
	if err == nil && !answer.flag(0) {
		return ErrTooManyKinds
	}
	return err
}

// Declaration reads one.
func (s *Store) Declaration(ctx context.Context, name string) (string, error) {
	return store.Command(ctx, s.redis, func(ctx context.Context) (string, error) {
		return s.redis.Client.HGet(ctx, s.key("kinds"), name).Result()
	})
}

// Kinds is what Redis knows of kinds.
type Kinds struct {
	// Declarations are the remote kinds', by name.
	Declarations map[string]string
	// Workers counts the live processes that run each kind. All of a deployment's Lambdas are one.
	Workers map[string]int
}

// Kinds reads them all.
func (s *Store) Kinds(ctx context.Context) (Kinds, error) {
	answer, err := s.run(ctx, kindsScript)
	kinds := Kinds{Declarations: map[string]string{}, Workers: map[string]int{}}
	for pair := range slices.Chunk(answer.list(0).texts(), 2) {
		kinds.Declarations[pair[0]] = pair[1]
	}
	for _, process := range parseRoll(answer.list(1)) {
		for _, kind := range process.Kinds {
			kinds.Workers[kind]++
		}
	}
	return kinds, err
}
