package events

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"time"

	"github.com/sluiceq/sluice/shared/internal/submit"
)

// What a link opens.
const (
	OpensEvents = "events"
	OpensResult = "result"
)

// OpensSocket names the API's address too, which API Gateway does not tell the function of a socket.
func OpensSocket(baseURL string) string { return fmt.Sprintf("socket %q", baseURL) }

// Link opens one thing of one job, with no API key.
type Link struct {
	Opens, Job string
	// KeyID is the stored key that it was given to, if any. It ends with that key.
	KeyID string
}

// Sign gives the signature of the link that ends at expires.
func (l Link) Sign(secret []byte, expires string) string {
	mac := hmac.New(sha256.New, secret)
	fmt.Fprintf(mac, "%s %q %q%s", l.Opens, l.Job, expires, l.KeyID)
	return hex.EncodeToString(mac.Sum(nil))
}

// Query gives the parameters of a fresh link.
func (l Link) Query(secret []byte) string {
	expires := strconv.FormatInt(time.Now().Add(submit.LinkLasts).Unix(), 10)
	query := "expires=" + expires
	if l.KeyID != "" {
		query += "&for=" + l.KeyID
	}
	return query + "&signature=" + l.Sign(secret, expires)
}

// URL gives a fresh link to the job's events or result.
func (l Link) URL(secret []byte, baseURL string) string {
	return baseURL + "/v1/jobs/" + l.Job + "/" + l.Opens + "?" + l.Query(secret)
}
