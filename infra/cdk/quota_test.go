package cdk

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"

	"github.com/sluiceq/sluice/infra/test/kit"
)

func TestSmallAccountIsToldWhatToSetAndThatPasses(t *testing.T) {
	props := Props{Profile: Durable, FFmpeg: struct{ awslambda.ILayerVersion }{}}
	err := props.CheckConcurrency(10, 10)
	const want = "queues:\n  image: {concurrency: 1}\n  video: {concurrency: 1}\nmax_streams: 1\nmax_waits: 1"
	if err == nil || !strings.Contains(err.Error(), "could start 222") || !strings.HasSuffix(err.Error(), want) {
		t.Fatalf("got %v", err)
	}
	props.ConfigFile = kit.TempFile(t, "sluice.yaml", want)
	kit.Check(t, props.CheckConcurrency(10, 10))
	if props.CheckConcurrency(9, 9) == nil {
		t.Error("the same limits pass with one place fewer")
	}
}

func TestConcurrencyCheckCountsReservations(t *testing.T) {
	for _, c := range []struct {
		reserved          map[string]int
		quota, unreserved int
		want              string
	}{
		{nil, 1000, 1000, ""},
		{nil, 1000, 100, "max_streams: 43\nmax_waits: 43"},
		{nil, 5, 5, "To deploy, ask AWS"},
		{map[string]int{"Api": 50}, 1000, 100, ""},
		{map[string]int{"Worker": 2}, 10, 10, "keeps 100 of this region's quota of 10 unreserved"},
		{map[string]int{"Worker": 900}, 1000, 1000, "runs 100 functions at once"},
	} {
		err := Props{Profile: Durable, ReservedConcurrency: c.reserved}.CheckConcurrency(c.quota, c.unreserved)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestConcurrencyCheckHasSluicesDefaults(t *testing.T) {
	for constant, file := range map[string]string{
		fmt.Sprint(`defaultCPUConcurrency += `, defaultCPUConcurrency): "shared/internal/submit/catalog.go",
		fmt.Sprint(`defaultMaxStreams += `, defaultMaxStreams):         "shared/internal/api/web/slots.go",
		fmt.Sprint(`defaultMaxWaits += `, defaultMaxWaits):             "shared/internal/api/web/slots.go",
	} {
		if !regexp.MustCompile(constant + `\n`).MatchString(kit.Read(file)) {
			t.Errorf("%s does not say %s", file, constant)
		}
	}
}
