// Package economy takes the lines of an economy batch through a provider's Batch API. Each part of them has a
// carrier, a job whose steps upload it, ask for a batch, poll that and collect its answers. The queue's scripts
// make the carriers, and send a line live when its time has come, whatever its carrier is doing.
package economy

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strconv"
	"time"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/llm/batchapi"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/internal/llm/transport"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	defaultPoll = time.Minute
	// outagePause is how long a carrier waits for Redis.
	outagePause = 2 * time.Second
	// A run stops this long before its timeout, which would spend an attempt.
	runTime, lastMoments = 10 * time.Minute, 30 * time.Second
	// patience is how long past its cancel a provider is asked what became of a batch. It outlasts the provider's own 24 hours.
	patience = 26 * time.Hour
)

type order struct {
	Batch string `json:"batch"`
}

type receipt struct {
	ProviderBatch string `json:"provider_batch,omitempty"`
}

// Carrier is the kind of the job that carries a part.
func Carrier(service *submit.Service, providers map[string]config.Provider, protocols []protocol.Protocol, servers transport.Servers) job.Definition {
	return job.Kind[order, receipt]{
		Name: queue.CarrierKind, Timeout: runTime, MaxAttempts: 10,
		Run: func(ctx context.Context, run job.Run, _ order) (receipt, error) {
			part, err := service.Queue.LookAtPart(ctx, run.ID())
			if errors.Is(err, store.ErrNotFound) {
				return receipt{}, job.Permanent(job.Errorf("corrupt_record", "the record of its lines was missing or could not be read"))
			} else if err != nil {
				return receipt{}, job.Snooze(outagePause)
			}
			if servers[part.Queue] == nil {
				return receipt{}, job.Errorf("provider_unknown", "provider %q is not in the worker's configuration", part.Queue)
			}
			c := carrier{service: service, run: run, part: part, provider: batchapi.Client{Server: servers[part.Queue]}, settings: providers[part.Queue]}
			c.poll = cmp.Or(time.Duration(c.batchAPI().Poll), defaultPoll)
			for _, spoken := range protocols {
				if spoken.Kind == part.Kind {
					c.spoken = spoken
				}
			}
			return c.carry(ctx)
		},
	}
}

// carrier is one run of such a job.
type carrier struct {
	service  *submit.Service
	run      job.Run
	part     queue.Part
	provider batchapi.Client
	settings config.Provider
	spoken   protocol.Protocol
	poll     time.Duration
	// mayCreate says that this run has taken the step that allows it.
	mayCreate bool
}

// batchAPI lets a part that is under way end as usual once the configuration has lost that.
func (c *carrier) batchAPI() config.BatchAPI { return *cmp.Or(c.settings.Batch, &config.BatchAPI{}) }

// journey is the value of each step: all that is known by then. An Ending passes over the steps that are left.
type journey struct {
	File   batchapi.File  `json:"file,omitzero"`
	Batch  batchapi.Batch `json:"batch,omitzero"`
	Ending queue.Ending   `json:"ending,omitzero"`
}

// later is a step's error when it only has to wait.
type later time.Duration

func (later) Error() string { return "the step must wait" }

func (c *carrier) carry(ctx context.Context) (receipt, error) {
	working, cancel := context.WithTimeout(ctx, runTime-lastMoments)
	defer cancel()
	var so journey
	for _, step := range []struct {
		name string
		take func(context.Context, *journey) error
	}{
		{"gather", c.gather}, {"upload", c.upload}, {"intend", c.intend}, {"create", c.create},
		{"recover", c.recover}, {"poll", c.follow}, {"collect", c.collect},
	} {
		var failure, err error
		if so.Ending.Rest == "" {
			so, err = job.Step(working, c.run, step.name, func(ctx context.Context) (journey, error) {
				failure = c.unlessOverdue(step.take(ctx, &so), &so)
				return so, failure
			})
		}
		if failure != nil {
			return receipt{}, c.pause(ctx, failure)
		} else if err != nil {
			return receipt{}, err
		}
	}
	if err := c.end(working, so); err != nil {
		return receipt{}, c.pause(ctx, err)
	}
	return receipt{so.Batch.ID}, nil
}

