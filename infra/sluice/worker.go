package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sluiceq/sluice/shared/app"
	"github.com/sluiceq/sluice/shared/config"
)

func workerCommand() *cobra.Command {
	var kinds []string
	command := &cobra.Command{
		Use:   "worker",
		Short: "Run jobs of up to 24 hours, beside a deployment",
		Long: `Run jobs of up to 24 hours, beside a deployment or sluice serve, until Ctrl-C.
SIGTERM first gives running jobs SLUICE_DRAIN (25s) to end.

Give it the deployment's settings. docs/guides/workers.md has the recipe for a container.
  REDIS_URL         the deployment's Redis
  SLUICE_BUCKET     its blob store, or else SLUICE_DATA
  SLUICE_CONFIG     its configuration file
  SLUICE_IO_SLOTS   how many jobs that mostly wait it runs at a time (200)
  SLUICE_CPU_SLOTS  how many images, videos and other CPU-bound jobs (1)

SLUICE_DATA must be the server's folder. With it, callbacks are sent only if
SLUICE_PUBLIC_URL is set. While no dispatcher is live, it does that work too.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return work(untilSignal(command.Context()), kinds) },
	}
	command.Flags().StringSliceVar(&kinds, "kinds", nil, "the only kinds to run, apart by commas")
	return command
}

func work(ctx context.Context, kinds []string) error {
	settings, err := config.Load()
	if err != nil {
		return err
	}
	if settings.RedisURL == "" {
		return errors.New("REDIS_URL is not set: a standing worker shares a real Redis with the API. The embedded one is sluice serve's alone")
	}
	// Like the sluice serve that it may stand beside. The echo answers only the jobs that were accepted for it.
	if len(settings.File.Providers) == 0 {
		stop, err := addEchoProvider(&settings.File)
		if err != nil {
			return err
		}
		defer stop()
	}
	sluice, err := app.New(settings)
	if err != nil {
		return err
	}
	defer sluice.Close()
	return sluice.Work(ctx, kinds...)
}
