package batches

import (
	"context"
	"errors"
	"time"

	"github.com/sluiceq/sluice/shared/internal/submit"
)

const (
	// roomPatience is how long a loader waits for room with its file open. It then snoozes for roomPause.
	roomPatience = 10 * time.Second
	roomPause    = 5 * time.Second
	roomPoll     = 100 * time.Millisecond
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
	if deadline, has := ctx.Deadline(); has && patience > 0 && time.Until(deadline) < lastMinute {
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