// unlessOverdue ends a part whose provider would leave its lines' reservations standing for ever.
func (c *carrier) unlessOverdue(err error, so *journey) error {
	if err == nil || !c.part.Sent || c.part.CancelIn > -patience {
		return err
	}
	so.Ending = unanswered(queue.RestLost, "the provider never said what became of its batch")
	return nil
}

func unanswered(rest queue.Rest, message string) queue.Ending {
	return queue.Ending{Rest: rest, Code: queue.Unanswered, Message: message}
}

func (c *carrier) end(ctx context.Context, so journey) error {
	if so.Ending.Code != "" && c.part.Rest == "" {
		slog.WarnContext(ctx, "a provider's batch left lines unanswered", "batch", c.part.Batch, "provider", c.part.Queue, "code", so.Ending.Code, "rest", so.Ending.Rest)
	}
	if err := c.service.Queue.ClosePart(ctx, c.part.ID, so.Ending); err != nil || c.part.Lines == 0 {
		return err
	}
	return c.deleteFiles(ctx, so)
}

// deleteFiles goes by name too, since an upload whose reply was lost has left a file.
func (c *carrier) deleteFiles(ctx context.Context, so journey) error {
	var failed error
	remove := func(ids ...string) {
		for _, id := range ids {
			if id != "" {
				failed = cmp.Or(c.provider.Delete(ctx, id), failed)
			}
		}
	}
	remove(so.File.ID, so.Batch.OutputFile, so.Batch.ErrorFile)
	strays, err := c.provider.FilesNamed(ctx, c.fileName())
	if remove(strays...); !isForGood(err) {
		failed = cmp.Or(failed, err)
	}
	if isForGood(failed) {
		return job.Permanent(job.Errorf("files_not_deleted", "%v", failed))
	}
	return failed
}

func (c *carrier) fileName() string { return "sluice-" + c.part.ID + ".jsonl" }

// pause suspends the carrier until its next try. No failure spends an attempt: its lines' own timers bound them all.
func (c *carrier) pause(ctx context.Context, cause error) error {
	wait, onlyWaits := errors.AsType[later](cause)
	if handler.IsPermanent(cause) || errors.Is(cause, handler.ErrNotHere) || ctx.Err() != nil {
		return cause
	}
	if !onlyWaits {
		wait = later(c.poll)
		trouble := troubleOf(cause)
		slog.WarnContext(ctx, "a provider's batch will be tried again", "batch", c.part.Batch, "provider", c.part.Queue, "code", trouble.Code)
		_, _ = c.service.Queue.NotePart(ctx, c.part.ID, queue.Progress{Code: trouble.Code, Message: trouble.Message}) // It is only for show.
	}
	// The cancel must not come late, and nor must the answers that it brings.
	if c.part.CancelIn > 0 {
		wait = min(wait, later(c.part.CancelIn))
	} else if c.part.LiveIn > 0 {
		wait = min(wait, later(c.part.LiveIn-c.part.CancelIn)/10)
	}
	step := handler.Step{Name: "pause " + strconv.Itoa(c.part.Pauses), Type: handler.SignalStep, Signal: "unwanted", Wait: max(time.Duration(wait), time.Millisecond)}
	_, err := c.run.Steps().Wait(ctx, step)
	return cmp.Or(err, job.Snooze(time.Millisecond)) // The signal had come already.
}

// troubleOf keeps back what names a bucket, a folder or an address, which is not a tenant's business.
func troubleOf(err error) job.Error {
	if coded, ok := errors.AsType[*job.Error](err); ok {
		return *coded
	}
	slog.Error("could not carry a provider's batch", "error", err)
	return job.Error{Code: "storage_unavailable", Message: "its lines or its answers could not be read or stored: the server's log has the cause"}
}
