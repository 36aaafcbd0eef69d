package api_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/submit"
)

func init() {
	isolate("GET /v1/workers", forbiddenToTenants(http.MethodGet, "/v1/workers"))
}

func TestGraphIsListedByPagesToItsOwnerAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, startKeyed(t, nil))
	var nodes, want []string
	for i := range 130 {
		nodes, want = append(nodes, fmt.Sprintf(`{"name":"n%d","kind":"echo","input":1,"delay":"1h"}`, i)), append(want, fmt.Sprint("n", i))
	}
	var made submit.SubmittedGraph
	w.owner.Do(http.MethodPost, "/v1/graphs", `{"jobs":[`+strings.Join(nodes, ",")+`]}`).Want(http.StatusAccepted).Into(&made)
	w.owner.Do(http.MethodDelete, "/v1/jobs/"+made.Jobs["n5"], nil).Want(http.StatusNoContent)
	w.owner.Do(http.MethodPost, "/v1/jobs/"+made.Jobs["n7"]+"/cancel", nil).Want(http.StatusOK)
	var member, lone struct{ Graph, Name string }
	w.owner.Get("/v1/jobs/"+made.Jobs["n3"], &member)
	if w.owner.Get("/v1/jobs/"+w.owner.Submit(heldJob()).ID, &lone); member.Name != "n3" || lone.Graph != "" {
		t.Errorf("a job of the graph is %+v, and another %+v", member, lone)
	}

	var got []string
	for cursor, more := "", true; more; {
		var page struct {
			Jobs []struct{ Name string }
			Next string `json:"next_cursor"`
		}
		w.owner.Get("/v1/jobs?limit=43&graph="+member.Graph+cursor, &page)
		if len(page.Jobs) != 43 {
			t.Fatalf("a page of the 129 jobs has %d", len(page.Jobs))
		}
		for _, listed := range page.Jobs {
			got = slices.Insert(got, 0, listed.Name)
		}
		cursor, more = "&cursor="+page.Next, page.Next != ""
	}
	if !slices.Equal(got, slices.Delete(want, 5, 6)) {
		t.Errorf("the graph's jobs are %v", got)
	}
	wantListed(t, w.owner, "state=cancelled&graph="+member.Graph, made.Jobs["n7"])
	wantListed(t, w.stranger, "graph="+member.Graph)
	w.owner.Do(http.MethodGet, "/v1/jobs?graph=a&parent=b", nil).RefusedFor(http.StatusUnprocessableEntity, "graph")
}

func TestChildrenAreListedToTheirOwnerAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, startKeyed(t, nil))
	w.admin.Do(http.MethodPut, "/v1/kinds/agent", nil).Want(http.StatusOK)
	parent := w.owner.Submit(`{"kind":"agent","input":1}`).ID
	wantListed(t, w.owner, "parent="+parent)
	var claimed struct{ Jobs []struct{ Lease string } }
	w.admin.Do(http.MethodPost, "/v1/worker/claim", `{"kinds":["agent"],"wait":"25s"}`).Want(http.StatusOK).Into(&claimed)
	w.admin.Do(http.MethodPost, "/v1/worker/step", map[string]any{"lease": claimed.Jobs[0].Lease, "name": "ask", "call": []any{heldJob(), heldJob()}}).Want(http.StatusOK)

	children := w.owner.Job(parent).Steps[0].Children
	wantListed(t, w.owner, "parent="+parent, children[1], children[0])
	wantListed(t, w.owner, "graph="+parent)
	w.stranger.Do(http.MethodGet, "/v1/jobs?parent="+parent, nil).RefusedFor(http.StatusNotFound, "")
	var child struct{ Graph string }
	if w.owner.Get("/v1/jobs/"+children[0], &child); child.Graph != "" {
		t.Errorf("a child is said to be in the graph %s", child.Graph)
	}
}

func TestWorkersListSaysWhichKindsWaitWithNone(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil)
	for _, kind := range []string{"served", "forsaken", "withdrawn"} {
		server.Do(http.MethodPut, "/v1/kinds/"+kind, nil).Want(http.StatusOK)
		for range 3 {
			server.Submit(map[string]any{"kind": kind, "input": 1})
		}
	}
	server.Do(http.MethodDelete, "/v1/kinds/withdrawn", nil).Want(http.StatusNoContent)
	server.Do(http.MethodPost, "/v1/worker/claim", `{"kinds":["served"],"worker":"gpu 1","wait":"25s"}`).Want(http.StatusOK)

	var list struct {
		Workers []struct {
			Name  string
			Kinds []string
		}
		Kinds []struct {
			Name             string
			Workers, Waiting int
			Stranded         bool
		}
	}
	kit.Eventually(t, "the server's own worker is listed", func() bool { server.Get("/v1/workers", &list); return len(list.Workers) == 2 })
	for _, want := range []string{"{gpu 1 [served]}", "{served 1 2 false}", "{forsaken 0 3 true}", "{withdrawn 0 3 true}", "{echo 1 0 false}"} {
		if got := fmt.Sprint(list); !strings.Contains(got, want) || strings.Contains(got, "webhook") {
			t.Errorf("want %s and none of Sluice's own kinds in %s", want, got)
		}
	}
}
