package queue

import (
	"github.com/sluiceq/sluice/shared/internal/platform/money"
	"github.com/sluiceq/sluice/shared/job"
)

// The jobs that lua/lib/notify.lua makes, with 12 attempts of 30 s each and a deadline of two days.
const (
	CallbackKind = "webhook.callback"
	AlertKind    = "webhook.alert"
)

// GraphKind is that of the job which stands for a graph with a callback. It ends once all its parents have, as the first that is not done did.
const GraphKind = "webhook.graph"

// LoaderKind is that of the job which loads a batch.
const LoaderKind = "batch.load"

// Callback is the input of a CallbackKind job. That job keeps its subject from
// expiring, but the subject may have been retried since.
type Callback struct {
	URL string `json:"url"`
	// OwnScope picks the secret of the job's tenant over the shared one.
	OwnScope bool `json:"own_scope"`
	// Subject is the id of the job or batch that ended, in State, at FinishedMS.
	Subject    string `json:"subject"`
	State      string `json:"state"`
	FinishedMS int64  `json:"finished"`
	job.Error
}

// Alert is the input of an AlertKind job: the failures between two times, or else Budget.
type Alert struct {
	SinceMS int64        `json:"since"`
	SentMS  int64        `json:"sent"`
	Groups  []AlertGroup `json:"groups"`
	Budget  *BudgetAlert `json:"budget"`
}

// BudgetAlert says that a tenant has reached Percent of its daily or monthly budget.
type BudgetAlert struct {
	// Tenant is as store.Escape gives it.
	Tenant  string       `json:"tenant"`
	Period  string       `json:"period"`
	Percent int          `json:"percent"`
	Spent   money.Amount `json:"spent,string"`
	Of      money.Amount `json:"of,string"`
	EndsMS  int64        `json:"ends"`
}

// AlertGroup counts the jobs of one queue that failed with one code.
type AlertGroup struct {
	Queue string `json:"queue"`
	Code  string `json:"code"`
	Count int    `json:"count"`
}
