package metrics

import (
	"reflect"
	"testing"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store/queue"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func TestEverySpanHasAtMostSixtyStepsAndEndsNow(t *testing.T) {
	t.Parallel()
	now := noon.Add(7*time.Minute + 30*time.Second)
	for span := time.Minute; span <= 24*time.Hour; span += 37 * time.Second {
		axis := axisOf(now, span)
		covered := time.Duration(axis.steps) * axis.step
		if end := axis.start.Add(covered); axis.steps > maxSteps || covered < span || !end.After(now) || end.Sub(now) > axis.step {
			t.Fatalf("span %v gives %+v", span, axis)
		}
	}
}

func TestSamplesAreSpreadOverTheirSteps(t *testing.T) {
	t.Parallel()
	at := func(minute int, done, failed int64, queued int) queue.Sample {
		return queue.Sample{Minute: noon.Add(time.Duration(minute) * time.Minute), Done: done, Failed: failed, Queued: queued}
	}
	// One is too old, and nothing swept in the second step.
	samples := []queue.Sample{at(-1, 0, 0, 99), at(0, 100, 10, 5), at(1, 103, 10, 8), at(4, 110, 11, 2), at(5, 111, 13, 1)}
	got := timeAxis{start: noon, step: 2 * time.Minute, steps: 3}.spread("q", samples)
	want := QueueHistory{Name: "q", Done: []int64{10, 0, 1}, Failed: []int64{1, 0, 2}, Queued: []int{8, 0, 2}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
