package rowbatch

import (
	"context"
	"fmt"
	"iter"
	"strconv"

	"github.com/sluiceq/sluice/shared/client"
	"github.com/sluiceq/sluice/shared/job"
)

// results reads a chain of batches side by side, and gives each job its outcome in turn.
type results struct {
	streams []*stream
	read    int
}

type stream struct {
	batch client.Batch
	// partial says that it has only some of the jobs, which their custom_id tells.
	partial bool
	pull    func() (client.LineResult, error, bool)
	stop    func()
	// head has been read and not yet used, unless it is nil.
	head  *client.LineResult
	count int
}

func (r *running) readResults(ctx context.Context) *results {
	all := &results{}
	for i, batch := range r.chain {
		pull, stop := iter.Pull2(r.API.BatchResults(ctx, batch.ID))
		all.streams = append(all.streams, &stream{batch: batch, partial: i > 0, pull: pull, stop: stop})
	}
	return all
}

func (all *results) close() {
	for _, s := range all.streams {
		s.stop()
	}
}

// next gives the result that is done, or else the latest, with what they all have cost.
func (all *results) next() (client.LineResult, error) {
	all.read++
	best := client.LineResult{State: job.Cancelled, Error: &job.Error{Code: string(job.Cancelled), Message: "its batch ended before this row was loaded"}}
	var cost *float64
	for _, s := range all.streams {
		if err := s.advance(); err != nil {
			return best, err
		}
		if s.head == nil || s.partial && s.head.CustomID != strconv.Itoa(all.read) {
			continue
		}
		if cost = plus(cost, s.head.CostUSD); best.State != job.Done {
			best = *s.head
		}
		s.head = nil
	}
	best.CostUSD = cost
	return best, nil
}

func (s *stream) advance() error {
	for s.head == nil && s.count < s.batch.Loaded {
		result, err, ok := s.pull()
		if err != nil {
			return err
		} else if !ok {
			return fmt.Errorf("%s gave %d of its %d results", s.batch.ID, s.count, s.batch.Loaded)
		}
		// A job that was deleted has lost its custom_id.
		if s.count++; !s.partial || result.CustomID != "" {
			s.head = &result
		}
	}
	return nil
}
