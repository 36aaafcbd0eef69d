package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
)

const mailsInBulk = 2000

// compareMail sends a batch over STARTTLS with this build and with an earlier one.
// Each mail has 1 KB, the server wants a login, and the queue has its default concurrency.
func compareMail(dir string, before, now []string, runs int) error {
	fmt.Println("| Round trip | Mails a second, earlier | This build | Connections, earlier | This build | Ratio | Target |\n|---|---|---|---|---|---|---|")
	for _, roundTrip := range []time.Duration{0, 20 * time.Millisecond} {
		var rates, connections [2]samples
		for range runs {
			for i, command := range [][]string{before, now} {
				took, opened, err := sendBulk(command, dir, roundTrip)
				if err != nil {
					return err
				}
				rates[i], connections[i] = append(rates[i], mailsInBulk/took.Seconds()), append(connections[i], float64(opened))
			}
		}
		fmt.Printf("| %s | %s | %s | %s | %s | %s |\n", roundTrip, rates[0], rates[1], connections[0], connections[1], atLeast(2)(rates[1].median()/rates[0].median()))
	}
	return nil
}

// sendBulk gives the time from the batch's submit until the mail server has the last mail.
func sendBulk(command []string, dir string, roundTrip time.Duration) (took time.Duration, connections int32, err error) {
	var received atomic.Int32
	all := make(chan struct{})
	mail := &kit.MailServer{RoundTrip: roundTrip, Receive: func([]string, []byte) error {
		if received.Add(1) == mailsInBulk {
			close(all)
		}
		return nil
	}}
	defer mail.Start()()
	_, certificate := kit.LoopbackCertificate()
	config := fmt.Sprintf("email: {senders: [news@example.com], smtp: {host: 127.0.0.1, port: %d, username: shop, password: {env: SMTP_PASSWORD}}}", mail.Port)
	certificatePath := filepath.Join(dir, "mail.pem")
	if err := os.WriteFile(certificatePath, certificate, 0o600); err != nil {
		return 0, 0, err
	}
	s, err := startConfigured(command, dir, config, "SSL_CERT_FILE="+certificatePath, "SMTP_PASSWORD=dummy")
	if err != nil {
		return 0, 0, err
	}
	defer s.close()
	var lines strings.Builder
	for i := range mailsInBulk {
		lines.Write(kit.Encode(object{"kind": "email.send", "input": object{"to": fmt.Sprint(i, "@example.org"), "subject": "Sale", "text": strings.Repeat("All must go. ", 80)}}))
		lines.WriteByte('\n')
	}
	began := time.Now()
	if err := s.Call(http.MethodPost, "/v1/batches", lines.String(), nil); err != nil {
		return 0, 0, err
	}
	select {
	case <-all:
		return time.Since(began), mail.Connections.Load(), nil
	case <-time.After(2 * kit.Patience):
		return 0, 0, errors.New("the mails did not all arrive")
	}
}
