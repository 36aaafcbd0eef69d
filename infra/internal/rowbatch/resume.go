package rowbatch

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluiceq/sluice/shared/client"
	"github.com/sluiceq/sluice/shared/job"
)

// slots is how many idempotency keys the same jobs have. --fresh takes a free one, and any other run
// picks up the newest batch among them all. A count that only rose would break off where a batch expired.
const slots = 16

const overBudget = "over_budget"

func (j *jobs) key(slot int) string { return fmt.Sprintf("rows-%s-%d", j.digest, slot) }

func keyAfter(cancelled client.Batch) string { return "rest-of-" + cancelled.ID }

// find gives no batch and no error for a key that is free.
func (r *running) find(ctx context.Context, key string) (client.Batch, error) {
	batch, err := r.API.FindBatch(ctx, r.Batch.Tenant, key)
	if _, noRoute := errors.AsType[*client.Error](err); errors.Is(err, client.ErrNotFound) && !noRoute {
		err = nil
	}
	return batch, err
}

func (r *running) readSlots(ctx context.Context) (held []client.Batch, err error) {
	held = make([]client.Batch, slots)
	r.API.Patience = firstPatience
	if held[0], err = r.find(ctx, r.jobs.key(0)); err != nil {
		return nil, err
	}
	r.API.Patience = 0
	var reads errgroup.Group
	reads.SetLimit(4)
	for slot := 1; slot < slots; slot++ {
		reads.Go(func() (err error) {
			held[slot], err = r.find(ctx, r.jobs.key(slot))
			return err
		})
	}
	return held, reads.Wait()
}

func byAge(a, b client.Batch) int { return a.CreatedAt.Compare(b.CreatedAt) }

// begin picks up the jobs' batch, or submits one.
func (r *running) begin(ctx context.Context) error {
	held, err := r.readSlots(ctx)
	if err != nil {
		return err
	}
	// Nothing of a rejected batch has run, so there is nothing to pick up.
	newest := slices.MaxFunc(held, byAge)
	r.Summary.PickedUp = newest.ID != "" && newest.State != client.BatchRejected && !r.Fresh
	if err := r.checkColumns(); err != nil {
		return err
	}
	if r.DryRun || !r.Summary.PickedUp {
		if err := r.estimate(ctx, r.jobs, r.Batch); err != nil {
			return err
		}
	}
	if r.Summary.PickedUp {
		return r.pickUp(ctx, newest)
	}
	if newest.ID != "" && newest.FinishedAt.IsZero() && newest.State != client.BatchRejected {
		r.Note("The earlier %s is still running. To stop it: sluice cancel %[1]s", newest.ID)
	}
	if r.DryRun {
		return nil
	}
	slot, err := r.freeSlot(ctx, held)
	if err != nil {
		return err
	}
	return r.submit(ctx, r.jobs, r.jobs.key(slot), r.Batch)
}

// freeSlot deletes the oldest batch that has ended if it must.
func (r *running) freeSlot(ctx context.Context, held []client.Batch) (int, error) {
	if slot := slices.IndexFunc(held, func(b client.Batch) bool { return b.ID == "" }); slot >= 0 {
		return slot, nil
	}
	ended := slices.DeleteFunc(slices.Clone(held), func(b client.Batch) bool { return b.FinishedAt.IsZero() })
	if len(ended) == 0 {
		return 0, fmt.Errorf("%d batches of these same jobs are running: see sluice batches, and cancel one", slots)
	}
	oldest := slices.MinFunc(ended, byAge).ID
	r.Note("Deleting %s, the oldest of %d batches of these same jobs.", oldest, slots)
	if err := r.API.DeleteBatch(ctx, oldest); err != nil && !errors.Is(err, client.ErrNotFound) {
		return 0, err
	}
	return slices.IndexFunc(held, func(b client.Batch) bool { return b.ID == oldest }), nil
}

func (r *running) submit(ctx context.Context, lines *jobs, key string, options client.BatchOptions) error {
	options.IdempotencyKey = key
	batch, err := r.API.SubmitBatch(ctx, lines, options)
	if errors.Is(err, client.ErrConflict) {
		// Another run came first, with another upload or other options.
		batch, err = r.API.FindBatch(ctx, options.Tenant, key)
	}
	if err != nil {
		return lines.inRows(err)
	}
	r.chain = append(r.chain, batch)
	r.Note("Running as %s.", batch.ID)
	return nil
}

