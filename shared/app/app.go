// Package app puts Sluice together from its settings and a list of kinds. The
// same handlers run as four Lambda functions (Main) or in one process (App.Serve).
// App.Work is a standing worker beside either.
package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/api"
	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/dispatch"
	"github.com/sluiceq/sluice/shared/internal/llm/transport"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/platform/gateway"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/internal/platform/secret"
	"github.com/sluiceq/sluice/shared/internal/reap"
	"github.com/sluiceq/sluice/shared/internal/schedules"
	"github.com/sluiceq/sluice/shared/internal/sockets"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/access"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/internal/traces"
	"github.com/sluiceq/sluice/shared/internal/webhooks"
	"github.com/sluiceq/sluice/shared/internal/work"
	"github.com/sluiceq/sluice/shared/job"
)

const defaultAlertsEvery = 5 * time.Minute

// App is one Sluice deployment, as seen from one process.
type App struct {
	settings config.Settings
	secrets  *secret.Resolver
	redis    *store.Redis
	queue    *queue.Store
	access   *access.Store
	blobs    blob.Store
	submit   *submit.Service
	sender   *webhooks.Sender
	worker   *work.Worker
	sockets  *sockets.Service
	builtIn  []submit.Kind
	traces   *traces.Tracer

	onLambda bool
	// checked says that checkStores has passed.
	checked  atomic.Bool
	checking singleflight.Group
	// configMade is what imposeLimits last went by.
	configMade time.Time
}

// New builds an App with the built-in kinds and the given ones. It makes no
// connection yet. Begin with the settings that config.Load gives.
func New(settings config.Settings, kinds ...job.Definition) (*App, error) {
	if settings.RedisURL == "" {
		return nil, errors.New("REDIS_URL is not set")
	}
	if settings.Namespace == "" || settings.Lease <= 0 || settings.IOSlots <= 0 || settings.CPUSlots <= 0 || settings.WorkerInputMB <= 0 || settings.ResultTTLSec <= 0 {
		return nil, errors.New("the settings lack their defaults: begin with those of config.Load")
	}
	if err := access.CheckAdminKey(settings.AdminKey); err != nil {
		return nil, fmt.Errorf("SLUICE_ADMIN_KEY: %w", err)
	}
	if err := checkStoresApart(settings); err != nil {
		return nil, err
	}
	a := &App{settings: settings, secrets: &secret.Resolver{}, submit: &submit.Service{}}
	a.sender = &webhooks.Sender{Secrets: a.secrets, Alerts: settings.File.Alerts, Namespace: settings.Namespace, PublicURL: settings.PublicURL}
	guarded, servers := outbound.Guarded(settings.AllowNets), transport.NewServers(settings.File.Providers, a.secrets)
	// Sluice's own kinds use the queue, whose configuration depends on the kinds. So they get it last.
	builtIn := a.builtInKinds(guarded, servers)
	catalog, err := submit.NewCatalog(slices.Concat(builtIn, kinds), a.internalKinds(guarded, servers))
	if err != nil {
		return nil, err
	}
	for _, definition := range builtIn {
		a.builtIn = append(a.builtIn, catalog[definition.Untyped().Name])
	}
	if err := a.openStores(catalog); err != nil {
		return nil, err
	}
	*a.submit = *submit.New(a.queue, a.blobs, catalog, settings.File, time.Duration(settings.ResultTTLSec)*time.Second)
	if settings.DispatcherFunction != "" {
		a.submit.WakeDispatcher = func(ctx context.Context) error { return wakeDispatcher(ctx, settings.DispatcherFunction) }
	}
	a.sender.Jobs, a.sender.Access = submit.Reader{Queue: a.queue, Blobs: a.blobs}, a.access
	a.sockets = &sockets.Service{Jobs: a.sender.Jobs, Access: a.access, Gateway: gateway.NewConnections(settings.SocketURL)}
	a.worker = &work.Worker{
		Queue: a.queue, Blobs: a.blobs, Kinds: catalog, HTTP: guarded,
		Submit: a.submit, Links: submit.Links{Secret: a.access.LinkSecret, PublicURL: settings.PublicURL},
	}
	if err := a.startTraces(); err != nil {
		return nil, err
	}
	return a, nil
}

