package main

// breach is one way to break the guarantees. The checker finds each from outside: from what the client, the
// provider and the callbacks' receiver saw, and from the record of which invocations were killed or frozen.
type breach string

const (
	// lost is an accepted job that was not found before it could have expired.
	lost breach = "Lost"
	// stuck is a job that is not final once nothing has moved for as long as patience.
	stuck breach = "Stuck"
	// twoOutcomes is a final state or result that differs between two readings or a callback,
	// or an attempt that was given up as lost and then ended the job after all.
	twoOutcomes breach = "With two outcomes"
	// duplicated shows as a call that came from another job than the accepted one.
	duplicated breach = "Stored twice under one idempotency key"
	// wrongResult is a result that is not the answer to one of the job's own unspoiled calls.
	wrongResult breach = "Done with a result that is not a whole answer to it"
	// unexplained is a repeat that traceRepeats finds no cause for. Each call but one needs its own: the
	// provider spoiled it, or its worker was killed, stopped or frozen past its lease before the next began.
	unexplained breach = "Run again with no fault to explain it"
	// repeatedOnce is a second call that the provider worked on. A 429 or a 500 is a known outcome, and may be retried.
	repeatedOnce breach = "Run again despite `if_lost: fail`"
	// overpaid counts one provider's calls, leaving out up to freeDeaths whose workers were lost.
	overpaid breach = "Worked on more often than `max_attempts`"
	// miscounted is usage with fewer requests than the provider worked on, or more than there were attempts
	// that it did not refuse, or with tokens that are not its counts plus the estimates.
	miscounted breach = "Tenants whose usage is not what the provider saw"
	// mischarged is an attempt that is not marked as estimated and did not cost what its count comes to, or a job whose cost
	// is not its attempts'. It is also a tenant whose cost is off by a billionth of a dollar, whose waste is not
	// all but its done jobs' answers, whose account differs, or that has a reservation left.
	mischarged breach = "Jobs or tenants whose cost is not what the counts come to"
	// overspent is read from the one tenant whose budget rationMoney keeps nearly spent.
	overspent breach = "Readings at which spent plus reserved was over the budget"
	// heldOut is a round in which no good job was called before the bad ones met their deadline.
	heldOut breach = "Rounds in which bad jobs held good ones out"
	// dearer is a job that went to its fallback with attempts left at a sound provider.
	dearer breach = "Sent to the fallback by another's failures"
	// needless is a failed attempt, a failure or a cancellation that goes back to neither a fault nor the request.
	needless breach = "With a failed attempt or an ending that has no cause"
	// early is a call before the job's delay, its parent's end or its turn in an order key.
	early breach = "Run before its delay, its parent or its turn"
	// badCallback goes by the deliveries' webhook-id, so a repeated delivery is none.
	badCallback breach = "With no callback, or two different ones"
	// unread proves nothing either way, so it fails the run.
	unread breach = "Expired before its outcome was read"
	// limitExceeded is measured at the provider: more calls at once than a queue or a tenant may have, or more than the rate allows.
	limitExceeded breach = "Limits exceeded"
	// keyLeft is any key but a lastingKey, once every job has expired.
	keyLeft breach = "Keys left after expiry"
	// blobLeft is looked for after hurryTrash.
	blobLeft breach = "Blobs left after expiry"
	// mishap is a function that crashed or timed out by itself, a 5xx other than 503, or a 4xx to a valid request.
	mishap breach = "Crashes and wrong answers of the API"
)

var breaches = []breach{
	lost, stuck, twoOutcomes, duplicated, wrongResult, unexplained, repeatedOnce, overpaid, miscounted, mischarged, overspent, heldOut, dearer,
	needless, early, badCallback, unread, limitExceeded, keyLeft, blobLeft, mishap,
}
