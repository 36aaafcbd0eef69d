package api

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
)

const maxListedWorkers = 200

type workerList struct {
	Workers []liveWorker `json:"workers" doc:"The first 200, by name"`
	Total   int          `json:"total" doc:"How many are live: heard from within their lease"`
	Kinds   []kindLoad   `json:"kinds" doc:"Each that can be submitted or has jobs waiting, by name"`
}

type liveWorker struct {
	Name   string   `json:"name" doc:"As in its attempts' request_id. Remote workers that give none go by their key's id"`
	Lambda bool     `json:"lambda,omitempty" doc:"It stands for all of a deployment's Lambda workers"`
	Kinds  []string `json:"kinds"`
}

type kindLoad struct {
	Name     string `json:"name"`
	Remote   bool   `json:"remote"`
	Workers  int    `json:"workers"`
	Waiting  int    `json:"waiting" doc:"The jobs that are due, and that only a remote or a standing worker can take"`
	Stranded bool   `json:"stranded" doc:"Some wait so, and no such worker is live"`
}

func (s *server) listWorkers(c *web.Call) error {
	kinds, _, err := s.Submit.AllKinds(c.Ctx)
	if err != nil {
		return err
	}
	live, waiting, err := s.Queue.RollCall(c.Ctx)
	if err != nil {
		return err
	}
	// A kind that was withdrawn keeps its jobs.
	names := kinds.Public()
	for name := range waiting {
		names = append(names, name)
	}
	names = sortedSet(names)

	list := workerList{Workers: []liveWorker{}, Total: len(live)}
	workers, takers := map[string]int{}, map[string]bool{}
	slices.SortFunc(live, func(a, b queue.Process) int { return cmp.Compare(a.Name, b.Name) })
	for _, process := range live {
		worker := liveWorker{Name: process.Name, Lambda: process.Name == queue.LambdaProcess, Kinds: []string{}}
		for _, name := range sortedSet(process.Kinds) {
			if kind, known := kinds[name]; !known || !kind.Internal {
				worker.Kinds = append(worker.Kinds, name)
			}
			workers[name]++
			takers[name] = takers[name] || !worker.Lambda
		}
		if len(list.Workers) < maxListedWorkers {
			list.Workers = append(list.Workers, worker)
		}
	}
	for _, name := range names {
		list.Kinds = append(list.Kinds, kindLoad{
			Name: name, Remote: kinds[name].Remote, Workers: workers[name], Waiting: waiting[name], Stranded: waiting[name] > 0 && !takers[name],
		})
	}
	return c.Reply(http.StatusOK, list)
}
