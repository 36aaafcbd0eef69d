package queue

import (
	"strings"

	"github.com/sluiceq/sluice/shared/internal/platform/money"
	"github.com/sluiceq/sluice/shared/job"
)

type storedAttempt struct {
	Started  int64      `json:"started"`
	Finished int64      `json:"finished"`
	Queue    string     `json:"queue"`
	Owner    string     `json:"owner"`
	Code     string     `json:"code"`
	Message  string     `json:"message"`
	Call     storedCall `json:"call"`
}

// storedCall is an attempt's call to a provider.
type storedCall struct {
	Cost      *money.Amount `json:"cost,string"`
	ID        string        `json:"id"`
	Estimated bool          `json:"estimated"`
}

// attemptsOf adds to the failed attempts the one that is running or succeeded,
// which the state's first line describes.
func attemptsOf(j job.Job, owner string, extra optional) []job.Attempt {
	attempts := make([]job.Attempt, 0, len(extra.Attempts)+1)
	for _, a := range extra.Attempts {
		lost := money.Sum{Cost: a.Call.Cost}
		if lost.Cost != nil {
			lost.Wasted = *lost.Cost
		}
		attempts = append(attempts, job.Attempt{
			StartedAt: timeAt(a.Started), FinishedAt: timeAt(a.Finished), Queue: a.Queue, RequestID: requestIDOf(a.Owner),
			Error: &job.Error{Code: a.Code, Message: a.Message}, ProviderRequestID: a.Call.ID, Estimated: a.Call.Estimated, Cost: lost.Shown(),
		})
	}
	if j.State == job.Running || j.State == job.Done {
		attempts = append(attempts, job.Attempt{
			StartedAt: j.StartedAt, FinishedAt: j.FinishedAt, Queue: j.Queue, RequestID: requestIDOf(owner),
			ProviderRequestID: extra.Call.ID, Estimated: extra.Call.Estimated, Cost: money.Sum{Cost: extra.Call.Cost}.Shown(),
		})
	}
	return attempts
}

func requestIDOf(owner string) string {
	_, requestID, _ := strings.Cut(owner, " ")
	return requestID
}
