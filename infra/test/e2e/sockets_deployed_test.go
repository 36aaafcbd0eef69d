package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/lambdahost"
	"github.com/sluiceq/sluice/infra/test/kit/socketapi"
	"github.com/sluiceq/sluice/infra/test/kit/stack"
	"github.com/sluiceq/sluice/shared/job"
)

func TestThousandSocketReadersHoldNoInvocation(t *testing.T) {
	const streams, readers = 100, 1000
	r := newSocketRig(t, setup{load: heavy, llm: "concurrency: 100, timeout: 10m", config: "max_streams: 1"}, true)
	jobs, sockets := make([]job.Job, streams), make([]*kit.Socket, readers)
	for i := range jobs {
		jobs[i] = r.stream(fmt.Sprint(i, " goes on to its end"))
	}
	var connecting errgroup.Group
	connecting.SetLimit(8)
	for i := range sockets {
		connecting.Go(func() (err error) {
			sockets[i], err = kit.FollowSocket(jobs[i%streams].SocketURL, "")
			return err
		})
	}
	kit.Check(t, connecting.Wait())
	for i, socket := range sockets {
		r.awaitText(socket, fmt.Sprint(i%streams, " "))
	}
	kit.Eventually(t, "no api invocation is open", func() bool { return len(r.deployed.Running(stack.API)) == 0 })
	open, _ := r.deployed.Sockets.Counts()
	equal(t, "open sockets", open, readers)
	r.refused(jobs[0].SocketURL, "max_sockets")
	r.done(r.submit(job.Request{Kind: "echo", Input: kit.Encode("dispatch goes on")}))

	close(r.nextWord)
	for i, socket := range sockets {
		equal(t, "the last state", r.lastOf(socket).Data.State, job.Done)
		equal(t, "the text", socket.Text(), fmt.Sprint(i%streams, " goes on to its end"))
	}
	r.awaitNoReaders()
}

// relieve starts a dispatcher, and waits until those before it have ended.
func (r *socketRig) relieve() {
	r.T.Helper()
	earlier := r.deployed.Running(stack.Dispatcher)
	kit.Check(r.T, r.deployed.Send(lambdahost.Event{Function: stack.Dispatcher, Payload: []byte("{}")}))
	kit.Eventually(r.T, "the dispatcher is relieved", func() bool {
		now := r.deployed.Running(stack.Dispatcher)
		return len(now) > 0 && (len(earlier) == 0 || now[0].Start.After(earlier[len(earlier)-1].Start))
	})
}

func TestSocketIsHandedOnUnnoticedAndStartsOverAfterADispatchersDeath(t *testing.T) {
	r := newSocketRig(t, setup{}, true)
	socket := r.follow(r.stream("one two three four"), "")
	for _, text := range []string{"one ", "one two "} {
		r.awaitText(socket, text)
		r.relieve()
		r.nextWord <- struct{}{}
	}
	r.awaitText(socket, "one two three ")
	equal(t, "resets", socket.Count("reset"), 0)

	for _, invocation := range r.deployed.Running(stack.Dispatcher) {
		invocation.Process.Kill()
	}
	r.relieve()
	kit.Eventually(t, "a reset", func() bool { return socket.Count("reset") > 0 })
	close(r.nextWord)
	equal(t, "the last state", r.lastOf(socket).Data.State, job.Done)
	equal(t, "the text", socket.Text(), "one two three four")
}

func TestSocketsTextIsWholeWhateverBecomesOfAPost(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct {
		status  int
		arrives bool
		resets  bool
	}{
		"throttled": {status: http.StatusTooManyRequests}, "too new": {status: http.StatusGone},
		"lost": {status: http.StatusBadGateway, resets: true}, "reply lost": {status: http.StatusBadGateway, arrives: true, resets: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newSocketRig(t, setup{}, true)
			var struck atomic.Bool
			r.deployed.Sockets.Set(socketapi.Faults{Post: func(message []byte) (int, bool) {
				if bytes.Contains(message, []byte("one ")) && !struck.Swap(true) {
					return fault.status, fault.arrives
				}
				return 0, true
			}})
			socket := r.follow(r.stream("one two"), "")
			kit.Eventually(t, "the fault", struck.Load)
			close(r.nextWord)
			equal(t, "the last state", r.lastOf(socket).Data.State, job.Done)
			equal(t, "the text", socket.Text(), "one two")
			equal(t, "it started over", socket.Count("reset") > 0, fault.resets)
		})
	}
}

func TestSocketReaderWhoLeftUnannouncedIsForgotten(t *testing.T) {
	r := newSocketRig(t, setup{lease: shortLease}, true)
	r.deployed.Sockets.Set(socketapi.Faults{NoDisconnects: true})
	j := r.stream("never ending")
	socket := r.follow(j, "")
	r.awaitText(socket, "never ")
	socket.Drop()
	kit.Must(kit.OpenSocket(j.SocketURL)).Drop()
	r.awaitNoReaders()
	equal(t, "the job's state", r.Job(j.ID).State, job.Running)
}
