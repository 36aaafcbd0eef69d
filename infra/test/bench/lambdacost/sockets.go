package main

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/stack"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	socketStreams = 100
	watchedFor    = 20 * time.Second
	probeEvery    = 200 * time.Millisecond
)

// reportSockets watches one dispatcher while 100 answers stream at 20 words a second. A probe
// is an echo job, timed from its creation to its start. The posts are signed, but have no TLS.
func reportSockets(binaries string) error {
	fmt.Printf("Readers of %d streams over WebSockets, watched for %s.\n\n", socketStreams, watchedFor)
	fmt.Print("| Readers | Open api invocations | Posts a second | Dispatcher's CPU, cores | Its peak memory, MB | A probe's wait, median ms |\n|---|---|---|---|---|---|\n")
	for _, readers := range []int{0, 100, 1000} {
		if err := watchReaders(binaries, readers); err != nil {
			return err
		}
	}
	fmt.Println()
	return nil
}

func watchReaders(binaries string, readers int) error {
	answer := strings.Repeat("word ", int(2*watchedFor/chunkGap)) + "end"
	provider := fakeprovider.Start(fakeprovider.Always(fakeprovider.Reply{Text: answer, Gap: chunkGap}))
	defer provider.Close()
	s, stop, err := deploy(binaries, provider.URL())
	if err != nil {
		return err
	}
	defer stop()
	sockets, err := followStreams(s, readers)
	if err != nil {
		return err
	}
	time.Sleep(watchedFor / 4) // Until every reader has had its first turn.

	dispatcher := s.Running(stack.Dispatcher)[0].Process
	open, began, before := len(s.Running(stack.API)), time.Now(), dispatcher.Usage()
	_, postsBefore := s.Sockets.Counts()
	var waits samples
	for ; time.Since(began) < watchedFor; time.Sleep(probeEvery) {
		var probe job.Job
		if err := s.Client.Call(http.MethodPost, "/v1/jobs", `{"kind": "echo", "input": {}}`, &probe); err != nil {
			return err
		}
		if err := s.Client.Call(http.MethodGet, "/v1/jobs/"+probe.ID+"?wait=20s", nil, &probe); err != nil || probe.State != job.Done {
			return errors.Join(errors.New("a probe was not done"), err)
		}
		waits = append(waits, probe.Attempts[0].StartedAt.Sub(probe.CreatedAt).Seconds()*1000)
	}
	_, posts := s.Sockets.Counts()
	took, after := time.Since(began).Seconds(), dispatcher.Usage()

	for _, socket := range sockets {
		if <-socket.Closed; socket.Text() != answer || socket.Count("reset") > 0 {
			return fmt.Errorf("a reader has %d bytes of %d, after %d resets", len(socket.Text()), len(answer), socket.Count("reset"))
		}
	}
	fmt.Printf("| %d | %d | %.0f | %.3f | %d | %.0f |\n", readers, open, float64(posts-postsBefore)/took,
		(after.CPU-before.CPU).Seconds()/took, after.PeakBytes>>20, waits.quantile(0.5))
	return nil
}

func followStreams(s *stack.Stack, readers int) ([]*kit.Socket, error) {
	jobs, sockets := make([]job.Job, socketStreams), make([]*kit.Socket, readers)
	for i := range jobs {
		const request = `{"kind": "llm.chat", "input": {"model": "any", "stream": true, "messages": [{"role": "user", "content": "Hello"}]}}`
		if err := s.Client.Call(http.MethodPost, "/v1/jobs", request, &jobs[i]); err != nil {
			return nil, err
		}
	}
	var connecting errgroup.Group
	connecting.SetLimit(submitsAtOnce)
	for i := range sockets {
		connecting.Go(func() (err error) {
			sockets[i], err = kit.FollowSocket(jobs[i%socketStreams].SocketURL, "")
			return err
		})
	}
	return sockets, connecting.Wait()
}
