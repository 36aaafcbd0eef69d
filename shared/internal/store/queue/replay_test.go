package queue

import (
	"crypto/rand"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
)

func (r *rig) replayed(id, cursor string) (deltas []Delta, reset bool) {
	r.t.Helper()
	for update, err := range r.Follow(background, store.AnyTenant, id, cursor) {
		r.must(err)
		deltas, reset = append(deltas, update.Deltas...), reset || update.Reset
	}
	return deltas, reset
}

func TestFinishedStreamReplaysTheSameFromAnyCursor(t *testing.T) {
	onEachServer(t, func(r *rig) {
		for _, chunk := range []func() string{func() string { return "" }, func() string { return strconv.Quote(rand.Text()) }} {
			a := r.takeOnly(r.submit(NewJob{Input: bulky}))
			var deltas []Delta
			for number := 1; number <= 2*deltasPerRead; number++ {
				// A gap, and half a character.
				deltas = append(deltas, Delta{Number: number + number/700, Text: []string{"word ", "\xed\x95"}[number%2], Chunk: rawJSON(chunk())})
			}
			result := []byte(strconv.Quote(strings.Repeat("word ", deltasPerRead)))
			r.must(a.worker.Report(background, []Report{{Ticket: a.ticket, Deltas: deltas}}))
			a.end(Outcome{Result: result, Streamed: true})
			live, _ := r.replayed(a.ID, "")
			r.equal([]int{len(live), r.archiveAll()}, []int{len(deltas), 0})

			r.pass(time.Second)
			d := r.dump()
			r.equal([]bool{slices.Contains(d.keys, "events:"+a.ID), len(d.texts["replay:"+a.ID]) > len(result)}, []bool{false, false})
			for range 2 {
				for cursor, want := range map[string][]any{"": {live, false}, live[800].Cursor: {live[801:], false}, "1-5": {live, true}} {
					got, reset := r.replayed(a.ID, cursor)
					r.equal([]any{got, reset}, want)
				}
				r.archiveAll()
			}
		}
		r.equal(r.inRedis(), 0)
		r.checkMemoryReturns()
	})
}

func TestRetryForgetsTheFailedAttemptsReplay(t *testing.T) {
	onEachServer(t, func(r *rig) {
		a := r.takeOnly(r.submit(NewJob{}))
		r.must(a.worker.Report(background, []Report{{Ticket: a.ticket, Deltas: []Delta{{Number: 1, Text: "half"}}}}))
		a.fail(Failure{Permanent: true})
		r.pass(time.Second)
		deltas, _ := r.replayed(a.ID, "")
		r.equal(deltas[0].Text, "half")

		_, err := r.Retry(background, store.AnyTenant, a.ID)
		r.must(err)
		r.drain()
		deltas, reset := r.replayed(a.ID, deltas[0].Cursor)
		r.equal([]any{len(deltas), reset}, []any{0, true})
		r.checkMemoryReturns()
	})
}
