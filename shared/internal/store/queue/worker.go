package queue

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/script"
	"github.com/sluiceq/sluice/shared/job"
)

const inboxStart = "0-0"

// Credit is how much a worker may have been given in all: what it takes at a time, plus the tickets that it is through with.
type Credit struct{ Jobs, Bytes int }

// Closed is the credit of a worker that takes no more jobs.
var Closed = Credit{Jobs: -1}

// After gives the credit once the worker is through with a ticket.
func (c Credit) After(t Ticket) Credit {
	return Credit{c.Jobs + 1, c.Bytes + int(integer(string(t[strings.LastIndexByte(string(t), ':')+1:])))}
}

// Ticket is the right to one attempt of one job, as lua/lib/slots.lua spells it.
type Ticket string

// JobID is the id of the ticket's job.
func (t Ticket) JobID() string {
	id, _, _ := strings.Cut(string(t), ":")
	return id
}

func (t Ticket) field(i int) string {
	if fields := strings.Split(string(t), ":"); i < len(fields) {
		return fields[i]
	}
	return ""
}

// Token tells the ticket from its job's others.
func (t Ticket) Token() string { return t.field(1) }

// Kind is that of the ticket's job.
func (t Ticket) Kind() string { return t.field(5) }

// MarshalBinary lets a Ticket be a command's argument.
func (t Ticket) MarshalBinary() ([]byte, error) { return []byte(t), nil }

// Worker is one invocation, standing worker or remote worker, as the queue knows it.
type Worker struct {
	store *Store
	id    string
	owner string
	// Credit is what it begins with.
	Credit Credit
	// Collects lets Finish start further jobs for it, which come as Mail.Started.
	Collects bool
}

// Join makes this invocation a launched worker. It gives ErrNotFound if an invocation
// with another nonce is that, or it is gone.
func (s *Store) Join(ctx context.Context, id, nonce, requestID string, life time.Duration) (*Worker, error) {
	answer, err := s.run(ctx, joinScript, id, nonce, life.Milliseconds())
	if err != nil {
		return nil, err
	}
	if len(answer) == 0 {
		return nil, store.ErrNotFound
	}
	return s.newWorker(id, requestID, Credit{max(answer.number(1), 1), answer.number(2)}), nil
}

func (s *Store) newWorker(id, requestID string, credit Credit) *Worker {
	owner := strings.TrimSpace(id + " " + strings.NewReplacer("|", "", "\n", "").Replace(requestID))
	return &Worker{store: s, id: id, owner: owner, Credit: credit}
}

// Mail is a piece of a worker's inbox.
type Mail struct {
	// Run are for Start, and Started for Collect.
	Run, Started, Stop []Ticket
	// Cursor marks its end. The empty cursor is the inbox's start.
	Cursor string
}

func orInboxStart(cursor string) string {
	if cursor == "" {
		return inboxStart
	}
	return cursor
}

// Receive blocks until there is mail after cursor, and gives none if none came
// for a while. Reading removes nothing, so a lost reply loses nothing.
func (w *Worker) Receive(ctx context.Context, cursor string) (Mail, error) {
	streams, err := store.Command(ctx, w.store.redis, func(ctx context.Context) ([]redis.XStream, error) {
		inbox := []string{w.store.key("inbox:" + w.id), orInboxStart(cursor)}
		return w.store.redis.Client.XRead(ctx, &redis.XReadArgs{Streams: inbox, Count: 20, Block: blockFor}).Result()
	})
	mail := Mail{Cursor: cursor}
	if errors.Is(err, store.ErrNotFound) {
		return mail, nil
	}
	for _, stream := range streams {
		for _, entry := range stream.Messages {
			mail.Run, mail.Stop = appendTickets(mail.Run, entry.Values["run"]), appendTickets(mail.Stop, entry.Values["stop"])
			mail.Started, mail.Cursor = appendTickets(mail.Started, entry.Values["started"]), entry.ID
		}
	}
	return mail, err
}

func appendTickets(tickets []Ticket, field any) []Ticket {
	text, _ := field.(string)
	for ticket := range strings.FieldsSeq(text) {
		tickets = append(tickets, Ticket(ticket))
	}
	return tickets
}

