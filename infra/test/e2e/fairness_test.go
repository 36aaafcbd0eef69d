package e2e

import (
	"bufio"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/job"
)

func TestThousandJobsStartInSubmitOrder(t *testing.T) {
	s := newSystem(t, setup{load: heavy, llm: "concurrency: 1"})
	a, b := s.startTwo()
	// Half of them form a backlog, and the rest arrive while it drains.
	a.Pause("llm", true)
	for i := range 1000 {
		[]*process{a, b}[i%2].submit(numberedChat(i))
		if i == 500 {
			b.Pause("llm", false)
		}
	}
	equal(t, "counts", a.drained("llm"), counts{Done: 1000})
	equal(t, "the most calls at once", s.llm.Peak(), 1)
	for i, call := range s.llm.Calls() {
		if call.Prompt != strconv.Itoa(i) {
			t.Fatalf("job %s started in place %d", call.Prompt, i)
		}
	}
}

func TestJobBehind10000OfAnotherTenantGetsOneOfTheNextTwoSlots(t *testing.T) {
	release := make(chan struct{})
	s := newSystem(t, setup{load: heavy, llm: "concurrency: 4", behave: fakeprovider.Always(fakeprovider.Reply{Hold: release})})
	a, b := s.startTwo()
	a.submitMany(10_004, func(int) job.Request { return chatAs("bulk", "bulk") })
	s.awaitActive(4)
	equal(t, "counts", a.queue("llm").Counts, counts{Queued: 10_000, Running: 4})

	b.submit(chatAs("other", "other"))
	for slot := 1; slot <= 2; slot++ {
		release <- struct{}{}
		s.awaitCalls(4 + slot)
	}
	calls := s.llm.CallsFor("other")
	if len(calls) != 1 {
		t.Fatal("both slots went to the backlog")
	}
	t.Logf("it got free slot number %d", calls[0].Number-4)
}

func TestAdmissionTakesNoMoreCommandsWith10000TenantsThanWith10(t *testing.T) {
	s := newSystem(t, setup{load: heavy, llm: "concurrency: 1"})
	a, b := s.startTwo()
	// Every tenant that gets a turn has a second job, as the ten do.
	a.Pause("llm", true)
	a.submitMany(200, func(i int) job.Request { return chatAs(strconv.Itoa(i%10), "few") })
	few, fewTook := s.admissionCost(a)
	a.drained("llm")

	a.Pause("llm", true)
	b.submitMany(400, func(i int) job.Request { return chatAs(strconv.Itoa(i%200), "many") })
	b.submitMany(9800, func(i int) job.Request { return chatAs(strconv.Itoa(200+i), "many") })
	many, manyTook := s.admissionCost(a)

	t.Logf("a finish that admits the next job: %d commands in %s with 10 tenants, %d in %s with 10,000", few, fewTook, many, manyTook)
	if many > few {
		t.Error("admission costs more with more tenants")
	}
}

// An admitted job goes on the ready list, or straight to the worker that made room for it.
var admission = regexp.MustCompile(`"RPUSH" "\{sluice\}:ready"|"XADD" .* "started"`)

// admissionCost unpauses the queue and reads MONITOR. Of the next 100 scripts
// that admit a job, it gives the median commands and time.
func (s *system) admissionCost(p *process) (commands int, took time.Duration) {
	s.t.Helper()
	conn, err := net.Dial("tcp", s.server.Addr())
	kit.Check(s.t, err)
	defer conn.Close()
	kit.Check(s.t, conn.SetDeadline(time.Now().Add(kit.Patience)))
	fmt.Fprint(conn, "MONITOR\r\n")
	lines := bufio.NewReader(conn)
	_, err = lines.ReadString('\n')
	kit.Check(s.t, err)
	p.Pause("llm", false)

	var sizes []int
	var spans, script []float64
	for admits := false; len(sizes) < 100; {
		line, err := lines.ReadString('\n')
		kit.Check(s.t, err)
		stamp, command, _ := strings.Cut(line, " ")
		if strings.HasPrefix(command, "[0 lua]") {
			at, _ := strconv.ParseFloat(stamp, 64)
			script, admits = append(script, at), admits || admission.MatchString(command)
			continue
		}
		if admits {
			sizes, spans = append(sizes, len(script)), append(spans, script[len(script)-1]-script[0])
		}
		script, admits = nil, false
	}
	slices.Sort(sizes)
	slices.Sort(spans)
	return sizes[50], time.Duration(seconds(spans[50])).Round(time.Microsecond)
}

func TestLowJobGetsOneOfTenSlotsInAQueueFullOfHighOnes(t *testing.T) {
	release := make(chan struct{})
	s := newSystem(t, setup{llm: "concurrency: 1", behave: fakeprovider.Always(fakeprovider.Reply{Hold: release})})
	a, b := s.startTwo()
	withPriority := func(priority job.Priority) func(int) job.Request {
		return func(int) job.Request { return ask(string(priority), job.Request{Priority: priority}, nil) }
	}
	a.submitMany(200, withPriority(job.High))
	s.awaitActive(1)
	b.submitMany(20, withPriority(job.Low))
	b.submitMany(40, withPriority(job.Normal))
	close(release)
	s.awaitCalls(101)

	t.Logf("the first low job got free slot number %d", s.called("low", 1).Number-1)
	for ten := range slices.Chunk(s.llm.Calls()[1:101], 10) {
		shares := map[string]int{}
		for _, call := range ten {
			shares[call.Prompt]++
		}
		equal(t, "the shares of ten slots", fmt.Sprint(shares), "map[high:7 low:1 normal:2]")
	}
}

func TestOrderKeyRunsItsJobsOneAtATimeThroughRetries(t *testing.T) {
	s := newSystem(t, setup{llm: "circuit_failures: 100", behave: func(call fakeprovider.Call) fakeprovider.Reply {
		if strings.HasSuffix(call.Prompt, " 2") && call.Try == 1 {
			return fakeprovider.ServerError()
		}
		if strings.HasSuffix(call.Prompt, " 4") {
			return fakeprovider.BadRequest()
		}
		return fakeprovider.Reply{Delay: 100 * time.Millisecond}
	}})
	a, b := s.startTwo()
	keys := []string{"red", "green", "blue"}
	for i := range 8 {
		for _, key := range keys {
			// A later job's priority must not let it pass.
			with := job.Request{OrderKey: key, Priority: []job.Priority{job.Low, job.High}[i%2]}
			[]*process{a, b}[i%2].submit(ask(fmt.Sprint(key, " ", i), with, nil))
		}
	}
	equal(t, "counts", a.drained("llm"), counts{Done: 21, Failed: 3})
	for _, key := range keys {
		calls := slices.DeleteFunc(s.llm.Calls(), func(call fakeprovider.Call) bool { return !strings.HasPrefix(call.Prompt, key) })
		order := ""
		for _, call := range calls {
			order += strings.TrimPrefix(call.Prompt, key)
		}
		equal(t, "the order of "+key, order, " 0 1 2 2 3 4 5 6 7")
		equal(t, "the most calls at once of "+key, mostAtOnce(calls), 1)
	}
	if s.llm.Peak() < 2 {
		t.Error("different keys never ran side by side")
	}
}
