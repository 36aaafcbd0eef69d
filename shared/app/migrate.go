package app

import (
	"context"
	"fmt"
	"slices"

	"github.com/sluiceq/sluice/shared/internal/platform/stackstatus"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/migrate"
)

// migrate brings an earlier release's data to this one's format. It gives
// store.ErrMigrating for as long as the deploy of this release could be rolled back.
func (a *App) migrate(ctx context.Context) error {
	if a.settings.Stack != "" {
		begun, err := migrate.HasBegun(ctx, a.redis)
		if err == nil && !begun {
			err = checkDeployed(ctx, a.settings.Stack)
		}
		if err != nil {
			return err
		}
	}
	return migrate.Run(ctx, a.redis, a.settings.Lease)
}

func checkDeployed(ctx context.Context, stackID string) error {
	stack, err := stackstatus.Describe(ctx, stackID)
	if err != nil {
		return fmt.Errorf("%w, which waits until the stack's status can be read: %w", store.ErrMigrating, err)
	}
	// A nested stack is cleaning up while its parent may yet fail.
	pastReturn := stack.Status == "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS" && stack.ParentID == ""
	if pastReturn || slices.Contains([]string{"UPDATE_COMPLETE", "CREATE_COMPLETE", "IMPORT_COMPLETE"}, stack.Status) {
		return nil
	}
	return fmt.Errorf("%w, which waits until a deploy has succeeded: the stack is %s", store.ErrMigrating, stack.Status)
}
