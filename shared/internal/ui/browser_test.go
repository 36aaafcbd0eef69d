package ui_test

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/restapi"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

var screenshots = flag.String("screenshots", "", "a folder to save pictures of the pages in")

// stage is the prefix that API Gateway puts before every path.
const stage = restapi.Stage

// tab is the dashboard in a Chromium of its own. The test fails if the page logs
// an error, breaks its policy, or leaves the stage's prefix.
type tab struct {
	t    *testing.T
	ctx  context.Context
	base string
	// outage makes the API answer 503 to everything but the page's own files.
	outage atomic.Bool
	// onLambda says that the server is one that deploy has made.
	onLambda bool
}

// startKeyed turns authentication on, which a server behind a gateway needs.
func startKeyed(t *testing.T, settings config.Settings, kinds ...job.Definition) *testapp.Server {
	t.Helper()
	settings.AdminKey = "the-first-admin-key"
	if *lambdaRun != "" {
		return deploy(t, settings, kinds)
	}
	return testapp.Start(t, settings, kinds...)
}

// openTab loads /ui through a gateway, and signs in if the client has a key.
func openTab(t *testing.T, client kit.Client) *tab {
	t.Helper()
	b := &tab{t: t, onLambda: strings.HasSuffix(client.URL, stage)}
	b.base = kit.Serve(t, b.gatewayTo(client.URL).ServeHTTP) + stage
	if b.open(); client.Key != "" {
		b.signIn(client.Key)
	}
	return b
}

func (b *tab) open() {
	t := b.t
	t.Helper()
	if *lambdaRun != "" && !b.onLambda {
		t.Skip("starts a server of its own")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(kit.Browser(t)), chromedp.DisableGPU,
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-sync", true),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.WSURLReadTimeout(kit.Patience))
	ctx, cancel := context.WithTimeout(context.Background(), 10*kit.Patience)
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	b.ctx, _ = chromedp.NewContext(ctx)
	b.resize(1440, 900)

	messages, read := chromedp.Console(b.ctx), make(chan struct{})
	go func() {
		defer close(read)
		for message, err := range messages {
			if err != nil {
				return
			}
			// The browser logs each answer that is not 2xx. The page shows those of the API, and the tests read them there.
			if message.Source != "network" || !strings.HasPrefix(message.URL, b.base+"/v1/") {
				t.Errorf("the console says %s (%s)", message, message.URL)
			}
		}
	}()
	t.Cleanup(func() {
		_ = chromedp.Cancel(b.ctx) // A browser that is killed leaves a temporary folder behind.
		stopBrowser()
		cancel()
		<-read
	})

	b.do(chromedp.Navigate(b.base + "/ui"))
}

func (b *tab) gatewayTo(address string) http.Handler {
	api, _ := url.Parse(address)
	proxy := httputil.NewSingleHostReverseProxy(api)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path, staged := strings.CutPrefix(r.URL.Path, stage)
		isAPI := strings.HasPrefix(path, "/v1/")
		if !staged {
			b.t.Errorf("the page asked for %s, outside the stage", r.URL)
		}
		if isAPI && r.Method == http.MethodGet && !isMeasured(path) {
			b.t.Errorf("the page reads %s, which is not among the dashboardCalls", path)
		}
		if isAPI && b.outage.Load() {
			http.Error(w, `{"detail":"the queue's Redis is unavailable"}`, http.StatusServiceUnavailable)
			return
		}
		r.Header.Set("X-Forwarded-Prefix", stage)
		http.StripPrefix(stage, proxy).ServeHTTP(w, r)
	})
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	kit.Check(b.t, chromedp.Do(b.ctx, steps...))
}

// script fills in JavaScript's %s with quoted texts.
func script(code string, texts ...string) string {
	quoted := make([]any, len(texts))
	for i, text := range texts {
		encoded, _ := json.Marshal(text)
		quoted[i] = encoded
	}
	return fmt.Sprintf(code, quoted...)
}

func (b *tab) eval(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	if err != nil {
		b.t.Fatalf("%s: %v", expression, err)
	}
	return value
}

