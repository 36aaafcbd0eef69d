package submit_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/job"
)

func echoAfter(c kit.Client, input any, parents ...string) string {
	c.T.Helper()
	return c.Submit(map[string]any{"kind": "echo", "input": input, "after": parents}).ID
}

func actOnJob(c kit.Client, id, action string) kit.Reply {
	c.T.Helper()
	return c.Do(http.MethodPost, "/v1/jobs/"+id+"/"+action, nil)
}

func wantEnded(c kit.Client, id string, state job.State, code, message string) {
	c.T.Helper()
	if e := c.Await(id, state).Error; e.Code != code || !strings.Contains(e.Message, message) {
		c.T.Errorf("got %+v, want %s with %q", e, code, message)
	}
}

func TestAFailureEndsTheDependantsAndARetryRevivesThem(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	c := testapp.Start(t, testapp.Settings(t), job.Kind[int, string]{Name: "flaky", Run: func(context.Context, job.Run, int) (string, error) {
		if !mended.Load() {
			return "", job.Permanent(job.Errorf("broken", "not mended"))
		}
		return "mended", nil
	}}).Client
	c.Pause("flaky", true)
	parent := c.Submit(map[string]any{"kind": "flaky", "input": 1}).ID
	otherParent := c.Submit(map[string]any{"kind": "flaky", "input": 2}).ID
	child := echoAfter(c, map[string]string{"$result": parent}, parent)
	grandchild := echoAfter(c, map[string]string{"$result": child}, child)
	ofBoth, unwanted := echoAfter(c, 1, parent, otherParent), echoAfter(c, 1, parent)
	actOnJob(c, unwanted, "cancel").Want(http.StatusOK)
	c.Pause("flaky", false)

	wantEnded(c, child, job.Failed, "dependency_failed", parent+" failed with broken")
	wantEnded(c, grandchild, job.Failed, "dependency_failed", child+" failed with dependency_failed")
	late := echoAfter(c, 1, parent)
	wantEnded(c, late, job.Failed, "dependency_failed", parent)
	actOnJob(c, child, "retry").Want(http.StatusConflict)
	c.Await(otherParent, job.Failed)

	mended.Store(true)
	actOnJob(c, parent, "retry").Want(http.StatusOK)
	if result := c.Await(grandchild, job.Done).Result; string(result) != `"mended"` {
		t.Errorf("the grandchild got %s", result)
	}
	c.Await(late, job.Done)
	c.Await(unwanted, job.Cancelled)
	c.Await(ofBoth, job.Failed)
	actOnJob(c, otherParent, "retry").Want(http.StatusOK)
	c.Await(ofBoth, job.Done)
}

func TestACancelledOrDeletedParentCancelsItsDependants(t *testing.T) {
	t.Parallel()
	c := testapp.Start(t, testapp.Settings(t)).Client
	parent := c.Submit(map[string]any{"kind": "echo", "input": 1, "delay": "1h"}).ID
	child := echoAfter(c, 1, parent)
	actOnJob(c, parent, "cancel").Want(http.StatusOK)
	wantEnded(c, child, job.Cancelled, "dependency_cancelled", parent+" was cancelled")
	actOnJob(c, parent, "retry").Want(http.StatusOK)
	if waiting := c.Await(child, job.Queued).Waiting; waiting.Reason != job.ReasonDependencies {
		t.Errorf("revived, it waits for %+v", waiting)
	}
	c.Do(http.MethodDelete, "/v1/jobs/"+parent, nil).Want(http.StatusNoContent)
	wantEnded(c, child, job.Cancelled, "dependency_cancelled", parent+" was deleted")
}

func TestAParentIsKeptUntilItsDependantIsDone(t *testing.T) {
	t.Parallel()
	c := testapp.Start(t, testapp.Settings(t)).Client
	large := `"` + strings.Repeat("x", 50_000) + `"`
	ids := postGraph(c, http.StatusAccepted, `{"jobs":[
		{"name":"parent","kind":"echo","keep":"1ms","input":`+large+`},
		{"name":"child","kind":"echo","delay":"1s","after":["parent"],"input":{"$result":"parent"}}]}`)
	if result := c.Await(ids["child"], job.Done).Result; string(result) != large {
		t.Errorf("the child got %.20s", result)
	}
	kit.Eventually(t, "the parent has expired", func() bool {
		return c.Do(http.MethodGet, "/v1/jobs/"+ids["parent"], nil).Status == http.StatusNotFound
	})
}

func TestAReferenceIsCheckedAgainWithTheRealResult(t *testing.T) {
	t.Parallel()
	c := testapp.Start(t, testapp.Settings(t), job.Kind[struct{ N int }, int]{
		Name: "double", Run: func(_ context.Context, _ job.Run, in struct{ N int }) (int, error) { return 2 * in.N, nil },
	}).Client
	parent := echoAfter(c, map[string]any{"number": 21, "text": "x"})
	double := func(path string) string {
		return c.Submit(map[string]any{"kind": "double", "after": []string{parent}, "input": map[string]any{"N": map[string]string{"$result": parent, "path": path}}}).ID
	}
	if result := c.Await(double("/number"), job.Done).Result; string(result) != "42" {
		t.Errorf("got %s", result)
	}
	wantEnded(c, double("/text"), job.Failed, "invalid_input", "must be a whole number")
	wantEnded(c, double("/none"), job.Failed, "invalid_reference", `input.N: refers to "/none"`)
	if result := c.Await(echoAfter(c, map[string]string{"$result": parent}), job.Done).Result; string(result) != `{"$result":"`+parent+`"}` {
		t.Errorf("without after, the input became %s", result)
	}
}
