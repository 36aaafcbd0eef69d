package e2e

import (
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/stack"
	"github.com/sluiceq/sluice/shared/job"
)

const normalClosure, goingAway = 1000, 1001

// socketRig is a server whose provider streams the prompt back, and each word but the first when it is told to.
type socketRig struct {
	client
	*system
	nextWord chan struct{}
	// deployed is nil for sluice serve.
	deployed *stack.Stack
}

func newSocketRig(t *testing.T, with setup, deployed bool) *socketRig {
	t.Helper()
	r := &socketRig{nextWord: make(chan struct{}, 1000)}
	with.behave = func(call fakeprovider.Call) fakeprovider.Reply {
		return fakeprovider.Reply{Text: call.Prompt, Pace: r.nextWord}
	}
	r.system = newSystem(t, with)
	if !deployed {
		r.client = r.start().client
		return r
	}
	kit.Check(t, functionsBuilt())
	var err error
	r.deployed, err = stack.Deploy(stack.Options{
		Binaries: program("functions"), Dir: t.TempDir(), RedisURL: r.server.URL(), Config: string(kit.Must(os.ReadFile(r.config))), Env: r.env,
	})
	kit.Check(t, err)
	t.Cleanup(r.deployed.Close)
	r.deployed.Schedule(stack.Dispatcher, time.Minute)
	r.client = client{r.deployed.Client}
	r.T, r.Patient = t, true
	return r
}

func onBothSockets(t *testing.T, with setup, test func(*testing.T, *socketRig)) {
	t.Parallel()
	for name, deployed := range map[string]bool{"local": false, "deployed": true} {
		t.Run(name, func(t *testing.T) { test(t, newSocketRig(t, with, deployed)) })
	}
}

func (r *socketRig) stream(text string) job.Job { return r.Submit(keyed(streamedChat(text))) }

func (r *socketRig) follow(j job.Job, lastID string) *kit.Socket {
	r.T.Helper()
	socket, err := kit.FollowSocket(j.SocketURL, lastID)
	kit.Check(r.T, err)
	return socket
}

func (r *socketRig) awaitText(socket *kit.Socket, text string) {
	r.T.Helper()
	kit.Eventually(r.T, fmt.Sprintf("the text %.80q", text), func() bool { return socket.Text() == text })
}

// lastOf waits until the server has closed the socket in good order.
func (r *socketRig) lastOf(socket *kit.Socket) kit.Message {
	r.T.Helper()
	kit.Receive(r.T, "the socket's end", socket.Closed)
	equal(r.T, "the socket's status", socket.Status(), normalClosure)
	return socket.Last()
}

func (r *socketRig) refused(link, why string) {
	r.T.Helper()
	if _, err := kit.OpenSocket(link); err == nil || !strings.Contains(err.Error(), why) {
		r.T.Errorf("got %v, want a refusal with %q", err, why)
	}
}

func (r *socketRig) awaitNoReaders() {
	r.T.Helper()
	kit.Eventually(r.T, "no key of a reader", func() bool {
		return len(r.redis.Keys(r.T.Context(), "*:reader*").Val())+len(r.redis.Keys(r.T.Context(), "*:sockets*").Val()) == 0
	})
}

// fetch opens a link with no key. The stand-in's host is not on the network.
func (r *socketRig) fetch(link string) kit.Reply {
	return r.As("").Do("GET", kit.Must(url.Parse(link)).RequestURI(), nil)
}

func TestSocketReaderWhoReconnectsThreeTimesHasNoGapAndNoRepeat(t *testing.T) {
	onBothSockets(t, setup{}, func(t *testing.T, r *socketRig) {
		words := strings.SplitAfter("하나 two <three> four \"five\" six seven 🙂", " ")
		j, text, lastID := r.stream(strings.Join(words, "")), "", ""
		for visit := range 3 {
			socket := r.follow(j, lastID)
			r.nextWord <- struct{}{}
			r.awaitText(socket, words[2*visit]+words[2*visit+1])
			socket.Drop()
			text, lastID = text+socket.Text(), socket.Last().ID
			r.nextWord <- struct{}{} // It comes while the reader is away.
		}
		socket := r.follow(j, lastID)
		close(r.nextWord)
		final := r.lastOf(socket)
		equal(t, "the text", text+socket.Text(), strings.Join(words, ""))
		equal(t, "resets", socket.Count("reset"), 0)
		equal(t, "the result", answerOf(t, job.Job{Result: final.Data.Result}), strings.Join(words, ""))

		// The ids are those of events_url.
		events := r.fetch(j.EventsURL + "&last_event_id=" + lastID).Want(200)
		equal(t, "the rest, as events", strings.Count(string(events.Body), "event: delta"), 2)
		r.fetch(j.EventsURL + "&last_event_id=" + final.ID).Want(204)
		equal(t, "what follows the end", r.lastOf(r.follow(j, final.ID)).Event, "")
		r.awaitNoReaders()
	})
}

