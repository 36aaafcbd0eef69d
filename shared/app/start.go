package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
)

const (
	checkPause = 200 * time.Millisecond
	// deployPause spaces the questions to CloudFormation.
	deployPause = 2 * time.Second
	// blobCheckTimeout keeps a silent blob store from holding up the first request.
	blobCheckTimeout = 10 * time.Second
)

// checkStores must pass before anything is accepted or run. It gives store.ErrUnfit
// for what an operator must mend, and any other error while Redis cannot be asked or read.
func (a *App) checkStores(ctx context.Context) error {
	if a.checked.Load() {
		return nil
	}
	// Callers share one check, which one who leaves does not cut short.
	select {
	case result := <-a.checking.DoChan("", func() (any, error) { return nil, a.runChecks(context.WithoutCancel(ctx)) }):
		return result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (a *App) runChecks(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, blobCheckTimeout)
	defer cancel()
	err := a.redis.CheckRights(ctx)
	if err == nil && !a.settings.AcceptLoss {
		err = a.redis.CheckKeepsWrites(ctx)
	}
	if err == nil {
		err = a.redis.CheckFormat(ctx)
	}
	if err == nil {
		err = a.checkBlobStore(ctx, a.blobsLast())
	}
	if err == nil {
		a.checked.Store(true)
	}
	return err
}

// blobsLast is false for a Lambda's folder, as under sam local, which ends with its container.
func (a *App) blobsLast() bool { return !a.onLambda || a.settings.Bucket != "" }

// prepareStores is checkStores for the dispatcher and the reaper, which also migrate.
func (a *App) prepareStores(ctx context.Context) error {
	err := a.checkStores(ctx)
	if !errors.Is(err, store.ErrMigrating) {
		return err
	}
	if err := a.migrate(ctx); err != nil {
		return err
	}
	return a.checkStores(ctx)
}

// await repeats a check of the stores, for a function that outlasts an outage.
func await(ctx context.Context, check func(context.Context) error) error {
	for first := true; ; first = false {
		err := check(ctx)
		if err == nil || errors.Is(err, store.ErrUnfit) {
			return err
		}
		if first {
			slog.ErrorContext(ctx, "cannot use Redis yet, and will keep trying", "error", err)
		}
		pause := checkPause
		if errors.Is(err, store.ErrMigrating) {
			pause = deployPause
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		}
	}
}

// imposeLimits stores this process's limits, if it is a deploy's or has a file. One
// that only has the defaults must not lift those of the others. Call it once a minute.
func (a *App) imposeLimits(ctx context.Context) error {
	if a.settings.DeployedAt.IsZero() && !hasFile(a.settings) {
		return nil
	}
	var err error
	if a.configMade.IsZero() {
		a.configMade = a.settings.DeployedAt
	}
	a.configMade, err = a.queue.Impose(ctx, a.configMade)
	return err
}

// hasFile counts one that a program has filled in. LLM_URL alone makes a provider, and no file.
func hasFile(settings config.Settings) bool {
	file := settings.File
	file.Providers = nil
	for name, p := range settings.File.Providers {
		if name != "llm" || p.Limits != (config.Limits{}) || p.CircuitFailures != 0 || p.CircuitWait != 0 || len(p.Prices) > 0 {
			return true
		}
	}
	return settings.ConfigPath != "" || !reflect.ValueOf(file).IsZero()
}

func hasStandIn(file config.File) bool { return file.Providers["llm"].StandIn }

// configDigest stands for what decides which jobs a process can run.
func configDigest(file config.File, kinds submit.Catalog) string {
	withBatch := slices.DeleteFunc(names(file.Providers), func(name string) bool { return file.Providers[name].Batch == nil })
	return queue.Digest(fmt.Sprint(names(file.Providers), withBatch, hasStandIn(file), names(file.Models), names(file.Queues),
		names(file.Endpoints), names(file.Stores), names(file.Functions), file.Email.Senders, file.Alerts == config.Alerts{}, kinds.Public()))
}

func names[V any](named map[string]V) []string { return slices.Sorted(maps.Keys(named)) }
