package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
)

const agentKind, agentChildren = "remote.agent", 2

func (e *entry) isAgent() bool { return e.request.Kind == agentKind }

// runAgent sees a job with steps and its children through. testdata/remote_tasks.py has its side.
func (r *run) runAgent(ctx context.Context, tenant string) {
	agent, children := newEntry(remoteQueue, tenant), make([]*entry, agentChildren)
	for i := range children {
		children[i] = newEntry(mainQueue, tenant)
	}
	r.enlist(append(children, agent)...)
	var requests []job.Request
	for _, child := range children {
		request := child.request
		request.IdempotencyKey, child.sent = "", time.Now()
		requests = append(requests, request)
	}
	agent.request.Kind, agent.request.Input = agentKind, kit.Encode(map[string]any{"own": agent.request.Input, "children": requests})
	if !r.submit(ctx, agent) {
		return
	}
	for range 2 {
		r.signal(ctx, agent, "early", nil)
	}

	// It cannot be done before the last signal, and keeps its children until then.
	ids := r.awaitChildren(ctx, agent)
	seen := [][2]string{}
	for i, id := range ids {
		children[i].id = id
	}
	r.seeThrough(ctx, children...)
	for _, child := range children[:len(ids)] {
		seen = append(seen, [2]string{child.id, string(child.last.State)})
	}
	r.signal(ctx, agent, "seen", seen)
	r.seeThrough(ctx, agent)
	for _, child := range children {
		child.withdrawn = agent.last.State != job.Done
	}
}

// awaitChildren gives none for an agent that ends without.
func (r *run) awaitChildren(ctx context.Context, agent *entry) []string {
	for unfinishedAt := agent.sent; ; sleep(ctx, time.Second) {
		asked := time.Now()
		read, found := r.read(ctx, agent, unfinishedAt.Add(keep))
		if i := slices.IndexFunc(read.Steps, func(step job.StepRecord) bool { return step.Type == "call" }); i >= 0 {
			return read.Steps[i].Children
		}
		if unfinishedAt = asked; !found || read.State.Final() {
			return nil
		}
	}
}

func (r *run) signal(ctx context.Context, agent *entry, name string, payload any) {
	status := r.request(ctx, http.MethodPost, fmt.Sprintf("/v1/jobs/%s/signals/%s", agent.id, name), payload, nil, "Idempotency-Key", name)
	if !slices.Contains([]int{0, http.StatusOK, http.StatusConflict}, status) { // It may have failed.
		r.mishap("the signal %s for job %d got a %d", name, agent.number, status)
	}
}