func isClosed(batch client.Batch) bool {
	return batch.State == client.BatchCancelled || batch.State == client.BatchRejected
}

func (r *running) pickUp(ctx context.Context, batch client.Batch) (err error) {
	for batch.ID != "" {
		if r.chain = append(r.chain, batch); !isClosed(batch) {
			break
		}
		if batch, err = r.find(ctx, keyAfter(batch)); err != nil {
			return err
		}
	}
	last, spent := *r.last(), ""
	if cost := costOf(r.chain); cost != nil {
		spent = " and has cost " + USD(*cost)
	}
	verb := map[bool]string{false: "Picking up", true: "A run would pick up"}[r.DryRun]
	r.Note("%s %s, which is %s%s. No row runs twice; --fresh would start anew.", verb, last.ID, last.State, spent)
	if last.FinishedAt.IsZero() && (r.Batch.Economy || r.Batch.Deadline != 0) {
		r.Note("It keeps the --economy and --deadline that it began with.")
	}
	switch {
	case r.DryRun:
		return nil
	case !isClosed(last):
		return r.retry(ctx)
	case r.RetryFailed:
		return r.submitRest(ctx)
	}
	return nil
}

// capLeft is what a cap for the whole table leaves after some batches.
func capLeft(usd *float64, earlier []client.Batch) *float64 {
	if spent := costOf(earlier); usd != nil && spent != nil {
		return new(max(0, exact(*usd-*spent)))
	}
	return usd
}

// retry gives the batch a cap that has changed, with the rows that the old one stopped, and runs failed rows if asked.
func (r *running) retry(ctx context.Context) error {
	last, maxCost := r.last(), capLeft(r.Batch.MaxCostUSD, r.chain[:len(r.chain)-1])
	var retries []client.BatchRetry
	if maxCost != nil && (last.MaxCostUSD == nil || math.Abs(*maxCost-*last.MaxCostUSD) >= 1e-9) {
		r.Note("Its cap is now %s.", USD(*r.Batch.MaxCostUSD))
		// The second is for the rows that the old cap stops while the first is on its way.
		retries = append(retries, client.BatchRetry{Code: overBudget, MaxCostUSD: maxCost}, client.BatchRetry{Code: overBudget})
	}
	if r.RetryFailed {
		r.Note("Running its failed rows again.")
		retries = append(retries, client.BatchRetry{})
	}
	for len(retries) > 0 && !isClosed(*last) {
		batch, _, err := r.API.RetryBatch(ctx, last.ID, retries[0])
		if err == nil {
			retries = retries[1:]
		} else if errors.Is(err, client.ErrConflict) { // It is still loading.
			r.show(*last, "")
			time.Sleep(time.Second)
			batch, err = r.API.Batch(ctx, last.ID)
		}
		if err != nil {
			return err
		}
		*last = batch
	}
	return nil
}

// submitRest makes a batch of what a cancelled one has left, since that cannot be retried.
func (r *running) submitRest(ctx context.Context) error {
	if err := r.wait(ctx); err != nil {
		return err
	}
	results := r.readResults(ctx)
	defer results.close()
	settled := make([]bool, len(r.jobs.rows))
	for i := range settled {
		result, err := results.next()
		if err != nil {
			return err
		}
		settled[i] = result.State == job.Done || result.Error != nil && (result.Error.Code == outcomeUnknown || result.Error.Code == invalidLine)
	}
	rest, err := r.makeJobs(settled)
	if err != nil {
		return err
	}
	defer rest.Close()
	if len(rest.rows) == 0 {
		return nil
	}
	options := r.Batch
	if options.MaxCostUSD = capLeft(options.MaxCostUSD, r.chain); options.MaxCostUSD == nil {
		options.MaxCostUSD = capLeft(r.last().MaxCostUSD, r.chain[len(r.chain)-1:])
	}
	r.Note("Running the %s that it left.", Rows(len(rest.rows)))
	if err := r.estimate(ctx, rest, options); err != nil {
		return err
	}
	return r.submit(ctx, rest, keyAfter(*r.last()), options)
}
