package webhooks

import (
	"encoding/json"

	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

type (
	jobCallback   = message[jobEvent, jobEnding]
	batchCallback = message[batchEvent, batchEnding]
	graphCallback = message[graphEvent, graphEnding]

	jobEvent   string
	batchEvent string
	graphEvent string
)

func (jobEvent) Choices() []string { return []string{"job.done", "job.failed", "job.cancelled"} }
func (batchEvent) Choices() []string {
	return []string{"batch.done", "batch.cancelled", "batch.rejected"}
}
func (graphEvent) Choices() []string {
	return []string{"graph.done", "graph.failed", "graph.cancelled"}
}

// ending says how a job, a batch or a graph ended.
type ending struct {
	ID     string     `json:"id"`
	Tenant string     `json:"tenant"`
	State  string     `json:"state"`
	Error  *job.Error `json:"error,omitempty"`
	job.Cost
}

type jobEnding struct {
	ending
	Kind           string            `json:"kind,omitempty"`
	IdempotencyKey string            `json:"idempotency_key,omitempty"`
	Batch          string            `json:"batch,omitempty"`
	CustomID       string            `json:"custom_id,omitempty"`
	Metadata       map[string]string `json:"metadata,omitempty"`
	Result         json.RawMessage   `json:"result,omitempty" doc:"A done job's, of up to 16 KiB, which a graph's jobs share. Its url is signed afresh for each delivery"`
	ResultOmitted  bool              `json:"result_omitted,omitempty" doc:"The result is too large for this message, or was stored while Redis was full: read the job"`
}

type batchEnding struct {
	ending
	Counts *queue.Counts `json:"counts,omitempty" doc:"Absent if it has been retried since"`
}

type graphEnding struct {
	ending
	IdempotencyKey string               `json:"idempotency_key,omitempty"`
	Jobs           map[string]jobEnding `json:"jobs" doc:"By name, as they are at this delivery"`
}
