package gateway

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/sluiceq/sluice/shared/internal/platform/awsconfig"
)

const (
	postTimeout = 3 * time.Second
	// postsAtOnce bounds the TLS handshakes that a slow gateway can cause.
	postsAtOnce = 32
)

// After these two a message has surely not arrived.
var (
	ErrGone      = errors.New("API Gateway has no such connection")
	ErrThrottled = errors.New("API Gateway is throttling posts")
)

// Connections is the management API of a WebSocket API's stage.
type Connections struct {
	url    string
	client *http.Client
	signer *signer.Signer
}

// NewConnections takes the address that clients connect to.
func NewConnections(socketURL string) *Connections {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxConnsPerHost, transport.MaxIdleConnsPerHost = postsAtOnce, postsAtOnce
	return &Connections{
		url:    "http" + strings.TrimPrefix(socketURL, "ws") + "/@connections/",
		client: &http.Client{Transport: transport, Timeout: postTimeout}, signer: signer.NewSigner(),
	}
}

// Post sends a message.
func (c *Connections) Post(ctx context.Context, connection string, message []byte) error {
	return c.call(ctx, http.MethodPost, connection, message)
}

// Close ends a connection.
func (c *Connections) Close(ctx context.Context, connection string) error {
	return c.call(ctx, http.MethodDelete, connection, nil)
}

func (c *Connections) call(ctx context.Context, method, connection string, body []byte) error {
	config, err := awsconfig.Load(ctx)
	if err != nil {
		return err
	}
	credentials, err := config.Credentials.Retrieve(ctx)
	if err != nil {
		return err
	}
	r, err := http.NewRequestWithContext(ctx, method, c.url+url.QueryEscape(connection), bytes.NewReader(body))
	if err != nil {
		return err
	}
	digest := sha256.Sum256(body)
	if err := c.signer.SignHTTP(ctx, credentials, r, hex.EncodeToString(digest[:]), "execute-api", config.Region, time.Now()); err != nil {
		return err
	}
	response, err := c.client.Do(r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body) // So that the connection is used again.
	switch {
	case response.StatusCode == http.StatusGone:
		return ErrGone
	case response.StatusCode == http.StatusTooManyRequests:
		return ErrThrottled
	case response.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("API Gateway answered %s", response.Status)
	}
	return nil
}
