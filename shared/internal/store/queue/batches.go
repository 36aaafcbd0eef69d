package queue

import (
	"cmp"
	"context"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/shared/internal/platform/money"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

// BatchState is where a batch stands.
type BatchState string

// The states of a batch. It is BatchDone once every line is final, however each ended.
const (
	BatchLoading   BatchState = "loading"
	BatchRejected  BatchState = "rejected"
	BatchRunning   BatchState = "running"
	BatchDone      BatchState = "done"
	BatchCancelled BatchState = "cancelled"
)

const batchPrefix = "batch_"

// LoadersQueue runs the jobs that load batches.
const LoadersQueue = "batch"

// BadLineKind is that of a job which stands for a line that is not valid. It is failed from the start, with InvalidLine.
const BadLineKind, InvalidLine = "batch.line", "invalid_line"

// LineFault is what is wrong with a line.
type LineFault struct {
	Line    int    `json:"line" doc:"From 1, blank lines included"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

// BatchID is the id of the batch that a job with LoadsBatch creates.
func BatchID(loaderID string) string { return batchPrefix + loaderID }

// IsBatchID tells a batch's id from a job's.
func IsBatchID(id string) bool { return strings.HasPrefix(id, batchPrefix) }

// LineID is the id of the job for a batch's line, counted from 1.
func LineID(batchID string, line int) string {
	return strings.TrimPrefix(batchID, batchPrefix) + "-" + strconv.Itoa(line)
}

// LoaderOf gives the id of the job that loaded a line.
func LoaderOf(lineID string) (id string, isLine bool) {
	id, _, isLine = strings.Cut(lineID, "-")
	return id, isLine && !strings.Contains(id, "_") // A line's callback has the line's id within its own.
}

// Batch is a set of jobs that are kept, cancelled and reported together. A loader
// that fails rejects it, or cancels it if some lines are in.
type Batch struct {
	ID, Tenant string
	State      BatchState
	// Position is its place in a list.
	Position Cursor
	// FinishedAt is zero until every line is final, in a cancelled batch too.
	CreatedAt, FinishedAt time.Time
	// Loaded of Total lines are jobs. Total is zero until the first are.
	Loaded, Total int
	Counts        Counts
	CallbackURL   string
	// OwnScope says that a tenant's key submitted it. Earlier releases noted that only with a CallbackURL.
	OwnScope bool
	Error    *job.Error
	// Faults are those that NoteFaults was given.
	Faults  []LineFault
	Money   money.Sum
	MaxCost *money.Amount
	// LiveAfter is an economy batch's, or zero.
	Economy   bool
	LiveAfter time.Duration
}

// SubmitLines creates the jobs of up to MaxPerCall lines, from line first on, of a
// batch of total lines. Each job's ID must be its LineID. Lines that are already
// in are passed over. At a refusal, the lines before it are in and the rest are not.
func (s *Store) SubmitLines(ctx context.Context, batchID string, first, total int, lines []NewJob) error {
	for i := range lines {
		lines[i].batch, lines[i].line = batchID, first+i
	}
	_, err := s.sendAll(ctx, submitOptions{Batch: batchID, Total: total}, lines)
	return err
}

// Batch reads one batch.
func (s *Store) Batch(ctx context.Context, tenant, id string) (Batch, error) {
	return s.actOnBatch(ctx, "get", tenant, id)
}

// CancelBatch lets no more of its lines start. They are cancelled over the next moments.
func (s *Store) CancelBatch(ctx context.Context, tenant, id string) (Batch, error) {
	return s.actOnBatch(ctx, "cancel", tenant, id)
}

// RetryBatch retries, over the next moments, the lines that had failed by a time with
// an error's code. No code means any but OutcomeUnknown, and no time retries nothing.
func (s *Store) RetryBatch(ctx context.Context, tenant, id, code string, by time.Time) (Batch, error) {
	return s.actOnBatch(ctx, "retry", tenant, id, code, max(by.UnixMilli(), 0))
}

// DeleteBatch stops and erases a batch, with its loader and callbacks. Its lines follow over the next moments.
func (s *Store) DeleteBatch(ctx context.Context, tenant, id string) error {
	_, err := restoring(ctx, s, func() (reply, error) {
		answers, err := s.run(ctx, batchScript, "delete", store.Escape(tenant), id)
		return nil, cmp.Or(err, statusError(answers.list(0), 0))
	})
	return err
}

// Ended reports whether it has nothing more to do, unless it is retried.
func (b Batch) Ended() bool { return !b.FinishedAt.IsZero() || b.State == BatchRejected }

// WaitForBatch gives the batch as soon as it has Ended, or as it is after patience.
func (s *Store) WaitForBatch(ctx context.Context, tenant, id string, patience time.Duration) (Batch, error) {
	changed, unwatch := s.watches.add(s.redis.Client, []string{s.key("batch:" + id)})
	defer unwatch()
	for timeUp := time.After(patience); ; {
		last := false
		select {
		case <-changed:
		case <-time.After(waitPollEvery):
		case <-timeUp:
			last = true
		case <-ctx.Done():
			return Batch{}, ctx.Err()
		}
		if batch, err := s.Batch(ctx, tenant, id); err != nil || batch.Ended() || last {
			return batch, err
		}
	}
}

// NoteFaults gives a batch the lines for which its loader is about to reject it.
func (s *Store) NoteFaults(ctx context.Context, tenant, id string, faults []LineFault) error {
	_, err := s.actOnBatch(ctx, "note", tenant, id, writeLine(faults))
	return err
}

// WeighBatch tells of all the tokens of an economy batch, before its lines come.
func (s *Store) WeighBatch(ctx context.Context, tenant, id string, tokens int) error {
	_, err := s.actOnBatch(ctx, "weigh", tenant, id, tokens)
	return err
}

func (s *Store) actOnBatch(ctx context.Context, action, tenant, id string, details ...any) (Batch, error) {
	answers, err := s.run(ctx, batchScript, append([]any{action, store.Escape(tenant), id}, details...)...)
	if err != nil {
		return Batch{}, err
	}
	batch := parseBatch(answers.list(0))
	return batch, statusError(reply{answers.list(0).text(0), string(batch.State)}, 0)
}

// Batches gives up to size batches, at most MaxPerCall, newest first.
func (s *Store) Batches(ctx context.Context, tenant string, cursor Cursor, size int) ([]Batch, Cursor, error) {
	ids, next, err := s.batchIDs(ctx, tenant, cursor, size)
	if err != nil {
		return nil, 0, err
	}
	answers, err := s.run(ctx, batchScript, withAll([]any{"get", store.Escape(tenant)}, ids)...)
	batches := make([]Batch, 0, len(answers))
	for i := range answers {
		if statusError(answers.list(i), i) == nil {
			batches = append(batches, parseBatch(answers.list(i)))
		}
	}
	return batches, next, err
}

func (s *Store) batchIDs(ctx context.Context, tenant string, cursor Cursor, size int) (ids []string, next Cursor, err error) {
	if cursor <= 0 {
		cursor = math.MaxInt64
	}
	entries, err := store.Command(ctx, s.redis, func(ctx context.Context) ([]redis.Z, error) {
		older := &redis.ZRangeBy{Min: "-inf", Max: "(" + strconv.FormatInt(int64(cursor), 10), Count: int64(size + 1)}
		return s.redis.Client.ZRevRangeByScoreWithScores(ctx, s.ownedKey("batches", tenant), older).Result()
	})
	if len(entries) > size {
		entries, next = entries[:size], Cursor(entries[size-1].Score)
	}
	for _, entry := range entries {
		ids = append(ids, entry.Member.(string))
	}
	return ids, next, err
}

// ownedKey names the list of one tenant's things, or of everyone's.
func (s *Store) ownedKey(things, tenant string) string {
	if tenant == store.AnyTenant {
		return s.key(things)
	}
	return s.key(things + ":" + store.Escape(tenant))
}

func parseBatch(answer reply) Batch {
	var stored struct {
		ID, Tenant, Callback, Code, Message, Faults string
		State                                       BatchState
		Position                                    Cursor
		Created, Finished                           int64
		Loaded, Total, Economy                      int
		LiveAfter                                   int64 `json:"live_after"`
		OwnScope                                    bool  `json:"own_scope"`
		Money                                       money.Sum
		MaxCost                                     *money.Amount `json:"max_cost,string"`
	}
	readLine(answer.text(1), &stored)
	batch := Batch{
		ID: stored.ID, Tenant: store.Unescape(stored.Tenant), State: stored.State, CreatedAt: timeAt(stored.Created), FinishedAt: timeAt(stored.Finished),
		Loaded: stored.Loaded, Total: stored.Total, Counts: parseCounts(answer.list(2)), CallbackURL: stored.Callback, OwnScope: stored.OwnScope,
		Money: stored.Money, MaxCost: stored.MaxCost, Position: stored.Position, Economy: stored.Economy > 0, LiveAfter: millis(stored.LiveAfter),
	}
	readLine(stored.Faults, &batch.Faults)
	if stored.Code != "" {
		batch.Error = &job.Error{Code: stored.Code, Message: stored.Message}
	}
	return batch
}
