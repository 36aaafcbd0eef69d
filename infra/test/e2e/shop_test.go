package e2e

import (
	"bytes"
	"fmt"
	"image"
	_ "image/png"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/emersion/go-smtp"
	_ "golang.org/x/image/webp"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
)

const customers, notified = 2000, 50

// inboxes count what each recipient has been sent.
type inboxes struct {
	mu    sync.Mutex
	count map[string]int
}

func (t *inboxes) add(to string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.count == nil {
		t.count = map[string]int{}
	}
	t.count[to]++
	return t.count[to]
}

func (t *inboxes) wantOnceEach(test *testing.T, what string, recipients int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	equal(test, what+" went to", len(t.count), recipients)
	for to, count := range t.count {
		equal(test, what+" to "+to, count, 1)
	}
}

// smsVendor answers 200 whatever happens. It is busy at the first try for a number that ends in 3, and knows no number 0.
type smsVendor struct {
	opens         atomic.Pointer[time.Time]
	tried, sent   inboxes
	tokens, early atomic.Int32
}

func (v *smsVendor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if time.Now().Before(*v.opens.Load()) {
		v.early.Add(1)
	}
	switch _, secret, _ := r.BasicAuth(); {
	case r.URL.Path == "/token" && secret == "sms-secret":
		v.tokens.Add(1)
		fmt.Fprint(w, `{"access_token": "sms-token", "expires_in": 3600}`)
	case r.Header.Get("Authorization") != "Bearer sms-token":
		w.WriteHeader(http.StatusUnauthorized)
	case r.URL.Query().Get("to") == "0":
		fmt.Fprint(w, `{"code": "3018", "message": "없는 번호"}`)
	case v.tried.add(r.URL.RawQuery) == 1 && strings.HasSuffix(r.URL.RawQuery, "3"):
		fmt.Fprint(w, `{"code": "9999"}`)
	default:
		v.sent.add(r.URL.RawQuery)
		fmt.Fprint(w, `{"code": "0000"}`)
	}
}

func linesOf(count int, request func(i int) object) string {
	var text strings.Builder
	for i := range count {
		line := request(i)
		line["custom_id"] = fmt.Sprint(i)
		text.Write(append(kit.Encode(line), '\n'))
	}
	return text.String()
}

// saleGraph makes three sizes of a photo, and a poster from the largest.
func saleGraph(photo, callbackURL string) object {
	saveTo := func(name string) object {
		return object{"store": "cdn", "key": "1042/" + name, "cache_control": "public, max-age=31536000"}
	}
	jobs := []object{{"name": "poster", "kind": "image.compose", "after": []string{"w1200"}, "save_to": saveTo("가을 세일.png"), "input": object{
		"width": 600, "height": 900, "layers": []object{
			{"image": "sluice://stores/cdn/1042/1200.webp", "width": 600, "height": 600, "fit": "cover"},
			{"rectangle": "#e63946", "x": 30, "y": 540, "width": 540, "height": 120, "radius": 24},
			{
				"text": "(주)한빛상점 가을맞이 전품목 50%할인", "x": 50, "y": 540, "width": 500, "height": 120, "size": 90, "min_size": 20,
				"bold": true, "color": "white", "align": "center", "valign": "middle", "line_height": 1.15,
			},
			{"text": strings.Repeat("제주 노지 감귤 5kg(소과) 1+1 행사, ", 9), "x": 40, "y": 700, "width": 520, "size": 34, "max_lines": 3},
		},
	}}}
	for _, width := range []int{200, 600, 1200} {
		jobs = append(jobs, object{
			"name": fmt.Sprint("w", width), "kind": "image.thumbnail", "save_to": saveTo(fmt.Sprint(width, ".webp")),
			"input": object{"image": photo, "width": width, "format": "webp", "quality": 75, "enlarge": false},
		})
	}
	return object{"jobs": jobs, "callback_url": callbackURL}
}

type shopCallback struct {
	Type string
	Data struct {
		Counts counts
		Jobs   map[string]struct{ Result job.File }
	}
}

