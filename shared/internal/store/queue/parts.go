package queue

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

// CarrierKind is that of the job which takes a part to its provider and back. The part has that job's id.
const CarrierKind = "batch.carry"

// CarriersTenant has those jobs, of every user's batch.
const CarriersTenant = "sluice:batches"

// Unanswered is the code of a line's attempt in a provider's batch that gave it no outcome.
const Unanswered = "batch_unanswered"

// Part is the lines of an economy batch that go into one provider's batch.
type Part struct {
	ID, Batch, Tenant, Queue, Kind, Model string
	// Lines is how many it has taken, of which Wanted would still take an answer.
	Lines, Wanted int
	CreatedAt     time.Time
	Progress
	// Rest is empty until it is closed.
	Rest Rest
	// Pauses is new at each look.
	Pauses int
	// CancelIn is the time until its provider should stop, and LiveIn that until its lines go live. Both pass zero.
	CancelIn, LiveIn time.Duration
	// Held says that its queue is paused, or outside its hours.
	Held bool
}

// Progress is what a carrier tells of its part. A field that is zero changes nothing.
type Progress struct {
	// Sent must be told before the provider is asked for a batch.
	Sent bool `json:"sent,omitempty"`
	// Accepted lets the next part go, and clears the trouble.
	Accepted   bool   `json:"accepted,omitempty"`
	ProviderID string `json:"provider_id,omitempty"`
	State      string `json:"state,omitempty"`
	Answered   int    `json:"answered,omitempty"`
	// Code and Message are those of the latest trouble.
	Code    string `json:"code,omitempty"`
	Message string `json:"message,omitempty"`
}

// Rest is what becomes of a part's lines that have had no outcome.
type Rest string

const (
	// RestAgain is for those that the provider never took. They wait for another part.
	RestAgain Rest = "again"
	// RestLive has them run live.
	RestLive Rest = "live"
	// RestLost does too, for lines that may have been billed. Each is charged by its estimate.
	RestLost Rest = "lost"
)

// Ending closes a part.
type Ending struct {
	Rest    Rest   `json:"rest"`
	Code    string `json:"code,omitempty"`
	Message string `json:"message,omitempty"`
	// Refused says that the provider would take no other part of such lines either.
	Refused bool `json:"refused,omitempty"`
	// Crowded says that it would take a smaller one. PauseMillis comes before the next, and grows with each refusal.
	Crowded     bool  `json:"crowded,omitempty"`
	PauseMillis int64 `json:"pause,omitempty"`
}

// Gathered is how far a call to Gather has come.
type Gathered string

// A part is GatheredSealed once it takes no more lines, and it may have none.
const (
	GatheredMore    Gathered = "more"
	GatheredSealed  Gathered = "sealed"
	GatheredFilling Gathered = "filling"
	GatheredWaiting Gathered = "waiting"
)

// LineOutcome is what a provider's batch has made of a line. A failure that is not permanent sends it live.
type LineOutcome struct {
	Line int
	Outcome
}

// LookAtPart begins a run of its carrier. It forgets that job's last step, if that is the wait that the look before has named.
func (s *Store) LookAtPart(ctx context.Context, id string) (Part, error) {
	part, _, err := s.carry(ctx, id, "look")
	return part, err
}

// Gather has a part take some more lines, and reserves their most at a share of the price.
func (s *Store) Gather(ctx context.Context, id string, share float64) (Part, Gathered, error) {
	return s.carry(ctx, id, "gather", strconv.FormatFloat(share, 'f', -1, 64))
}

// NotePart stores a part's progress.
func (s *Store) NotePart(ctx context.Context, id string, progress Progress) (Part, error) {
	part, _, err := s.carry(ctx, id, "note", cmp.Or(writeLine(progress), "{}"))
	return part, err
}

// SettleLines charges up to MaxPerCall of a part's lines, each once, and gives them their outcomes if they still wait.
func (s *Store) SettleLines(ctx context.Context, id string, outcomes []LineOutcome) error {
	var args []any
	for _, outcome := range outcomes {
		args = append(append(args, outcome.Line), outcome.arguments()[1:]...)
	}
	s.memory.expect(args)
	_, _, err := s.carry(ctx, id, "settle", args...)
	return err
}

// ClosePart settles the rest of a part's lines over the next moments.
func (s *Store) ClosePart(ctx context.Context, id string, ending Ending) error {
	_, _, err := s.carry(ctx, id, "close", writeLine(ending))
	return err
}

// OpenLines gives the positions, in order, of a part's lines that are not settled.
func (s *Store) OpenLines(ctx context.Context, id string) ([]int, error) {
	fields, err := store.Command(ctx, s.redis, func(ctx context.Context) ([]string, error) {
		return s.redis.Client.HKeys(ctx, s.key("carried:"+id)).Result()
	})
	lines := make([]int, len(fields))
	for i, field := range fields {
		lines[i] = int(integer(field))
	}
	slices.Sort(lines)
	return lines, err
}

// PartsOf gives a batch's parts, oldest first.
func (s *Store) PartsOf(ctx context.Context, batchID string) ([]Part, error) {
	texts, err := store.Command(ctx, s.redis, func(ctx context.Context) ([]string, error) {
		return s.redis.Client.HVals(ctx, s.key("parts:"+batchID)).Result()
	})
	parts := make([]Part, len(texts))
	for i, text := range texts {
		parts[i] = parsePart(text)
	}
	slices.SortFunc(parts, func(a, b Part) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID)) })
	return parts, err
}

// Trouble is the part's latest, or nil.
func (p Part) Trouble() *job.Error {
	if p.Code == "" {
		return nil
	}
	return &job.Error{Code: p.Code, Message: p.Message}
}

func (s *Store) carry(ctx context.Context, id, action string, details ...any) (Part, Gathered, error) {
	answer, err := s.run(ctx, carryScript, append([]any{id, action}, details...)...)
	if err != nil {
		return Part{}, "", err
	}
	part := parsePart(answer.text(2))
	part.CancelIn, part.LiveIn, part.Held = answer.duration(3), answer.duration(4), answer.text(5) != ""
	return part, Gathered(answer.text(1)), statusError(answer, 0)
}

func parsePart(text string) Part {
	var stored struct {
		Part
		Created int64
	}
	readLine(text, &stored)
	stored.Tenant, stored.CreatedAt = store.Unescape(stored.Tenant), timeAt(stored.Created)
	return stored.Part
}
