package queue

import (
	"context"
	"slices"
	"strings"
)

// LambdaProcess is the name under which all of a deployment's Lambda workers are on the roll.
const LambdaProcess = "(lambda)"

// Process is a live one that runs jobs.
type Process struct {
	Name  string
	Kinds []string
}

// RollCall gives the live processes, and by kind how many jobs are due that no dispatcher can launch a worker for.
func (s *Store) RollCall(ctx context.Context) (live []Process, waiting map[string]int, err error) {
	answer, err := s.run(ctx, rollScript)
	waiting = map[string]int{}
	for pair := range slices.Chunk(answer.list(1), 2) {
		waiting[pair.text(0)] += pair.number(1)
	}
	return parseRoll(answer.list(0)), waiting, err
}

func parseRoll(pairs reply) (live []Process) {
	for pair := range slices.Chunk(pairs.texts(), 2) {
		live = append(live, Process{Name: pair[0], Kinds: strings.Fields(pair[1])})
	}
	return live
}