// To look at the pictures, run it with -v -artifacts.
func TestShopsDayFromItsConfigurationFile(t *testing.T) {
	if found, _ := filepath.Glob("/usr/share/fonts/*/nanum"); found == nil {
		t.Skip("needs the Nanum fonts: apt-get install fonts-nanum")
	}
	s := newSystem(t, setup{load: heavy})
	minio, photo := kit.StartMinIO(t, "shop-images"), phonePhoto(t)
	makePublic(t, minio, "shop-images")
	var posterURL atomic.Value
	var mailed inboxes
	var offered atomic.Int32
	mail := &kit.MailServer{Receive: func(to []string, message []byte) error {
		if offered.Add(1) == customers/2 {
			return &smtp.SMTPError{Code: 451, Message: "Too many messages, slow down"}
		}
		if text := strings.NewReplacer("=\r\n", "").Replace(string(message)); !strings.Contains(text, posterURL.Load().(string)) || !strings.Contains(text, "Precedence: bulk") {
			return &smtp.SMTPError{Code: 554, Message: "this is not the sale's mail"}
		}
		mailed.add(strings.Join(to, ","))
		return nil
	}}
	t.Cleanup(mail.Start())
	vendor, bodies := &smsVendor{}, make(chan []byte, 10)
	hook := kit.Serve(t, func(_ http.ResponseWriter, r *http.Request) { bodies <- kit.Must(io.ReadAll(r.Body)) })
	next := func(what string) shopCallback { return kit.Decode[shopCallback](t, kit.Receive(t, what, bodies)) }

	_, certificate := kit.LoopbackCertificate()
	var opens time.Time
	p := s.startAfter(func() {
		opens = time.Now().In(kit.Must(time.LoadLocation("Asia/Seoul"))).Add(hold).Truncate(time.Second)
		vendor.opens.Store(&opens)
		values := map[string]string{
			"MINIO": minio.URL, "SMTP_PORT": fmt.Sprint(mail.Port), "VENDOR": kit.Serve(t, vendor.ServeHTTP),
			"OPENS": opens.Format(time.TimeOnly), "CLOSES": opens.Add(13 * time.Hour).Format(time.TimeOnly),
		}
		kit.Write(t, s.config, os.Expand(kit.Read("infra/test/e2e/testdata/shop.yaml"), func(name string) string { return values[name] }))
	}, append(minio.Env(), "SSL_CERT_FILE="+kit.TempFile(t, "mail.pem", certificate), "SMTP_PASSWORD=dummy", "SMS_SECRET=sms-secret", "SLUICE_ALLOW_NETS=127.0.0.1")...)

	notices := kit.Decode[struct{ ID string }](t, p.ok("POST", "/v1/batches", linesOf(notified+1, func(i int) object {
		return object{"kind": "http.request", "input": object{"endpoint": "sms", "path": fmt.Sprint("/send?to=", i), "body": object{"text": "가을 세일"}}}
	}))).ID
	firstNotice := strings.TrimPrefix(notices, "batch_") + "-1"
	equal(t, "the notices wait until", p.waitsFor(firstNotice, job.ReasonHours).Until.Unix(), opens.Unix())

	p.ok("POST", "/v1/graphs", saleGraph(p.Upload(photo), hook))
	pictures := next("the graph's callback")
	equal(t, "the graph", pictures.Type, "graph.done")
	for name, size := range map[string]image.Point{"w200": {200, 267}, "w600": {600, 800}, "w1200": {1200, 1600}, "poster": {600, 900}} {
		file := pictures.Data.Jobs[name].Result
		served := p.Do("GET", file.URL, nil).Want(http.StatusOK)
		picture, format, err := image.Decode(bytes.NewReader(served.Body))
		kit.Check(t, err)
		kit.Write(t, filepath.Join(t.ArtifactDir(), name+"."+format), served.Body)
		equal(t, name+" is in the bucket, with no signature", strings.HasPrefix(file.URL, minio.URL+"/shop-images/products/1042/") && !strings.Contains(file.URL, "?"), true)
		equal(t, name+"'s size", picture.Bounds().Size(), size)
		equal(t, name+"'s headers", served.Header.Get("Content-Type")+" "+served.Header.Get("Cache-Control"), "image/"+format+" public, max-age=31536000")
	}

	posterURL.Store(pictures.Data.Jobs["poster"].Result.URL)
	mails := linesOf(customers+1, func(i int) object {
		to := fmt.Sprintf("고객%d <customer%[1]d@example.org>", i)
		if i == 1234 {
			to = "customer at example.org"
		}
		return object{"kind": "email.send", "input": object{
			"to": to, "subject": "가을맞이 50%할인", "text": posterURL.Load(), "headers": object{"Precedence": "bulk", "Feedback-ID": "autumn:news:shop"},
		}}
	})
	p.ok("POST", "/v1/batches?on_invalid=fail_line&callback_url="+hook, object{"source": p.Upload(mails)})
	kit.Eventually(t, "the first mail", func() bool { return offered.Load() > 0 })
	p.drained("email")
	equal(t, "the mails", next("the batch's callback").Data.Counts, counts{Done: customers, Failed: 1})
	mailed.wantOnceEach(t, "mail", customers)
	t.Logf("%d mails took %d connections", customers, mail.Connections.Load())
	equal(t, "connections were used again", mail.Connections.Load() <= customers/5, true)

	equal(t, "the notices", p.drained("marketing"), counts{Done: notified, Failed: 1})
	equal(t, "the unknown number's failure says why", strings.Contains(p.fails(firstNotice, "request_rejected").Error.Message, "없는 번호"), true)
	vendor.sent.wantOnceEach(t, "notices", notified)
	equal(t, "calls before the hours", vendor.early.Load(), 0)
	equal(t, "tokens", vendor.tokens.Load(), 1)
	for _, secret := range []string{"sms-secret", "sms-token", "customer7@"} {
		equal(t, "the log has "+secret, strings.Contains(p.Log(), secret), false)
	}
}

func TestMailServerWithFewConnectionsGetsEveryMailAndCostsNoAttempt(t *testing.T) {
	const count = 150
	var mailed inboxes
	mail := &kit.MailServer{MostConnections: 10, RoundTrip: 5 * time.Millisecond, Receive: func(to []string, _ []byte) error {
		mailed.add(to[0])
		return nil
	}}
	t.Cleanup(mail.Start())
	p := newSystem(t, setup{config: fmt.Sprintf("email: {senders: [news@example.com], smtp: {host: 127.0.0.1, port: %d, tls: none}}", mail.Port)}).start()
	p.Pause("email", true)
	ids := p.submitMany(count, func(i int) job.Request {
		return job.Request{Kind: "email.send", MaxAttempts: 1, Input: kit.Encode(object{"to": fmt.Sprint(i, "@example.org"), "subject": "Sale", "text": "Sale"})}
	})
	p.Pause("email", false)
	kit.Eventually(t, "a cool-down", func() bool { return bytes.Contains(p.ok("GET", "/v1/queues/email", nil), []byte("cool_down")) })
	began := time.Now()
	equal(t, "the mails", p.drained("email"), counts{Done: len(ids)})
	mailed.wantOnceEach(t, "mail", count)
	t.Logf("%d connections were tried in %s", mail.Connections.Load(), rounded(time.Since(began)))
	equal(t, "it tried fewer at once", mail.Connections.Load() < 2*count, true)
}