func (b *tab) until(expression string) {
	b.t.Helper()
	for giveUp := time.Now().Add(kit.Patience); b.eval("Boolean("+expression+")") != "true"; time.Sleep(40 * time.Millisecond) {
		if time.Now().After(giveUp) {
			b.t.Fatalf("gave up waiting until %s. The page says:\n%.3000s", expression, b.eval("document.body.innerText"))
		}
	}
}

// see waits until one element that the selector finds shows all the texts.
func (b *tab) see(selector string, texts ...string) {
	b.t.Helper()
	condition := script("[...document.querySelectorAll(%s)].some(e => e.checkVisibility()", selector)
	for _, text := range texts {
		condition += script(" && e.innerText.includes(%s)", text)
	}
	b.until(condition + ")")
}

func (b *tab) wantNone(selector string) {
	b.t.Helper()
	if found := b.eval(script("document.querySelector(%s)?.outerHTML ?? ''", selector)); found != "" {
		b.t.Errorf("the page has %s: %.300s", selector, found)
	}
}

// press focuses the link or button with a label within the selector's elements, and presses Enter.
func (b *tab) press(within, label string) {
	b.t.Helper()
	b.until(script(`[...document.querySelectorAll(%s + ' :is(a, button)')].some(e => e.innerText === %s && (e.focus(), e === document.activeElement))`, within, label))
	b.keys("\r")
}

func (b *tab) keys(text string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(text))
}

// find looks an id up by the shortcut. KeyEvent would type the slash even where the page prevents that.
func (b *tab) find(id string) {
	b.t.Helper()
	if _, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"}); err != nil {
		b.t.Fatal(err)
	}
	b.keys(id + "\r")
}

// fill replaces a field's text by typing.
func (b *tab) fill(selector, text string) {
	b.t.Helper()
	b.until(script("(e => e && (e.focus(), e.value = '', true))(document.querySelector(%s))", selector))
	b.keys(text)
}

// choose picks an option of a select.
func (b *tab) choose(name, option string) {
	b.t.Helper()
	b.until(script("(e => e && (e.value = %s, e.dispatchEvent(new Event('change'))))(document.querySelector(%s))", option, "select[name="+name+"]"))
}

// point moves the pointer onto the first element that the selector finds.
func (b *tab) point(selector string) {
	b.t.Helper()
	b.see(selector)
	var box struct{ X, Y float64 }
	kit.Check(b.t, json.Unmarshal([]byte(b.eval(script("JSON.stringify(document.querySelector(%s).getBoundingClientRect())", selector))), &box))
	if _, err := chromedp.Call(b.ctx, input.DispatchMouseEvent, input.DispatchMouseEventParams{Type: "mouseMoved", X: box.X + 5, Y: box.Y + 5}); err != nil {
		b.t.Fatal(err)
	}
}

func (b *tab) rows(count int) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.querySelectorAll('tbody tr').length === %d", count))
}

// fits checks the page at a tablet's and a phone's width.
func (b *tab) fits(name string) {
	b.t.Helper()
	for _, width := range []int64{360, 820, 1024, 1440} {
		b.resize(width, 900)
		b.wantNoSidewaysScroll()
		b.shoot(fmt.Sprint(name, "-", width))
	}
}

func (b *tab) signIn(key string) {
	b.t.Helper()
	b.fill("input[name=key]", key+"\r")
	b.see("#top nav", "Overview")
}

func (b *tab) goTo(page string) {
	b.t.Helper()
	b.eval(script("location.hash = %s", "#/"+page))
}

func (b *tab) resize(width, height int64) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(width, height))
}

func (b *tab) prefer(scheme string) {
	b.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		b.t.Fatal(err)
	}
}

func (b *tab) shoot(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	if err = cmp.Or(err, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644)); err != nil {
		b.t.Fatal(err)
	}
}

// row selects the table row with a key.
func row(key string) string { return fmt.Sprintf("tr[data-key=%q]", key) }

// card selects the card with a title.
func card(title string) string { return fmt.Sprintf("section[data-key=%q]", title) }
