package app

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"github.com/sluiceq/sluice/shared/internal/platform/awsconfig"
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
	config, err := awsconfig.Load(ctx)
	if err != nil {
		return err
	}
	reply, err := cloudformation.NewFromConfig(config).DescribeStacks(ctx, &cloudformation.DescribeStacksInput{StackName: &stackID})
	if err != nil || len(reply.Stacks) == 0 {
		return fmt.Errorf("%w, which waits until the stack's status can be read: %w", store.ErrMigrating, err)
	}
	stack := reply.Stacks[0]
	status := stack.StackStatus
	// A nested stack is cleaning up while its parent may yet fail.
	pastReturn := status == types.StackStatusUpdateCompleteCleanupInProgress && stack.ParentId == nil
	if pastReturn || status == types.StackStatusUpdateComplete || status == types.StackStatusCreateComplete || status == types.StackStatusImportComplete {
		return nil
	}
	return fmt.Errorf("%w, which waits until a deploy has succeeded: the stack is %s", store.ErrMigrating, status)
}
