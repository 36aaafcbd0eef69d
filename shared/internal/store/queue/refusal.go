package queue

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
)

// Refusal is a script's answer that it changed nothing, and why.
type Refusal struct {
	Reason RefusalReason
	// Detail is what the reason's comment says.
	Detail string
	// Index is the refused job's position in a call that took several.
	Index int
}

// RefusalReason is the name that a script gives its refusal.
type RefusalReason string

// The refusals. Each comment gives the Detail.
const (
	KeyConflict   RefusalReason = "key_conflict"   // the job that has the key
	NoParent      RefusalReason = "no_parent"      // the id in After
	NoFile        RefusalReason = "no_file"        // the id in Files
	NeverFits     RefusalReason = "never_fits"     // the queue's tokens per minute
	Quota         RefusalReason = "quota"          // ms until the quota starts afresh
	Backlog       RefusalReason = "backlog"        // the queue
	TenantBacklog RefusalReason = "tenant_backlog" // the queue
	BatchClosed   RefusalReason = "batch_closed"
	Carrying      RefusalReason = "carrying"
	StaleTick     RefusalReason = "stale_tick"
	WrongState    RefusalReason = "wrong_state"   // the state
	NotRetryable  RefusalReason = "not_retryable" // why not

	BudgetSpent        RefusalReason = "budget"            // ms until the period turns
	ModelNotAllowed    RefusalReason = "model_not_allowed" // the message, as for those below
	PriorityNotAllowed RefusalReason = "priority_not_allowed"
	NoPrice            RefusalReason = "no_price"
	NoOutputLimit      RefusalReason = "no_output_limit"
	OverBudget         RefusalReason = "over_budget"

	NameTaken       RefusalReason = "name_taken"  // the type of the step that has it
	AfterCycle      RefusalReason = "after_cycle" // the id in After
	OrderCycle      RefusalReason = "order_cycle"
	SignalConflict  RefusalReason = "signal_conflict"
	TooManySteps    RefusalReason = "too_many_steps" // the limit, as for those below
	StepsTooLarge   RefusalReason = "steps_too_large"
	TooManyChildren RefusalReason = "too_many_children"
	TooDeep         RefusalReason = "too_deep"
	TooManySignals  RefusalReason = "too_many_signals"
)

func (r *Refusal) Error() string {
	switch r.Reason {
	case KeyConflict:
		return "the idempotency key belongs to job " + r.Detail + ", whose request differs"
	case NoParent:
		return "there is no job or batch " + r.Detail
	case NoFile:
		return "there is no file " + r.Detail
	case NeverFits:
		return "the request needs more tokens than its queue's " + r.Detail + " a minute"
	case Quota:
		return "the tenant has used up its tokens for today (UTC)"
	case BudgetSpent:
		return "the tenant's budget is spent, until it is raised or its period turns"
	case Backlog:
		return fmt.Sprintf("queue %q is at its max_backlog", r.Detail)
	case TenantBacklog:
		if r.Detail == LoadersQueue {
			return "the tenant has as many batches waiting to be loaded as it may: see tenant_backlog of queue \"batch\""
		}
		return fmt.Sprintf("the tenant is at its tenant_backlog in queue %q", r.Detail)
	case BatchClosed:
		return "the batch takes no more lines"
	case Carrying:
		return "a carrier has a provider's batch to end and files to delete: cancel the batch that its input names"
	case StaleTick:
		return "the schedule has already fired for this time"
	case WrongState:
		return "its state is " + r.Detail
	case NameTaken:
		return "is that of an earlier step, whose type is " + r.Detail
	case AfterCycle:
		return r.Detail + " cannot end before the job that calls this one, so they would wait for each other"
	case OrderCycle:
		return "is held by a job that cannot end before the one that calls this, so they would wait for each other"
	case SignalConflict:
		return "the idempotency key was sent with another payload"
	default:
		return r.Detail
	}
}

// IsOfPlan reports whether the tenant's plan, or a max_cost, rules the job out however long it waits.
func (r *Refusal) IsOfPlan() bool {
	return slices.Contains([]RefusalReason{ModelNotAllowed, PriorityNotAllowed, NoPrice, NoOutputLimit, OverBudget}, r.Reason)
}

// RetryAfter is how long to wait where waiting can mend the refusal, and else zero.
func (r *Refusal) RetryAfter() time.Duration {
	switch r.Reason {
	case Quota, BudgetSpent:
		return millis(integer(r.Detail))
	case Backlog, TenantBacklog:
		return 5 * time.Second
	default:
		return 0
	}
}

// statusError reads a script's {status, detail}.
func statusError(answer reply, index int) error {
	switch status := answer.text(0); status {
	case "ok", "done", "suspended", "created", "repeated", "skipped":
		return nil
	case "not_found", "stale":
		return store.ErrNotFound
	case "full":
		return store.ErrFull
	case "archived":
		return inBundle(answer.text(1))
	default:
		return &Refusal{Reason: RefusalReason(status), Detail: answer.text(1), Index: index}
	}
}