// Start begins the attempts of up to MaxPerCall tickets, read from the inbox up
// to cursor. A job that must not run is nil.
func (w *Worker) Start(ctx context.Context, cursor string, tickets []Ticket) ([]*Record, error) {
	answer, requests, err := w.runThenRead(ctx, startScript, withAll([]any{w.owner, orInboxStart(cursor)}, tickets), tickets, "request:")
	records := make([]*Record, len(answer))
	for i := range answer {
		if state := answer.text(i); state != "" {
			records[i] = new(stored{id: tickets[i].JobID(), state: state, request: requests.text(i)}.parse())
		}
	}
	return records, err
}

// Collect is Start for the jobs that Finish has started. It only reads them, unless one has changed or its lease is no longer fresh.
func (w *Worker) Collect(ctx context.Context, cursor string, tickets []Ticket) ([]*Record, error) {
	answer, parts, err := w.runThenRead(ctx, collectScript, []any{w.id, orInboxStart(cursor)}, tickets, "job:", "request:")
	if err != nil {
		return nil, err
	}
	records, fresh := make([]*Record, len(tickets)), answer.time(0).Add(-w.store.Lease()/3)
	for i, ticket := range tickets {
		record := stored{id: ticket.JobID(), state: parts.text(i), request: parts.text(len(tickets) + i)}.parse()
		if record.State != job.Running || record.ticket != ticket || record.StartedAt.Before(fresh) {
			return w.Start(ctx, cursor, tickets)
		}
		records[i] = &record
	}
	return records, nil
}

// partKeys gives the keys of the tickets' jobs for one part after another.
func (s *Store) partKeys(tickets []Ticket, parts ...string) []string {
	keys := make([]string, 0, len(parts)*len(tickets))
	for _, part := range parts {
		for _, ticket := range tickets {
			keys = append(keys, s.redis.Prefix+part+ticket.JobID())
		}
	}
	return keys
}

// runThenRead reads some parts of jobs right behind a script, since Lua would copy and hash each.
func (w *Worker) runThenRead(ctx context.Context, lua *script.Script, args []any, tickets []Ticket, parts ...string) (answer, texts reply, err error) {
	s, keys := w.store, w.store.partKeys(tickets, parts...)
	answer, err = s.whenConfigured(ctx, func(ctx context.Context) (reply, error) {
		var read *redis.SliceCmd
		call := lua.RunThen(ctx, s.redis.Client, func(pipe redis.Pipeliner) { read = pipe.MGet(ctx, keys...) }, s.keys, s.withLease(args)...)
		texts = read.Val()
		return call.Slice()
	})
	return answer, texts, err
}

// Renew extends the leases of tickets and gives those that are lost. A worker
// that is no longer known gets no more jobs, but may finish those it has.
func (w *Worker) Renew(ctx context.Context, credit Credit, tickets []Ticket) (known bool, lost []Ticket, err error) {
	answer, err := w.store.run(ctx, renewScript, withAll([]any{w.id, credit.Jobs, credit.Bytes}, tickets)...)
	return answer.flag(0), answer.tickets(1), err
}

// Report is what a running attempt has to tell.
type Report struct {
	Ticket Ticket
	// Progress is nil if it has not changed.
	Progress *float64
	Deltas   []Delta
}

// Delta is a piece of a job's output.
type Delta struct {
	// Number counts an attempt's deltas from 1. A gap means that Redis was full.
	Number int
	Text   string
	// Chunk is the provider's whole chunk, or nil where Text says it all.
	Chunk json.RawMessage
	// Cursor is set by Follow: reading can resume after it.
	Cursor string
}

// Report stores progress and deltas, or refuses them with ErrFull.
func (w *Worker) Report(ctx context.Context, reports []Report) error {
	if w.store.Full(ctx) {
		return store.ErrFull
	}
	var args []any
	for _, report := range reports {
		progress := ""
		if report.Progress != nil {
			progress = strconv.FormatFloat(*report.Progress, 'f', -1, 64)
		}
		args = append(args, report.Ticket, progress, len(report.Deltas))
		for _, delta := range report.Deltas {
			args = append(args, delta.Number, delta.Text, string(delta.Chunk))
		}
	}
	w.store.memory.expect(args)
	_, err := w.store.run(ctx, reportScript, args...)
	return err
}

