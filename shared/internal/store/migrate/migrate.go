// Package migrate brings what an earlier release stored to this release's format.
// Nothing else knows an earlier format.
package migrate

import (
	"context"
	"embed"
	"log/slog"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/script"
)

//go:embed lua
var luaFiles embed.FS

var stepScript = script.New(luaFiles, "lua/from_1.lua")

// Phase is what a migration has come to. Those that are not named here rewrite a sort of key.
type Phase string

const (
	// Draining waits for the old release's running jobs, and admits no others.
	Draining Phase = "draining"
	// Done means that every record can be read.
	Done Phase = "done"
)

// Step does a bounded piece of the migration. Redis keeps how far that is, so any
// process may take the next step, and any number at once.
func Step(ctx context.Context, r *store.Redis, lease time.Duration) (Phase, error) {
	phase, err := store.Command(ctx, r, func(ctx context.Context) (string, error) {
		return stepScript.Run(ctx, r.Client, []string{r.Prefix + "meta"}, lease.Milliseconds()).Text()
	})
	return Phase(phase), err
}

// HasBegun reports whether the migration has reached the keys, so that the old release can no longer read them.
func HasBegun(ctx context.Context, r *store.Redis) (bool, error) {
	fields, err := store.Command(ctx, r, func(ctx context.Context) ([]any, error) {
		return r.Client.HMGet(ctx, r.Prefix+"meta", "migration_phase").Result()
	})
	return err == nil && fields[0] != nil, err
}

// Run takes steps until the migration is done, one fails or ctx ends.
func Run(ctx context.Context, r *store.Redis, lease time.Duration) error {
	for last := Phase(""); ; {
		phase, err := Step(ctx, r, lease)
		if err != nil {
			return err
		}
		if phase != last {
			slog.InfoContext(ctx, "migrating the data in Redis", "to_format", store.Format, "phase", phase)
		}
		if last = phase; phase == Done {
			return nil
		}
		if phase == Draining {
			select {
			case <-time.After(min(lease/10, 200*time.Millisecond)):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}