func TestSocketKeepsToTheFrameLimitAndLinksToALargeResult(t *testing.T) {
	onBothSockets(t, setup{}, func(t *testing.T, r *socketRig) {
		// One delta of a megabyte, which JSON makes longer still.
		answer := strings.Repeat("한\x01é\"🙂", 1<<20/11)
		r.llm.Behave(fakeprovider.Always(fakeprovider.Reply{Text: answer}))
		j := r.keyOf("acme").Submit(keyed(streamedChat("much")))
		socket := r.follow(j, "")
		final := r.lastOf(socket)
		equal(t, "the text is whole", socket.Text() == answer, true)
		equal(t, "the state and the result", fmt.Sprint(final.Data.State, len(final.Data.Result)), "done0")
		equal(t, "the linked result is whole", answerOf(t, job.Job{Result: r.fetch(final.Data.ResultURL).Want(200).Body}) == answer, true)
		r.fetch(strings.Replace(final.Data.ResultURL, "/result?", "/events?", 1)).Refused(403)

		// A reader can resume in the middle of that delta.
		before := ""
		for _, message := range socket.Messages()[:len(socket.Messages())/2+1] {
			before += message.Data.Text
		}
		rest := r.follow(j, socket.Messages()[len(socket.Messages())/2].ID)
		r.lastOf(rest)
		equal(t, "the resumed text is whole", before+rest.Text() == answer, true)
	})
}

func TestSocketGetsFourMessagesASecondAtMost(t *testing.T) {
	onBothSockets(t, setup{}, func(t *testing.T, r *socketRig) {
		answer := strings.Repeat("word ", 300) + "end"
		r.llm.Behave(fakeprovider.Always(fakeprovider.Reply{Text: answer, Gap: 10 * time.Millisecond}))
		began := time.Now()
		socket := r.follow(r.stream("fast"), "")
		r.lastOf(socket)
		// The last read's messages wait for no later one. A slow machine only loosens this.
		if got, most := len(socket.Messages()), int(time.Since(began).Seconds()*4)+3; got > most || socket.Text() != answer {
			t.Errorf("got %d messages, want %d at most, with the text %q", got, most, socket.Text())
		}
	})
}

func TestSocketStartsOverWithARetryAndEndsWithADeletedJob(t *testing.T) {
	onBothSockets(t, setup{}, func(t *testing.T, r *socketRig) {
		r.llm.Behave(func(call fakeprovider.Call) fakeprovider.Reply {
			if call.Number == r.llm.Calls()[0].Number {
				return fakeprovider.Reply{Text: "first try here", Pace: r.nextWord, CutAfter: 2}
			}
			return fakeprovider.Reply{Text: "second try", Pace: make(chan struct{})}
		})
		j := r.stream("twice")
		socket := r.follow(j, "")
		r.awaitText(socket, "first ")
		close(r.nextWord)
		r.awaitText(socket, "second ")
		r.ok("DELETE", "/v1/jobs/"+j.ID, nil)
		equal(t, "the last state", r.lastOf(socket).Data.State, job.Cancelled)
		r.refused(j.SocketURL, "404")
	})
}

func TestSocketLinkOpensOneJobAndEndsWithItsKey(t *testing.T) {
	onBothSockets(t, setup{lease: shortLease}, func(t *testing.T, r *socketRig) {
		key := kit.Decode[struct{ ID, Key string }](t, r.ok("POST", "/v1/keys", object{"tenant": "acme"}))
		j, other := r.As(key.Key).Submit(keyed(streamedChat("my words"))), r.stream("other words")
		_, ofEvents, _ := strings.Cut(j.EventsURL, "signature=")
		unsigned, _, _ := strings.Cut(j.SocketURL, "signature=")
		for _, forged := range []string{strings.Replace(j.SocketURL, j.ID, other.ID, 1), unsigned + "signature=" + ofEvents, strings.Replace(j.SocketURL, "&for="+key.ID, "", 1)} {
			r.refused(forged, "403")
		}
		r.Do("GET", "/v1/jobs/"+j.ID+"/socket", nil).Refused(400)
		r.Do("GET", "/v1/jobs/"+j.ID+"/result", nil).Refused(409)

		socket := r.follow(j, "")
		r.awaitText(socket, "my ")
		r.ok("DELETE", "/v1/keys/"+key.ID, nil)
		close(r.nextWord)
		equal(t, "the last word", r.lastOf(socket).Data.Code, "revoked")
		equal(t, "the text", socket.Text(), "my ")
		r.refused(j.SocketURL, "revoked")
		r.awaitNoReaders()
	})
}