// Outcome is how an attempt ended.
type Outcome struct {
	Ticket Ticket
	// Failure is nil for a success.
	Failure *Failure
	// Result is JSON on one line, or nil where Output.ResultBlob has it.
	Result json.RawMessage
	Output Output
	// BlobBytes is the size of Output.ResultBlob.
	BlobBytes int
	// Streamed says that the attempt reported deltas.
	Streamed bool
	Usage    *Usage
	// RequestID is the provider's.
	RequestID string
	// Weighed says that the job did not run, and must be admitted again with this.
	Weighed *Weight
	// Suspended says that a step has ended the attempt, so that only its worker's room is left to tell of.
	Suspended bool
	// Folder and Reserved are as in NewJob, and set if the attempt wrote a blob.
	Folder, Reserved string
}

// Failure is a failed attempt, with what handler.Verdict and provider.Failure say of it.
type Failure struct {
	job.Error
	Permanent bool `json:"permanent,omitempty"`
	Unknown   bool `json:"unknown,omitempty"`
	Free      bool `json:"free,omitempty"`
	// Lost says that the process which ran it has died, and is taken as an expired lease is.
	Lost    bool          `json:"lost,omitempty"`
	Trouble string        `json:"trouble,omitempty"`
	Wait    time.Duration `json:"-"`
	// LeastWait is in milliseconds.
	LeastWait int64 `json:"least_wait,omitempty"`
}

// Weight is what a call's price depends on, beside the length of its answer.
type Weight struct {
	PromptTokens int    `json:"prompt"`
	Model        string `json:"model"`
}

// Usage is what one call to a provider consumed. A failed attempt has one if its call may have been billed.
type Usage struct {
	Model            string `json:"model"`
	PromptTokens     int    `json:"prompt"`
	CompletionTokens int    `json:"completion"`
	CachedTokens     int    `json:"cached,omitempty"`
	ReasoningTokens  int    `json:"reasoning,omitempty"`
	Estimated        bool   `json:"estimated,omitempty"`
}

func (o Outcome) arguments() []any {
	details := struct {
		*Failure
		Wait        int64   `json:"wait,omitempty"`
		Usage       *Usage  `json:"usage,omitempty"`
		RequestID   string  `json:"request_id,omitempty"`
		Weighed     *Weight `json:"weighed,omitempty"`
		Folder      string  `json:"folder,omitempty"`
		Reserved    string  `json:"reserved,omitempty"`
		ResultBytes int     `json:"result_bytes,omitempty"`
		Streamed    bool    `json:"streamed,omitempty"`
		File        string  `json:"file,omitempty"`
	}{
		Failure: o.Failure, Usage: o.Usage, RequestID: o.RequestID, Weighed: o.Weighed,
		Folder: o.Folder, Reserved: o.Reserved, ResultBytes: o.BlobBytes, Streamed: o.Streamed,
	}
	if !strings.HasPrefix(o.Output.FileBlob, o.Reserved) || o.Reserved == "" {
		details.File = o.Output.FileBlob
	}
	if o.Failure != nil {
		details.Wait = ceilMillis(o.Failure.Wait)
	}
	return []any{o.Ticket, writeLine(details), writeLine(o.Output) + "\n" + string(o.Result)}
}

// Finish stores up to MaxPerCall outcomes, and says of each whether it counted. started says that Mail.Started has come.
func (w *Worker) Finish(ctx context.Context, credit Credit, outcomes []Outcome) (counted []bool, started bool, err error) {
	args := []any{w.owner, credit.Jobs, credit.Bytes, w.Collects}
	for _, outcome := range outcomes {
		args = append(args, outcome.arguments()...)
	}
	w.store.memory.expect(args)
	answer, err := w.store.run(ctx, finishScript, args...)
	for i := range outcomes {
		counted = append(counted, answer.flag(i))
	}
	return counted, answer.number(len(outcomes)) > 0, err
}

// LeaveIfIdle ends the worker, unless jobs have come since cursor.
func (w *Worker) LeaveIfIdle(ctx context.Context, cursor string) (left bool, err error) {
	answer, err := w.store.run(ctx, leaveScript, w.id, orInboxStart(cursor), "idle", 0)
	return answer.flag(0), err
}

// Leave ends the worker, and sends back the jobs that have come since cursor.
func (w *Worker) Leave(ctx context.Context, cursor string) error {
	_, err := w.store.run(ctx, leaveScript, w.id, orInboxStart(cursor), "now", 0)
	return err
}
