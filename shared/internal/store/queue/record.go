package queue

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/sluiceq/sluice/shared/internal/platform/money"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

// InlineMax is the most bytes of input, or of result, that Redis should hold. More belongs in the blob store.
const InlineMax = 16 << 10

var (
	// A priority is stored as its position here.
	priorities = []job.Priority{job.High, job.Normal, job.Low}
	// states gives the state of each stage of lua/lib/life.lua.
	states = map[string]job.State{
		"held": job.Queued, "in_lane": job.Queued, "admitted": job.Queued, "suspended": job.Queued,
		"running": job.Running, "done": job.Done, "failed": job.Failed, "cancelled": job.Cancelled,
	}
)

// NewID makes an id that cannot be guessed and sorts by the time it was made.
func NewID() string { return ulid.MustNew(ulid.Now(), rand.Reader).String() }

// OutcomeUnknown is the error's code of a job that may have had its effect, and was not to be repeated.
const OutcomeUnknown = "outcome_unknown"

// Spec is what Go keeps with a job that no script needs.
type Spec struct {
	IdempotencyKey string       `json:"idempotency_key,omitempty"`
	OrderKey       string       `json:"order_key,omitempty"`
	Delay          job.Duration `json:"delay,omitempty"`
	RunAt          time.Time    `json:"run_at,omitzero"`
	CustomID       string       `json:"custom_id,omitempty"`
	// OwnTimeout says that the caller chose the timeout, so running into it is not the provider's fault.
	OwnTimeout bool `json:"own_timeout,omitempty"`
	// OwnScope says that a tenant's key submitted it. The tenant's secret then signs its callback.
	OwnScope bool `json:"own_scope,omitempty"`
	// BackendInput says that a backend has since replaced the input of such a job.
	BackendInput bool `json:"backend_input,omitempty"`
	// BaseURL is the API's address as the submitter used it, if the input has references that may become links.
	BaseURL string `json:"base_url,omitempty"`
	// ForStandIn says that it was accepted for the built-in echo provider.
	ForStandIn bool `json:"for_stand_in,omitempty"`
	// Economy says that it is the loader or a line of an economy batch.
	Economy bool `json:"economy,omitempty"`
	// InputBlob is the key of an input that is not in the record.
	InputBlob string `json:"input_blob,omitempty"`
	// Name is the job's own in its graph.
	Name string `json:"name,omitempty"`
	// Names gives the ids of the parents that the input calls by their names in a graph.
	Names  map[string]string `json:"names,omitempty"`
	SaveTo job.SaveTo        `json:"save_to,omitzero"`
	// Stores are those of the key that submitted it, if that names any.
	Stores   []string          `json:"stores,omitzero"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

// Output says where the blobs of a done job are.
type Output struct {
	// ResultBlob is the key of a result that is not in the record.
	ResultBlob string `json:"result_blob,omitempty"`
	// FileBlob is the key of the file that the job saved.
	FileBlob string `json:"file_blob,omitempty"`
	// PublicURL serves its copy in a store.
	PublicURL string `json:"public_url,omitempty"`
}

// RouteStep is one provider of a job's route.
type RouteStep struct {
	Queue       string
	Model       string
	Timeout     time.Duration
	MaxAttempts int
	MaxWait     time.Duration
}

// optional is the third line of a job's state, with those fields of lua/lib/job.lua that Go writes or reads.
type optional struct {
	FailIfLost  bool              `json:"fail_if_lost,omitempty"`
	OwnKeep     bool              `json:"own_keep,omitempty"`
	Order       string            `json:"order,omitempty"`
	Dedupe      string            `json:"dedupe,omitempty"`
	DedupeMode  DedupeMode        `json:"dedupe_mode,omitempty"`
	Fingerprint string            `json:"fingerprint,omitempty"`
	After       []string          `json:"after,omitempty"`
	Gathers     bool              `json:"gathers,omitempty"`
	Refers      bool              `json:"refers,omitempty"`
	Files       []string          `json:"files,omitempty"`
	Callback    string            `json:"callback,omitempty"`
	OwnScope    bool              `json:"own_scope,omitempty"`
	Trace       string            `json:"trace,omitempty"`
	Traced      bool              `json:"traced,omitempty"`
	Route       []storedRouteStep `json:"route,omitempty"`
	Tokens      int               `json:"tokens,omitempty"`
	Prompt      int               `json:"prompt,omitempty"`
	OpenAnswers int               `json:"open_answers,omitempty"`
	Model       string            `json:"model,omitempty"`
	MaxCost     *money.Amount     `json:"max_cost,omitempty,string"`
	ChoseNormal bool              `json:"chose_normal,omitempty"`
	Bytes       int               `json:"bytes,omitempty"`
	ReplyBytes  int               `json:"reply_bytes,omitempty"`
	Folder      string            `json:"folder,omitempty"`
	Reserved    string            `json:"reserved,omitempty"`
	Loads       bool              `json:"loads,omitempty"`
	LineQueues  []string          `json:"line_queues,omitempty"`
	Batch       string            `json:"batch,omitempty"`
	Line        int               `json:"line,omitempty"`
	Economy     int               `json:"economy,omitempty"`
	LiveAfter   int64             `json:"live_after,omitempty"`

	Step         int             `json:"step,omitempty"`
	Spent        int             `json:"spent,omitempty"`
	Attempts     []storedAttempt `json:"attempts,omitempty"`
	Code         string          `json:"code,omitempty"`
	Message      string          `json:"message,omitempty"`
	Param        string          `json:"param,omitempty"`
	ProviderCode string          `json:"provider_code,omitempty"`

	FreeRetries *job.FreeRetries `json:"free_retries,omitempty"`
	Blocked     bool             `json:"blocked,omitempty"`
	Saved       string           `json:"saved,omitempty"`
	Call        storedCall       `json:"call,omitzero"`
	Money       money.Sum        `json:"money,omitzero"`
	ToWeigh     bool             `json:"to_weigh,omitempty"`
	Part        string           `json:"part,omitempty"`
	ViaBatch    bool             `json:"via_batch,omitempty"`
	WaitSince   int64            `json:"wait_since,omitempty"`

	Parent    string    `json:"parent,omitempty"`
	StepCount int       `json:"step_count,omitempty"`
	Signals   *struct{} `json:"signals,omitempty"`
	Round     int       `json:"round,omitempty"`
	File      string    `json:"file,omitempty"`
}

type storedRouteStep struct {
	Queue       string `json:"queue"`
	Model       string `json:"model,omitempty"`
	Timeout     int64  `json:"timeout"`
	MaxAttempts int    `json:"max_attempts"`
	MaxWait     int64  `json:"max_wait,omitempty"`
}

// Record is a stored job. Its Input and Result are nil where they are in the blob store.
type Record struct {
	job.Job
	Spec   Spec
	Output Output
	// Spent is how many attempts have counted against MaxAttempts.
	Spent int
	// Model is the model of its route's present step, or empty.
	Model string
	// Route is as NewJob has it.
	Route []RouteStep
	// Money is behind its Cost.
	Money money.Sum
	// ToWeigh is what its reservation went by, if the parents' results in its input may have changed that.
	ToWeigh *Weight
	// Files are the ids of the uploads that it reads.
	Files []string
	// Trace is the traceparent of its submit, and Traced says that spans of it are recorded.
	Trace  string
	Traced bool
	// WaitSince is when a traced job's last wait began: for one with a ticket, its admission. Zero means at its creation.
	WaitSince time.Time
	// SavedFile is the key that some remote attempt was last given for its file.
	SavedFile string
	// StepCount is how many durable steps it has, and KeptFile the key of the file that it had saved by the last.
	StepCount int
	KeptFile  string
	// Part is the one whose answer it would take, and ViaBatch says that its outcome came from one.
	Part     string
	ViaBatch bool
	// Damaged says that a part which only Go reads could not be read.
	Damaged bool

	// seq is its position in its queue, and line that in its batch.
	seq, line   int64
	ticket      Ticket
	ownKeep     bool
	blocked     bool
	dedupe      string
	round       int
	hasStepsKey bool
	// archivedSteps is as stored has it.
	archivedSteps string
}

// Deleted stands for a job that is gone, among others that are not.
func Deleted(id string) *Record {
	return &Record{Job: job.Job{ID: id, State: job.Cancelled, Error: &job.Error{Code: "deleted", Message: "the job was deleted"}}}
}

// stored is a job as its keys have it. A part that it lacks is empty.
type stored struct {
	id string
	// state is the three lines of lua/lib/job.lua.
	state string
	// request is Spec, a newline and the input. result is Output, a newline and the result.
	request, result  string
	progress, replay string
	// steps is only read for the archive. It is the fields and values of their hash, as a JSON list.
	steps string
}

// cutFields fills fields from a line of a state, and says whether it had that many.
func cutFields(line string, fields []string) (whole bool) {
	for i := range fields {
		var more bool
		if fields[i], line, more = strings.Cut(line, "|"); more == (i == len(fields)-1) {
			return false
		}
	}
	return true
}

// parse leaves the input and the result unchecked.
func (s stored) parse() Record {
	first, rest, _ := strings.Cut(s.state, "\n")
	second, third, _ := strings.Cut(rest, "\n")
	var moving [8]string
	var policy [9]string
	if !cutFields(first, moving[:]) || !cutFields(second, policy[:]) || states[moving[0]] == "" || uint64(integer(policy[3])) >= uint64(len(priorities)) {
		return Record{Job: job.Job{ID: s.id}, Damaged: true}
	}
	spec, input, _ := strings.Cut(s.request, "\n")
	output, result, _ := strings.Cut(s.result, "\n")

	r := Record{seq: integer(moving[1]), ticket: Ticket(moving[4])}
	extra := lineOf[optional](third, &r.Damaged)
	r.Spec, r.Output = lineOf[Spec](spec, &r.Damaged), lineOf[Output](output, &r.Damaged)
	r.Job = job.Job{
		ID: s.id, State: states[moving[0]], CreatedAt: timeAt(integer(moving[2])),
		StartedAt: timeAt(integer(moving[6])), FinishedAt: timeAt(integer(moving[7])),
		Request: job.Request{
			Kind: policy[0], Queue: policy[1], Tenant: store.Unescape(policy[2]), Priority: priorities[integer(policy[3])],
			Timeout: job.Duration(millis(integer(policy[5]))), MaxAttempts: int(integer(policy[6])),
			Keep: job.Duration(millis(integer(policy[7]))), Deadline: job.Duration(millis(integer(policy[8]))),
			IdempotencyKey: r.Spec.IdempotencyKey, OrderKey: r.Spec.OrderKey, RunAt: r.Spec.RunAt, Delay: r.Spec.Delay,
			IfLost: job.RetryIfLost, After: extra.After, CallbackURL: extra.Callback, SaveTo: r.Spec.SaveTo, Input: rawJSON(input),
			MaxCostUSD: money.InUSD(extra.MaxCost), Metadata: r.Spec.Metadata,
		},
		Result: rawJSON(result), Batch: extra.Batch, CustomID: r.Spec.CustomID, Cost: extra.Money.Shown(),
	}
	r.line, r.ownKeep, r.dedupe = int64(extra.Line), extra.OwnKeep, extra.Dedupe
	r.FreeRetries, r.blocked, r.Part, r.ViaBatch = extra.FreeRetries, extra.Blocked, extra.Part, extra.ViaBatch
	r.Spent, r.Files, r.Trace, r.SavedFile = extra.Spent, extra.Files, extra.Trace, extra.Saved
	r.Traced, r.WaitSince = extra.Traced, timeAt(extra.WaitSince)
	r.Parent, r.StepCount, r.KeptFile, r.round, r.archivedSteps = extra.Parent, extra.StepCount, extra.File, extra.Round, s.steps
	r.hasStepsKey = extra.StepCount > 0 || extra.Signals != nil
	r.Spec.OwnScope = r.Spec.OwnScope || extra.OwnScope // A callback, which a script makes, has no Spec.
	r.Attempts, r.Money = attemptsOf(r.Job, moving[5], extra), extra.Money
	if extra.ToWeigh {
		r.ToWeigh = &Weight{extra.Prompt, extra.Model}
	}
	if extra.FailIfLost {
		r.IfLost = job.FailIfLost
	}
	if extra.Code != "" {
		r.Error = &job.Error{Code: extra.Code, Message: extra.Message, Param: extra.Param, ProviderCode: extra.ProviderCode}
	}
	for _, step := range extra.Route {
		r.Route = append(r.Route, RouteStep{step.Queue, step.Model, millis(step.Timeout), step.MaxAttempts, millis(step.MaxWait)})
	}
	if extra.Step > 0 && extra.Step <= len(extra.Route) {
		r.Model = extra.Route[extra.Step-1].Model
	}
	return r
}

// parseView reads what lua/lib/view.lua gives.
func parseView(view reply) Record { return parseViewWith(view, view.text(5)) }

func parseViewWith(view reply, request string) Record {
	r := stored{id: view.text(0), state: view.text(1), request: request, result: view.text(6), progress: view.text(7)}.show()
	if reason := view.text(2); reason != "" {
		r.Waiting = &job.Waiting{Reason: job.Reason(reason), Until: view.time(3), Behind: view.text(8), Limit: view.text(9)}
		if ahead := view.number(4); ahead >= 0 {
			r.Waiting.Ahead = &ahead
		}
	}
	return r
}

// show is parse for a record that a caller will see.
func (s stored) show() Record {
	r := s.parse()
	if s.progress != "" && r.State == job.Done {
		r.Progress = 1
	} else if s.progress != "" {
		r.Progress, _ = strconv.ParseFloat(s.progress, 64)
	}
	for _, payload := range []*json.RawMessage{&r.Input, &r.Result} {
		if *payload != nil && !json.Valid(*payload) {
			*payload, r.Damaged = nil, true
		}
	}
	return r
}

func readLine(line string, into any) bool {
	return line == "" || json.Unmarshal([]byte(line), into) == nil
}

// lineOf is readLine that allocates nothing for an empty line, as most are.
func lineOf[T any](line string, damaged *bool) (zero T) {
	if line == "" {
		return zero
	}
	var value T
	*damaged = !readLine(line, &value) || *damaged
	return value
}

func rawJSON(line string) json.RawMessage {
	if line == "" {
		return nil
	}
	return json.RawMessage(line)
}

// writeLine gives value as JSON, or nothing where none of its fields is set.
func writeLine[T any](value T) string {
	if reflect.ValueOf(&value).Elem().IsZero() {
		return ""
	}
	text, err := strictjson.Encode(value)
	if err != nil {
		panic(err) // Only this package's plain structs come here.
	}
	if string(text) == "{}" {
		return ""
	}
	return string(text)
}

func priorityPlace(priority job.Priority) int {
	return slices.Index(priorities, cmp.Or(priority, job.Normal))
}
