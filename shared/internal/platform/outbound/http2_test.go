package outbound

import (
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"

	"github.com/sluiceq/sluice/infra/test/kit/testkind"
)

// A server that retires a connection says which requests it has begun, as nginx does after each thousand.
func TestRequestThatAnHTTP2ServerHasNotBegunIsSentAgain(t *testing.T) {
	t.Parallel()
	for lastBegun, outcome := range []string{"done", "connection_lost unknown"} {
		var connections atomic.Int32
		server := httptest.NewUnstartedServer(nil)
		server.EnableHTTP2 = true
		server.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
			isFirst := connections.Add(1) == 1
			_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
			frames := http2.NewFramer(conn, conn)
			_ = frames.WriteSettings()
			for frame, err := frames.ReadFrame(); err == nil; frame, err = frames.ReadFrame() {
				if data, isData := frame.(*http2.DataFrame); !isData || !data.StreamEnded() {
					continue
				}
				if !isFirst {
					const status200 = 0x88
					_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: []byte{status200}, EndHeaders: true, EndStream: true})
				} else if _ = frames.WriteGoAway(uint32(lastBegun), http2.ErrCodeNo, nil); lastBegun > 0 {
					return
				}
			}
		}}
		server.StartTLS()
		t.Cleanup(server.Close)
		client := Trusted(0)
		client.Transport.(transport).TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
		_, err := call(t.Context(), client, http.MethodPost, server.URL)
		testkind.Want(t, err, outcome)
		if got := int(connections.Load()); got != 2-lastBegun {
			t.Errorf("%d connections for %s", got, outcome)
		}
		server.CloseClientConnections()
	}
}