func TestImpoliteSocketReaderIsToldWhyAndLosesItsPlace(t *testing.T) {
	onBothSockets(t, setup{lease: shortLease}, func(t *testing.T, r *socketRig) {
		j := r.stream("never ending")
		sockets := map[string]*kit.Socket{}
		for why, messages := range map[string][]string{
			"must be sent": nil, "not valid JSON": {"ping"}, "folow is not": {`{"folow": {}}`}, "once it is open": {`{}`},
			"must be a string": {`{"follow": {"last_event_id": 7}}`}, "1000 bytes": {strings.Repeat(" ", 2000)}, "one message": {`{"follow": {}}`, `{"follow": {}}`},
		} {
			sockets[why] = kit.Must(kit.OpenSocket(j.SocketURL))
			for _, message := range messages {
				kit.Check(t, sockets[why].Send(message))
			}
		}
		for why, socket := range sockets {
			kit.Receive(t, "the socket's end", socket.Closed)
			told := false
			for _, message := range socket.Messages() {
				told = told || message.Event == "error" && message.Data.Code == "bad_message" && strings.Contains(message.Data.Message, why)
			}
			if !told {
				t.Errorf("got %+v, want an error with %q", socket.Messages(), why)
			}
		}
		r.awaitNoReaders()
	})
}

func TestSocketsHaveTheirOwnCapWithAShareForEachTenant(t *testing.T) {
	onBothSockets(t, setup{config: "max_sockets: 3\ntenant_sockets: 2\nmax_streams: 1", lease: shortLease}, func(t *testing.T, r *socketRig) {
		ofAcme, ofZeta := r.keyOf("acme").Submit(keyed(streamedChat("a b"))), r.keyOf("zeta").Submit(keyed(streamedChat("z y")))
		first, _ := r.follow(ofAcme, ""), r.follow(ofAcme, "")
		r.refused(ofAcme.SocketURL, "tenant_sockets")
		quiet := r.follow(ofZeta, "")
		r.refused(ofZeta.SocketURL, "all 3 sockets of max_sockets")
		equal(t, "places of max_streams taken", len(r.redis.Keys(t.Context(), "*:streams*").Val()), 0)

		first.Drop()
		kit.Eventually(t, "the place is free", func() bool {
			_, err := kit.FollowSocket(ofZeta.SocketURL, "")
			return err == nil
		})
		kit.Eventually(t, "a quiet socket is kept alive", func() bool { return quiet.Count("keep_alive") > 0 })
		close(r.nextWord)
		equal(t, "the last state", r.lastOf(quiet).Data.State, job.Done)
		r.awaitNoReaders()
	})
}

func TestSocketOutlastsRedisAndIsToldWhenItsServerStops(t *testing.T) {
	s := newSystem(t, setup{lease: shortLease, redisArgs: []string{"--appendonly", "yes"}})
	p := s.start()
	p.Pause("llm", true)
	first, second := p.Submit(keyed(streamedChat("one"))), p.Submit(keyed(ask("two", job.Request{Delay: seconds(3600)}, nil)))
	socket, left := kit.Must(kit.FollowSocket(first.SocketURL, "")), kit.Must(kit.FollowSocket(second.SocketURL, ""))
	kit.Eventually(t, "the first states", func() bool { return socket.Count("state")+left.Count("state") == 2 })
	s.server.Kill()
	p.AwaitLog("a socket's events are held up")
	kit.Check(t, s.server.Restart())
	p.Pause("llm", false)
	kit.Receive(t, "the socket's end", socket.Closed)
	equal(t, "the last state", socket.Last().Data.State, job.Done)

	p.Interrupt()
	equal(t, "the status of a socket that is left", left.Status(), goingAway)
}
