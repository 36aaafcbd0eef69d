package submit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// maxGraphLinks limits a graph's parents and files together, since one script stores it whole.
const maxGraphLinks = 1000

// graphDeadline outlasts any delay and deadline of its jobs.
const graphDeadline = 3 * MaxSpan

var (
	nodeName  = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
	idInGraph = regexp.MustCompile(`^([0-9A-Z]+)_[0-9]+$`)
)

// Graph is jobs that are created together or not at all.
type Graph struct {
	Jobs           []Node `json:"jobs" doc:"In any order"`
	Tenant         string `json:"tenant,omitempty" doc:"For the jobs that name none"`
	IdempotencyKey string `json:"idempotency_key,omitempty" doc:"A repeated key returns the earlier graph's ids"`
	CallbackURL    string `json:"callback_url,omitempty" doc:"Gets one signed webhook when all the jobs are final"`
}

// SubmittedGraph is a graph's ids.
type SubmittedGraph struct {
	ID   string            `json:"id,omitempty" doc:"That of its callback's subject, if it has a callback_url"`
	Jobs map[string]string `json:"jobs" doc:"The id of each job, by its name"`
}

// Node is a job of a graph.
type Node struct {
	Name string `json:"name" doc:"Stands for the job's id in the others' after, references and sources"`
	job.Request
}

// SubmitGraph creates a graph's jobs. Its errors are those of Prepare and Submit.
func (s *Service) SubmitGraph(ctx context.Context, caller Caller, graph Graph) (made SubmittedGraph, repeated bool, err error) {
	prepared, err := s.PrepareGraph(ctx, caller, graph)
	if err != nil {
		return made, false, err
	}
	first, err := s.SubmitAll(ctx, prepared, s.Queue.SubmitTogether)
	if refusal, ok := errors.AsType[*queue.Refusal](err); ok {
		order, _ := graph.parentsFirst() // It has been prepared.
		switch refusal.Reason {
		case queue.NoParent:
			err = job.Invalid(nodeField(order[refusal.Index])+".after", "%.80q is neither a name in this graph nor a job or batch of the same tenant", refusal.Detail)
		case queue.NoFile, queue.NeverFits:
			err = job.Invalid(nodeField(order[refusal.Index])+".input", "%v", refusal)
		}
	}
	if err != nil {
		return made, false, err
	}
	return graph.MadeWith(first.ID), first.Repeated, nil
}

// MadeWith gives all the ids of a submit of the graph, from that of any of its jobs.
func (g Graph) MadeWith(id string) (made SubmittedGraph) {
	stem, _, _ := strings.Cut(id, "_")
	if made.Jobs = g.ids(stem); g.CallbackURL != "" {
		made.ID = stem
	}
	return made
}

func nodeField(index int) string { return fmt.Sprintf("jobs[%d]", index) }

// ids follow from one stem, so that a repeated request can be told them all.
func (g Graph) ids(stem string) map[string]string {
	ids := make(map[string]string, len(g.Jobs))
	for i, node := range g.Jobs {
		ids[node.Name] = nodeID(stem, i)
	}
	return ids
}

func nodeID(stem string, index int) string { return stem + "_" + strconv.Itoa(index+1) }

// GraphOf gives the stem of the ids of a job's graph, or nothing if it is in none.
func GraphOf(record queue.Record) string {
	if record.Kind == queue.GraphKind {
		return record.ID
	}
	if found := idInGraph.FindStringSubmatch(record.ID); found != nil {
		return found[1]
	}
	return ""
}

// PossibleIDs gives every id that a job of the graph with this stem can have.
func PossibleIDs(stem string) []string {
	ids := make([]string, queue.MaxTogether)
	for i := range ids {
		ids[i] = nodeID(stem, i)
	}
	return ids
}

