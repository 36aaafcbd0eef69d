package batches

import (
	"context"
	"errors"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
)

const (
	// roomPatience is how long a loader waits for room with its file open. It then snoozes for roomPause.
	roomPatience = 10 * time.Second
	roomPause    = 5 * time.Second
	roomPoll     = 100 * time.Millisecond
	// firstBacklogPoll doubles, up to roomPoll, while a backlog stays full.
	firstBacklogPoll = 2 * time.Millisecond
	// lastMinute is the end of an attempt, which is not spent waiting: a timeout would count against the loader.
	lastMinute = time.Minute
)

var errNoRoom = errors.New("the batch's next lines must wait for room in Redis")

func checkRoom(ctx context.Context, service *submit.Service, batchID string, paused bool) error {
	may, err := service.Queue.MayLoad(ctx, batchID, paused)
	if err == nil && !may {
		return errNoRoom
	}
	return err
}

// awaitRoom lets a batch that is larger than Redis load only as fast as its lines run.
func awaitRoom(ctx context.Context, service *submit.Service, batchID string, patience time.Duration) error {
	if patience > 0 && inLastMinute(ctx) {
		return errNoRoom
	}
	err := checkRoom(ctx, service, batchID, false)
	for began := time.Now(); errors.Is(err, errNoRoom) && time.Since(began) < patience; {
		select {
		case <-time.After(roomPoll):
			err = checkRoom(ctx, service, batchID, true)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}

func inLastMinute(ctx context.Context) bool {
	deadline, has := ctx.Deadline()
	return has && time.Until(deadline) < lastMinute
}

// submitAsRoomComes keeps pace with a queue that is at its backlog cap. It gives up when no line has gone in for patience.
func submitAsRoomComes(ctx context.Context, service *submit.Service, batch queue.Batch, lines []queue.NewJob, patience time.Duration) error {
	sent, pause := 0, firstBacklogPoll
	for movedAt := time.Now(); ; {
		err := service.Queue.SubmitLines(ctx, batch.ID, batch.Loaded+sent+1, batch.Total, lines[sent:])
		refusal, refused := errors.AsType[*queue.Refusal](err)
		if !refused {
			return err
		}
		if pause = min(2*pause, roomPoll); refusal.Index > 0 {
			movedAt, pause = time.Now(), max(pause/4, firstBacklogPoll)
		}
		sent += refusal.Index
		refusal.Index = sent
		if refusal.RetryAfter() == 0 || time.Since(movedAt) >= patience || inLastMinute(ctx) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