func (a *App) openStores(catalog submit.Catalog) error {
	settings := a.settings
	queues, err := catalog.Queues(settings.File)
	if err != nil {
		return err
	}
	where := store.Options{URL: settings.RedisURL, Cluster: settings.RedisCluster, Namespace: settings.Namespace}
	if settings.RedisPasswordSecret != "" {
		where.Password = func(ctx context.Context) (string, error) {
			return a.secrets.Resolve(ctx, config.Secret{Secret: settings.RedisPasswordSecret})
		}
	}
	if a.redis, err = store.Open(where); err != nil {
		return err
	}
	options := queue.Options{Lease: settings.Lease, Queues: queues, Prices: pricesOf(settings.File), Digest: configDigest(settings.File, catalog)}
	options.Quotas = queue.Quotas{Everyone: settings.File.TenantDailyTokens, Exceptions: map[string]int{}}
	for name, tenant := range settings.File.Tenants {
		options.Quotas.Exceptions[name] = tenant.DailyTokens
	}
	if alerts := settings.File.Alerts; alerts.URL != "" || alerts.SecretURL != (config.Secret{}) {
		options.AlertsEvery = cmp.Or(time.Duration(alerts.Every), defaultAlertsEvery)
	}
	a.access = access.New(a.redis)
	if settings.Bucket != "" {
		a.blobs = blob.NewS3(settings.Bucket)
	} else {
		a.blobs = blob.NewFolder(settings.DataDir, a.access.LinkSecret)
	}
	options.Blobs = a.blobs
	a.queue = queue.New(a.redis, options)
	return nil
}

// Submit queues a job as POST /v1/jobs does for an admin, and gives its id.
// A bad request gives a *job.FieldError.
func (a *App) Submit(ctx context.Context, request job.Request) (id string, err error) {
	prepared, err := a.submit.Prepare(ctx, submit.Caller{StandIn: hasStandIn(a.settings.File)}, request)
	if err == nil {
		err = a.checkStores(ctx)
	}
	if err != nil {
		return "", err
	}
	submitted, err := a.submit.Submit(ctx, prepared, false)
	if err != nil {
		return "", err
	}
	return submitted.ID, nil
}

// Close ends the App's connections. Call it after Serve has returned.
func (a *App) Close() error {
	a.closeTraces()
	a.queue.Close()
	return a.redis.Close()
}

func (a *App) hasAdminKey() bool {
	return a.settings.AdminKey != "" || a.settings.AdminKeySecret != ""
}

func (a *App) adminKey(ctx context.Context) (string, error) {
	if key := a.settings.AdminKey; key != "" {
		return key, nil
	}
	key, err := a.secrets.Resolve(ctx, config.Secret{Secret: a.settings.AdminKeySecret})
	if weak := access.CheckAdminKey(key); weak != nil {
		return "", fmt.Errorf("the secret that SLUICE_ADMIN_KEY_SECRET names %w", weak)
	}
	return key, err
}

func (a *App) api() http.Handler {
	file := a.settings.File
	return api.New(api.Options{
		Options: web.Options{
			Access: a.access, AdminKey: a.adminKey, CheckStores: a.checkStores, Deployed: a.onLambda, StandIn: hasStandIn(file),
			PublicURL: a.settings.PublicURL, CORSOrigins: file.CORSOrigins, Lease: a.settings.Lease,
			MaxStreams: file.MaxStreams, TenantStreams: file.TenantStreams, MaxWaits: file.MaxWaits, TenantWaits: file.TenantWaits,
			MaxSockets: file.MaxSockets, TenantSockets: file.TenantSockets,
		},
		Queue: a.queue, Blobs: a.blobs, Submit: a.submit, Links: a.worker.Links,
		Models:    slices.DeleteFunc(names(file.Models), func(name string) bool { return name == config.AnyModel }),
		Endpoints: names(file.Endpoints), BuiltIn: a.builtIn, Sockets: a.sockets, SocketURL: a.settings.SocketURL,
	})
}

func (a *App) reaper() reap.Reaper {
	return reap.Reaper{
		Queue: a.queue, Migrate: a.migrate, BlobsLast: a.blobsLast(), CollectSpans: a.collectSpans(),
		FireSchedules: func(ctx context.Context) error { return schedules.FireDue(ctx, a.submit, a.access) },
	}
}

// dispatcher launches workers that are like this process, as capacity says of them.
func (a *App) dispatcher(capacity queue.Capacity, invoke func(context.Context, queue.Launch) error) *dispatch.Dispatcher {
	capacity.IOSlots, capacity.CPUSlots, capacity.Bytes = a.settings.IOSlots, a.settings.CPUSlots, a.settings.WorkerInputMB<<20
	capacity.Kinds = a.runnableKinds()
	return &dispatch.Dispatcher{Queue: a.queue, Reaper: a.reaper(), Capacity: capacity, Invoke: invoke}
}