// PrepareGraph is Prepare for a graph. It gives the jobs with parents first.
func (s *Service) PrepareGraph(ctx context.Context, caller Caller, graph Graph) (prepared []queue.NewJob, err error) {
	order, err := graph.parentsFirst()
	if err != nil {
		return nil, err
	}
	if _, err := caller.TenantFor(graph.Tenant); err != nil {
		return nil, err
	}
	s, stem := s.Remembering(), queue.NewID()
	ids, links := graph.ids(stem), 0
	for _, index := range order {
		node := graph.Jobs[index]
		node.Tenant = cmp.Or(node.Tenant, graph.Tenant)
		j, err := s.PrepareInGraph(ctx, caller, node.Request, ids)
		if err != nil {
			return nil, Under(nodeField(index), err)
		}
		if len(prepared) > 0 && j.Tenant != prepared[0].Tenant {
			return nil, job.Invalid(nodeField(index)+".tenant", "must be the same for all the jobs of a graph")
		}
		if links += len(j.After) + len(j.Files); links > maxGraphLinks {
			return nil, job.Invalid("jobs", "name more than %d parents and files in all", maxGraphLinks)
		}
		j.ID, j.Spec.Name = ids[node.Name], node.Name
		prepared = append(prepared, j)
	}
	if first := &prepared[0]; graph.IdempotencyKey != "" {
		graph.Tenant = first.Tenant
		first.Dedupe, err = Idempotent(first.Tenant, graph.IdempotencyKey, graph)
	}
	if graph.CallbackURL != "" {
		prepared = append(prepared, s.endOf(graph, stem, prepared))
	}
	return prepared, cmp.Or(err, CheckText("idempotency_key", graph.IdempotencyKey, MaxKeyBytes), CheckCallbackURL(graph.CallbackURL))
}

// endOf makes the job that waits for all of a graph's, and has its callback.
func (s *Service) endOf(graph Graph, stem string, jobs []queue.NewJob) queue.NewJob {
	kind, first := s.Kinds[queue.GraphKind], jobs[0]
	end := queue.NewJob{
		ID: stem, Kind: kind.Name, Queue: kind.HomeQueue(), Tenant: first.Tenant, Input: json.RawMessage("{}"),
		Timeout: kind.Timeout, MaxAttempts: kind.MaxAttempts, Deadline: graphDeadline, Keep: s.DefaultKeep,
		CallbackURL: graph.CallbackURL, Trace: first.Trace,
		Spec: queue.Spec{IdempotencyKey: graph.IdempotencyKey, OwnScope: first.Spec.OwnScope, Names: graph.ids(stem)},
	}
	for _, j := range jobs {
		end.After = append(end.After, j.ID)
	}
	return end
}

func (g Graph) indexByName() (map[string]int, error) {
	if len(g.Jobs) == 0 || len(g.Jobs) > queue.MaxTogether {
		return nil, job.Invalid("jobs", "must hold from 1 to %d jobs: for more, use a batch", queue.MaxTogether)
	}
	indexes := map[string]int{}
	for i, node := range g.Jobs {
		switch earlier, taken := indexes[node.Name]; {
		case len(node.Name) > 64 || !nodeName.MatchString(node.Name):
			return nil, job.Invalid(nodeField(i)+".name", "must be 1 to 64 letters, digits, dashes and underscores")
		case taken:
			return nil, job.Invalid(nodeField(i)+".name", "is also the name of %s", nodeField(earlier))
		case node.IdempotencyKey != "":
			return nil, job.Invalid(nodeField(i)+".idempotency_key", "belongs to the whole graph: give it beside jobs")
		}
		indexes[node.Name] = i
	}
	return indexes, nil
}

// parentsFirst gives the jobs' indexes in the order given, except that a parent
// moves ahead of its dependants. It refuses a cycle.
func (g Graph) parentsFirst() (order []int, err error) {
	indexes, err := g.indexByName()
	if err != nil {
		return nil, err
	}
	placed := make([]bool, len(g.Jobs))
	var visit func(index int, path []string) error
	visit = func(index int, path []string) error {
		if placed[index] {
			return nil
		}
		node := g.Jobs[index]
		if start := slices.Index(path, node.Name); start >= 0 {
			return job.Invalid(nodeField(index)+".after", "makes a cycle: %s after %s", strings.Join(path[start:], " after "), node.Name)
		}
		path = append(path, node.Name)
		for _, parent := range node.After {
			if parentIndex, inGraph := indexes[parent]; inGraph {
				if err := visit(parentIndex, path); err != nil {
					return err
				}
			}
		}
		placed[index], order = true, append(order, index)
		return nil
	}
	for i := 0; i < len(g.Jobs) && err == nil; i++ {
		err = visit(i, nil)
	}
	return order, err
}
