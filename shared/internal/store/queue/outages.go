package queue

import (
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

// A provider is silent once its calls have gone unanswered for this long, and for so many of its usual calls.
const (
	leastSilence   = 15 * time.Second
	callsOfSilence = 4
)

// Outage is a provider's trouble, for as long as jobs suffer from it or its circuit is open.
type Outage struct {
	Sign  string    `json:"sign" enum:"circuit_open,failing,silent" doc:"failing: its latest calls have failed, though no circuit is open. silent: it has taken calls, and answered none for far longer than usual"`
	Since time.Time `json:"since,omitzero" doc:"When the first call began that failed or is unanswered. Absent for a circuit that an earlier release opened"`
	Cause string    `json:"cause,omitempty" doc:"The error code of the calls that fail"`
}

// Hold is one reason why some of a queue's jobs wait.
type Hold struct {
	job.Waiting
	Tenant string `json:"tenant,omitempty" doc:"Whose limit or budget it is"`
}

func parseHolds(holds reply) (parsed []Hold) {
	for i := range holds {
		hold := holds.list(i)
		parsed = append(parsed, Hold{job.Waiting{Reason: job.Reason(hold.text(0)), Until: hold.time(1), Limit: hold.text(2)}, store.Unescape(hold.text(3))})
	}
	return parsed
}

// outageOf reads the signs that lua/status.lua gives.
func outageOf(status Status, signs reply) *Outage {
	failingSince, cause, silentSince, silentFor := signs.time(0), signs.text(1), signs.time(2), signs.duration(3)
	switch {
	case status.Circuit.Open:
		return &Outage{Sign: "circuit_open", Since: failingSince, Cause: status.Circuit.Cause}
	case cause != "" && (status.SlotsUsed > 0 || status.OldestWait > 0):
		return &Outage{Sign: "failing", Since: failingSince, Cause: cause}
	case silentFor >= max(leastSilence, callsOfSilence*signs.duration(4)):
		return &Outage{Sign: "silent", Since: silentSince}
	}
	return nil
}
