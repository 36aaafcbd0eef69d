package queue

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/platform/money"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

// NewJob is a valid job with every default filled in.
type NewJob struct {
	// ID is made before the call, so that sending it twice makes one job.
	ID                  string
	Kind, Queue, Tenant string
	Priority            job.Priority
	CPUBound, Remote    bool
	Timeout, Deadline   time.Duration
	MaxAttempts         int
	FailIfLost          bool
	// Keep is for a done or cancelled job. With OwnKeep it holds for a failed one too.
	Keep    time.Duration
	OwnKeep bool

	// Input is JSON on one line, or nil where Spec.InputBlob has it.
	Input json.RawMessage
	// BlobBytes is the size of that blob. Refers says that the input takes in its parents' results.
	BlobBytes int
	Refers    bool
	// Spec also gives the job's order key and when it is due.
	Spec   Spec
	Dedupe Dedupe
	// After are the jobs and batches that it waits for. Files are the uploads that it reads.
	After, Files []string

	CallbackURL string
	// Trace and Traced are as in Record.
	Trace  string
	Traced bool

	// Route is empty unless the job may fall back, or runs under another model's name.
	Route []RouteStep
	// ReplyBytes is the room that its worker must have for a large reply.
	ReplyBytes int
	// Tokens is an LLM job's estimate, of which PromptTokens is the prompt's. Model is the one that its input names.
	Tokens, PromptTokens int
	Model                string
	// These are as in provider.Plan.
	OpenAnswers, BatchItems int
	BatchShare              float64
	// MaxCost holds for it and its children, or for a loader's batch.
	MaxCost *money.Amount

	// Folder holds the job's blobs, and is set if it has any yet. Reserved is the
	// folder within it that was given to ReserveFolder.
	Folder, Reserved string
	// LoadsBatch makes the job a batch's loader, and creates that batch.
	LoadsBatch bool
	// LineQueues must have room in their backlogs for a batch to be accepted.
	LineQueues []string
	// LiveAfter is that of a loader's batch, or zero.
	LiveAfter time.Duration
	// Fault is the message that a job of BadLineKind fails with.
	Fault string

	batch string
	line  int
}

// Dedupe ties a job to a key for as long as the job is kept.
type Dedupe struct {
	// Key is any text that includes its own scope. Empty means no deduplication.
	Key string
	// Fingerprint must match the earlier job's, or the key is in conflict.
	Fingerprint string
	Mode        DedupeMode
}

// DedupeMode says when a job with a known key is new after all.
type DedupeMode string

const (
	// Join always gives the earlier job.
	Join DedupeMode = ""
	// JoinUnlessFailed makes a new job if the earlier one failed or was cancelled.
	JoinUnlessFailed DedupeMode = "unless_failed"
	// Replace always makes a new job, which later submits can join.
	Replace DedupeMode = "replace"
)

// Digest is a short, fixed-size stand-in for some texts, safe in keys.
func Digest(texts ...string) string {
	hash := sha256.New()
	for _, text := range texts {
		hash.Write([]byte(strconv.Itoa(len(text)) + ":" + text))
	}
	return base64.RawURLEncoding.EncodeToString(hash.Sum(nil)[:18])
}

// arguments spells the job as lua/submit.lua takes it.
func (j NewJob) arguments(wantView bool) []any {
	class, due, view := IO, "", ""
	if j.Remote {
		class = remote
	} else if j.CPUBound {
		class = CPU
	}
	if j.Spec.Delay > 0 {
		due = "+" + millisText(time.Duration(j.Spec.Delay))
	} else if !j.Spec.RunAt.IsZero() {
		due = strconv.FormatInt(j.Spec.RunAt.Add(time.Millisecond-1).UnixMilli(), 10)
	}
	if wantView {
		view = "1"
	}
	policy := strings.Join([]string{
		j.Kind, j.Queue, store.Escape(j.Tenant), strconv.Itoa(priorityPlace(j.Priority)), string(class),
		millisText(j.Timeout), strconv.Itoa(j.MaxAttempts), millisText(j.Keep), millisText(j.Deadline),
	}, "|")
	return []any{j.ID, policy, due, writeLine(j.optional()), j.request(), view}
}

// shortcut gives the options by which the shortcut of lua/submit.lua may store the job, or none.
// It names the fields that are only carried along.
func (j NewJob) shortcut() submitOptions {
	rest := j.optional()
	options := submitOptions{Plain: true, Key: rest.Dedupe}
	rest.Dedupe, rest.Fingerprint = "", ""
	rest.FailIfLost, rest.OwnKeep, rest.OwnScope, rest.Callback, rest.Trace, rest.Traced = false, false, false, "", "", false
	rest.Tokens, rest.Prompt, rest.OpenAnswers, rest.Model, rest.ChoseNormal = 0, 0, 0, "", false
	if j.Remote || j.Spec.Delay != 0 || !j.Spec.RunAt.IsZero() || !reflect.ValueOf(&rest).Elem().IsZero() {
		return submitOptions{}
	}
	return options
}

// GoesInBatch reports whether a line is for its provider's batch. One that waits for a time or another job runs live.
func (j NewJob) GoesInBatch() bool {
	return j.Spec.Economy && j.BatchItems > 0 && len(j.After) == 0 && j.Spec.OrderKey == "" && j.Spec.Delay == 0 && j.Spec.RunAt.IsZero()
}

func (j NewJob) request() string { return writeLine(j.Spec) + "\n" + string(j.Input) }

func (j NewJob) optional() optional {
	extra := optional{
		FailIfLost: j.FailIfLost, OwnKeep: j.OwnKeep, After: j.After, Gathers: j.Kind == GraphKind, Refers: j.Refers, Files: j.Files, Bytes: j.BlobBytes,
		Callback: j.CallbackURL, OwnScope: j.Spec.OwnScope && (j.CallbackURL != "" || j.LoadsBatch), Trace: j.Trace, Traced: j.Traced,
		ReplyBytes: j.ReplyBytes, Tokens: j.Tokens, Prompt: j.PromptTokens, Model: j.Model, Folder: j.Folder, Reserved: j.Reserved,
		Loads: j.LoadsBatch, LineQueues: j.LineQueues, Batch: j.batch, Line: j.line,
		OpenAnswers: j.OpenAnswers, MaxCost: j.MaxCost, ChoseNormal: j.Priority == job.Normal,
	}
	if j.Spec.Economy && j.LoadsBatch {
		extra.Economy, extra.LiveAfter = 1, ceilMillis(j.LiveAfter)
	} else if j.batch != "" && j.GoesInBatch() {
		extra.Economy = j.BatchItems
	}
	if j.Kind == BadLineKind {
		extra.Code, extra.Message = InvalidLine, j.Fault
	}
	if j.Spec.OrderKey != "" {
		extra.Order = Digest(j.Tenant, j.Spec.OrderKey)
	}
	if j.Dedupe.Key != "" {
		extra.Dedupe, extra.DedupeMode, extra.Fingerprint = Digest(j.Dedupe.Key), j.Dedupe.Mode, j.Dedupe.Fingerprint
	}
	for _, step := range j.Route {
		extra.Route = append(extra.Route, storedRouteStep{
			Queue: step.Queue, Model: step.Model, Timeout: ceilMillis(step.Timeout), MaxAttempts: step.MaxAttempts, MaxWait: ceilMillis(step.MaxWait),
		})
	}
	return extra
}

func millisText(d time.Duration) string { return strconv.FormatInt(ceilMillis(d), 10) }
