// Package app puts Sluice together from its settings and a list of kinds. The
// same handlers run as four Lambda functions (Main) or in one process (App.Serve).
package app

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/api"
	"github.com/sluiceq/sluice/shared/internal/dispatch"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/internal/platform/secret"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/internal/work"
	"github.com/sluiceq/sluice/shared/job"
)

const defaultAlertsEvery = 5 * time.Minute

// App is one Sluice deployment, as seen from one process.
type App struct {
	jobs    *submit.Service
	worker  *work.Worker
	secrets *secret.Resolver
}

// New builds an App with the built-in kinds and the given ones. It makes no
// connection yet. Begin with the settings that config.Load gives.
func New(settings config.Settings, kinds ...job.Definition) (*App, error) {
	if settings.RedisURL == "" {
		return nil, errors.New("REDIS_URL is not set")
	}
	if settings.Namespace == "" || settings.Lease <= 0 || settings.IOSlots <= 0 || settings.CPUSlots <= 0 || settings.ResultTTLSec <= 0 {
		return nil, errors.New("the settings lack their defaults: begin with those of config.Load")
	}
	service := &submit.Service{Settings: settings}
	a := &App{jobs: service, worker: &work.Worker{Jobs: service, HTTP: outbound.Guarded(settings.AllowNets)}, secrets: &secret.Resolver{}}

	var err error
	if service.Kinds, err = submit.NewCatalog(slices.Concat(a.builtInKinds(), kinds), a.internalKinds()); err != nil {
		return nil, err
	}
	if service.Queue, err = a.openQueue(); err != nil {
		return nil, err
	}
	if settings.Bucket != "" {
		service.Blobs = blob.NewS3(settings.Bucket)
	} else {
		service.Blobs = blob.NewFolder(settings.DataDir, service.Queue.LinkSecret)
	}
	if settings.DispatcherFunction != "" {
		service.WakeDispatcher = func(ctx context.Context) error { return wakeDispatcher(ctx, settings.DispatcherFunction) }
	}
	return a, nil
}

func (a *App) openQueue() (*queue.Store, error) {
	settings := a.jobs.Settings
	queues, err := a.jobs.Kinds.Queues(settings.File)
	if err != nil {
		return nil, err
	}
	options := queue.Options{
		URL: settings.RedisURL, Cluster: settings.RedisCluster, Namespace: settings.Namespace, Lease: settings.Lease, Queues: queues,
	}
	if settings.RedisPasswordSecret != "" {
		options.Password = func(ctx context.Context) (string, error) {
			return a.secrets.Resolve(ctx, config.Secret{Secret: settings.RedisPasswordSecret})
		}
	}
	if alerts := settings.File.Alerts; alerts.URL != "" || alerts.SecretURL != (config.Secret{}) {
		options.AlertsEvery = cmp.Or(time.Duration(alerts.Every), defaultAlertsEvery)
	}
	return queue.Open(options)
}

// Submit queues a job as POST /v1/jobs does for an admin, and gives its id.
// A bad request gives a *job.FieldError.
func (a *App) Submit(ctx context.Context, request job.Request) (id string, err error) {
	prepared, err := a.jobs.Prepare(submit.Caller{}, request)
	if err != nil {
		return "", err
	}
	submitted, err := a.jobs.Submit(ctx, prepared, false)
	if err != nil {
		return "", err
	}
	return submitted.ID, nil
}

// Close ends the App's connections. Call it after Serve has returned.
func (a *App) Close() error { return a.jobs.Queue.Close() }

func (a *App) hasAdminKey() bool {
	return a.jobs.Settings.AdminKey != "" || a.jobs.Settings.AdminKeySecret != ""
}

func (a *App) adminKey(ctx context.Context) (string, error) {
	if key := a.jobs.Settings.AdminKey; key != "" {
		return key, nil
	}
	return a.secrets.Resolve(ctx, config.Secret{Secret: a.jobs.Settings.AdminKeySecret})
}

func (a *App) api(service *submit.Service, deployed bool) http.Handler {
	return api.New(service, api.Options{AdminKey: a.adminKey, Deployed: deployed})
}

func (a *App) dispatcher(invoke func(context.Context, queue.Booking) error) *dispatch.Dispatcher {
	capacity := queue.Capacity{Life: work.Life, IOSlots: a.jobs.Settings.IOSlots, CPUSlots: a.jobs.Settings.CPUSlots}
	return &dispatch.Dispatcher{Jobs: a.jobs, Capacity: capacity, Invoke: invoke}
}
