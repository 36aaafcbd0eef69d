package queue

import (
	"context"
	"errors"
)

// workOff calls do for the members of a set that are due, some at once, until none is left or one
// fails. A member that do does not take off the set comes up again after a lease.
func (s *Store) workOff(ctx context.Context, set string, atOnce int, do func(ctx context.Context, member string) error) error {
	for {
		members, err := s.run(ctx, takeDueScript, set, atOnce, s.options.Lease.Milliseconds())
		if len(members) == 0 {
			return err
		}
		results := make(chan error)
		for _, member := range members.texts() {
			go func() { results <- do(ctx, member) }()
		}
		for range members {
			err = errors.Join(err, <-results)
		}
		if err != nil {
			return err
		}
	}
}
