package outbound

import (
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testkind"
)

var loopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}

func TestGuardPermitsOnlyPublicAndAllowedAddresses(t *testing.T) {
	t.Parallel()
	g := newGuard([]netip.Prefix{netip.MustParsePrefix("10.1.0.0/16"), netip.MustParsePrefix("fd12::/16")})
	for permitted, addresses := range map[bool]string{
		true: "93.184.216.34 2606:4700::1 ::ffff:93.184.216.34 64:ff9b::93.184.216.34 10.1.2.3 ::ffff:10.1.2.3 fd12::1",
		false: "127.0.0.1 0.0.0.0 10.2.0.1 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 255.255.255.255 " +
			":: ::1 fe80::1 fe80::1%eth0 fd00::1 ff02::1 ::ffff:127.0.0.1 ::127.0.0.1 " +
			"64:ff9b::127.0.0.1 64:ff9b::169.254.1.1 64:ff9b:1::1 2002:7f00:1:: 2001::1 2001:db8::1%eth0",
	} {
		for address := range strings.FieldsSeq(addresses) {
			if g.permits(netip.MustParseAddr(address)) != permitted {
				t.Errorf("permits(%s) is %t", address, !permitted)
			}
		}
	}
}

func TestGuardedClientRefusesLoopbackUnlessAllowed(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	url := kit.Serve(t, func(http.ResponseWriter, *http.Request) { calls.Add(1) })
	for _, url := range []string{url, strings.Replace(url, "127.0.0.1", "localhost", 1)} {
		_, err := call(t.Context(), Guarded(nil), http.MethodGet, url)
		testkind.Want(t, err, "address_refused permanent")
		if !strings.Contains(err.Error(), "SLUICE_ALLOW_NETS") {
			t.Errorf("%q does not say how to allow the address", err)
		}
	}
	if _, err := call(t.Context(), Guarded(loopback), http.MethodGet, url); err != nil || calls.Load() != 1 {
		t.Errorf("got %v after %d calls, want only the allowed one", err, calls.Load())
	}
}

// redirectFirst answers for a public server, which a test cannot have.
type redirectFirst struct {
	http.RoundTripper
	to string
}

func (r redirectFirst) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Response != nil {
		return r.RoundTripper.RoundTrip(req)
	}
	return &http.Response{StatusCode: http.StatusFound, Header: http.Header{"Location": {r.to}}, Body: http.NoBody}, nil
}

func TestGuardHoldsAfterARedirect(t *testing.T) {
	t.Parallel()
	client := Guarded(nil)
	client.Transport = redirectFirst{client.Transport, kit.Serve(t, func(http.ResponseWriter, *http.Request) {
		t.Error("the private server was called")
	})}
	_, err := call(t.Context(), client, http.MethodGet, "http://public.invalid/")
	testkind.Want(t, err, "address_refused permanent")
}

func TestGuardedClientIgnoresProxyVariables(t *testing.T) {
	t.Setenv("HTTP_PROXY", kit.Serve(t, nil))
	req, _ := http.NewRequest(http.MethodGet, "http://public.invalid/", nil)
	if proxy, err := Guarded(nil).Transport.(transport).Proxy(req); proxy != nil || err != nil {
		t.Errorf("the proxy is %v, %v", proxy, err)
	}
}

func TestRedirectsAreLimitedAndCarryNoReferer(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	url := kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1); r.Referer() != "" {
			t.Errorf("Referer is %s", r.Referer())
		}
		http.Redirect(w, r, map[string]string{"/loop": "/loop", "/ftp": "ftp://public.invalid/"}[r.URL.Path], http.StatusFound)
	})
	_, err := call(t.Context(), Guarded(loopback), http.MethodGet, url+"/loop")
	testkind.Want(t, err, "bad_redirect permanent")
	if calls.Load() != 1+maxRedirects {
		t.Errorf("%d calls", calls.Load())
	}
	_, err = call(t.Context(), Guarded(loopback), http.MethodGet, url+"/ftp")
	testkind.Want(t, err, "bad_redirect permanent")
	if status, err := call(t.Context(), Trusted(0), http.MethodGet, url+"/loop"); status != http.StatusFound {
		t.Errorf("the trusted client got %d, %v", status, err)
	}
}
