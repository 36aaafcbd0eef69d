package batches

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/sluiceq/sluice/shared/internal/platform/money"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

// maxHeldFiles is how many of the lines' files a loader keeps from expiring.
const maxHeldFiles = 200

// inspection is what checking a batch's lines has found.
type inspection struct {
	lines         int
	files, queues []string
	bad           Rejection
	// tokens is the estimate of the lines that go into providers' batches.
	tokens int
	// spent is as a chunk's.
	spent error
	// failsLines is set where a bad line fails alone.
	failsLines bool
	// onGoodLine may be nil.
	onGoodLine func(queue.NewJob)

	// doubtful are the jobs that only the queue can judge.
	doubtful chunk
	// fitting has the most tokens that each sort of line is known to be allowed.
	fitting map[sort]int
}

// inspect checks every line, and stores nothing.
func (o order) inspect(ctx context.Context, service *submit.Service, file io.Reader, onGoodLine func(queue.NewJob)) (*inspection, error) {
	service = service.Remembering()
	found := &inspection{failsLines: o.OnInvalid == failLine, onGoodLine: onGoodLine, fitting: map[sort]int{}}
	for l, err := range linesOf(file) {
		if ofFile, is := errors.AsType[*LineError](err); is {
			return found, found.end(ctx, service, ofFile)
		}
		if err = cmp.Or(err, ctx.Err()); err == nil {
			err = found.take(ctx, service, o, l)
		}
		if err != nil {
			return found, err
		}
		if len(found.bad) >= maxFaults {
			break
		}
	}
	if found.lines == 0 {
		return found, job.Invalid("", "the batch has no lines")
	}
	return found, found.end(ctx, service)
}

func (found *inspection) take(ctx context.Context, service *submit.Service, o order, l line) error {
	found.lines = l.position
	j, err := o.jobOf(ctx, service, l)
	if bad, is := errors.AsType[*LineError](err); is {
		found.reject(bad)
		return nil
	} else if err != nil {
		return err
	}
	if j.MaxCost == nil { // The batch is not there yet, and its own needs a price too.
		j.MaxCost, _ = money.Limit("", o.MaxCostUSD)
	}
	if most, known := found.fitting[sortOf(j)]; !mayBeRefused(j) || known && len(j.After)+len(j.Files) == 0 && j.Tokens <= most {
		found.accept(j)
	} else if j.Input = nil; found.doubtful.add(l, j) {
		return found.settleDoubts(ctx, service)
	}
	return nil
}

func (found *inspection) accept(j queue.NewJob) {
	if found.onGoodLine != nil {
		found.onGoodLine(j)
	}
	its := sortOf(j)
	found.fitting[its] = max(found.fitting[its], j.Tokens)
	for _, id := range j.Files {
		if len(found.files) < maxHeldFiles && !slices.Contains(found.files, id) {
			found.files = append(found.files, id)
		}
	}
	if j.GoesInBatch() {
		found.tokens += j.Tokens
	} else if !slices.Contains(found.queues, j.Queue) {
		found.queues = append(found.queues, j.Queue)
	}
}

func (found *inspection) reject(bad *LineError) {
	if !found.failsLines {
		found.bad = append(found.bad, bad)
	}
}

func (found *inspection) settleDoubts(ctx context.Context, service *submit.Service) error {
	refused, err := found.doubtful.check(ctx, service)
	for i, bad := range refused {
		if bad == nil {
			found.accept(found.doubtful.jobs[i])
		} else {
			found.reject(bad)
		}
	}
	found.doubtful, found.spent = chunk{}, cmp.Or(found.spent, found.doubtful.spent)
	return err
}

// end gives the Rejection, if there is to be one. A fault of the whole file always makes one.
func (found *inspection) end(ctx context.Context, service *submit.Service, ofFile ...*LineError) error {
	if err := found.settleDoubts(ctx, service); err != nil {
		return err
	}
	bad := append(found.bad, ofFile...)
	if len(bad) == 0 {
		return nil
	}
	slices.SortFunc(bad, func(a, b *LineError) int { return a.Line - b.Line })
	return bad[:min(len(bad), maxFaults)]
}

func mayBeRefused(j queue.NewJob) bool {
	return len(j.After)+len(j.Files)+j.Tokens > 0 || j.Priority != ""
}

// sort is what the queue judges a line by, beside its tokens.
type sort struct {
	route, model              string
	priority                  job.Priority
	answerTokens, openAnswers int
	capped                    bool
}

func sortOf(j queue.NewJob) sort {
	route := j.Queue
	for _, step := range j.Route {
		route += " " + step.Queue
	}
	return sort{route, j.Model, j.Priority, j.Tokens - j.PromptTokens, j.OpenAnswers, j.MaxCost != nil}
}
