package stackstatus

import (
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/cloudformation"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeaws"
	"github.com/sluiceq/sluice/shared/internal/platform/awsconfig"
)

func TestItAsksAndReadsAsTheSDKDoes(t *testing.T) {
	requests := make(chan *http.Request, 3)
	fakeaws.Serve(t, fakeaws.Services{"cloudformation": func(w http.ResponseWriter, r *http.Request) {
		if name := r.FormValue("StackName"); name == "gone" {
			fakeaws.Refuse(w, "ValidationError", "Stack with id gone does not exist")
			return
		}
		requests <- r
		fakeaws.Answer(w, r, "<Stacks><member><ParentId>outer</ParentId><StackStatus>UPDATE_COMPLETE</StackStatus></member></Stacks>")
	}})
	id := (&fakeaws.Stack{Name: "sluice"}).ID()
	got, err := Describe(t.Context(), id)
	kit.Check(t, err)
	reply, err := cloudformation.NewFromConfig(kit.Must(awsconfig.Load(t.Context()))).DescribeStacks(t.Context(), &cloudformation.DescribeStacksInput{StackName: &id})
	kit.Check(t, err)
	ours, theirs := <-requests, <-requests
	if want := (Stack{string(reply.Stacks[0].StackStatus), *reply.Stacks[0].ParentId}); got != want || ours.RequestURI != theirs.RequestURI || !reflect.DeepEqual(ours.PostForm, theirs.PostForm) {
		t.Errorf("got %+v for %v; the SDK got %+v for %v", got, ours.PostForm, want, theirs.PostForm)
	}
	if _, err := Describe(t.Context(), "gone"); err == nil || !strings.Contains(err.Error(), "400: Stack with id gone does not exist") {
		t.Errorf("got %v", err)
	}
}
