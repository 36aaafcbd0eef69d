package events_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sluiceq/sluice/shared/internal/events"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// read gives the events that a reader gets after id, as the store would feed it.
func read(deltas []queue.Delta, id string) []events.Event {
	at, number := events.After(id), 0
	_, _ = fmt.Sscanf(at.Cursor, "7-%d", &number) // No cursor is the start.
	unread := slices.DeleteFunc(slices.Clone(deltas), func(delta queue.Delta) bool { return delta.Number <= number })
	list, _ := at.Advance(queue.Update{Record: queue.Record{Job: job.Job{State: job.Running}}, Deltas: unread})
	return list
}

func textOf(t *testing.T, list []events.Event) (text string) {
	for _, event := range list {
		delta, _ := event.Data.(events.Delta)
		if text += delta.Text; !utf8.ValidString(delta.Text) || len(delta.Text) > 5000 {
			t.Fatalf("the delta %s has %d bytes, or half a character", event.ID, len(delta.Text))
		}
	}
	return text
}

func TestResumingAfterAnyEventLeavesNoGapAndNoRepeat(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 30 {
		var deltas []queue.Delta
		whole := ""
		for number := 1; number < 9; number += 1 + random.IntN(2) { // A full Redis skips numbers.
			text := strings.Repeat([]string{"a", "é", "한", "🙂"}[random.IntN(4)], []int{0, 1, 2500, 5000, 5001}[random.IntN(5)])
			deltas, whole = append(deltas, queue.Delta{Number: number, Cursor: fmt.Sprint("7-", number), Text: text}), whole+text
		}
		all := read(deltas, "")
		for i, event := range all {
			if got := textOf(t, all[:i+1]) + textOf(t, read(deltas, event.ID)); got != whole {
				t.Fatalf("resuming after %s gives %d bytes of %d", event.ID, len(got), len(whole))
			}
		}
	}
}

func TestAnIDThatWasNeverGivenIsTheStart(t *testing.T) {
	for _, id := range []string{"", "0", "7", "7-1.", "7-1.x", "7-1\n", "-1-1", "7-1@", strings.Repeat("9", 16) + "-1"} {
		if at := events.After(id); at != (events.Position{}) {
			t.Errorf("%q is %+v", id, at)
		}
	}
}
