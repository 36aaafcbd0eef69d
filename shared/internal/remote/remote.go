// Package remote does for a remote worker what package work does around a handler:
// it gets each job's input ready, and stores progress, files and outcomes.
package remote

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

// maxJobsInCall is the most that a heartbeat or a finish may name.
const maxJobsInCall = 1000

// ErrStale means that a lease is over, or never was one.
var ErrStale = errors.New("the lease is over: the job has ended, or is another worker's")

// Call is one request of a remote worker.
type Call struct {
	Queue  *queue.Store
	Blobs  blob.Store
	Submit *submit.Service
	Links  submit.Links
	Caller submit.Caller
	// Secret signs the leases.
	Secret []byte
}

func (c Call) reader() submit.Reader { return submit.Reader{Queue: c.Queue, Blobs: c.Blobs} }

// lease is the right to one attempt. It is signed, so what it says needs no check.
type lease struct {
	ticket        queue.Ticket
	claim, worker string
	// at is its position in the request that named it.
	at int
}

func (c Call) signature(text string) string {
	mac := hmac.New(sha256.New, c.Secret)
	mac.Write([]byte("lease " + text))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:18])
}

func (c Call) seal(l lease) string {
	text := base64.RawURLEncoding.EncodeToString([]byte(string(l.ticket) + " " + l.claim + " " + l.worker))
	return text + "." + c.signature(text)
}

// unseal's errors are ErrStale, a *job.FieldError or a *submit.Forbidden.
func (c Call) unseal(token string) (lease, error) {
	if token == "" {
		return lease{}, job.Invalid("lease", "is required")
	}
	text, signature, _ := strings.Cut(token, ".")
	plain, _ := base64.RawURLEncoding.DecodeString(text)
	parts := strings.SplitN(string(plain), " ", 3)
	if !hmac.Equal([]byte(signature), []byte(c.signature(text))) || len(parts) < 3 {
		return lease{}, ErrStale
	}
	l := lease{ticket: queue.Ticket(parts[0]), claim: parts[1], worker: parts[2]}
	return l, c.Caller.MayWork("lease", l.ticket.Kind())
}

// inGroups calls do with up to queue.MaxPerCall leases of one worker at a time, and gives the tokens of those that are over.
// do says which of its own are. A bad token fails the whole call before anything is done.
func (c Call) inGroups(tokens []string, do func(worker *queue.Worker, group []lease) (over []lease, err error)) (stale []string, err error) {
	if len(tokens) > maxJobsInCall {
		return nil, job.Invalid("jobs", "has more than %d items", maxJobsInCall)
	}
	stale, byWorker := []string{}, map[string][]lease{}
	for i, token := range tokens {
		l, err := c.unseal(token)
		if l.at = i; errors.Is(err, ErrStale) {
			stale = append(stale, token)
		} else if err != nil {
			return nil, submit.Under(itemField(i), err)
		} else {
			byWorker[l.worker] = append(byWorker[l.worker], l)
		}
	}
	for name, leases := range byWorker {
		for group := range slices.Chunk(leases, queue.MaxPerCall) {
			over, err := do(c.Queue.Remote(name), group)
			if err != nil {
				return nil, err
			}
			for _, l := range over {
				stale = append(stale, tokens[l.at])
			}
		}
	}
	return stale, nil
}

func itemField(i int) string { return fmt.Sprintf("jobs[%d]", i) }

// holder gives the job of a lease that lasts. Any use of a lease starts its attempt.
func (c Call) holder(ctx context.Context, token string) (lease, *queue.Record, error) {
	l, err := c.unseal(token)
	if err != nil {
		return l, nil, err
	}
	if _, err := c.Heartbeat(ctx, Heartbeat{Jobs: []Beat{{Lease: token}}}); err != nil {
		return l, nil, err
	}
	records, err := c.Queue.Holders(ctx, []queue.Ticket{l.ticket})
	if err == nil && records[0] == nil {
		err = ErrStale
	}
	return l, records[0], err
}
