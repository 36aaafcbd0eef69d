package email

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"mime"
	"net/mail"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpguts"

	"github.com/sluiceq/sluice/shared/job"
)

const (
	// maxRecipients is SES's limit.
	maxRecipients  = 50
	maxAttachments = 20
	maxHeaders     = 20
	// maxThreadBytes is for References and In-Reply-To, and holds some hundreds of ids.
	maxThreadBytes = 16 << 10
	// These keep every line of a message under SMTP's 998 bytes.
	maxHeaderBytes     = 900
	maxWordBytes       = 920
	maxHeaderNameBytes = 76
	maxAddressBytes    = 320
	maxFilenameBytes   = 180
	maxTypeBytes       = 120
)

type input struct {
	From    string    `json:"from,omitempty" doc:"An address that email.senders allows; the first of those by default"`
	To      addresses `json:"to,omitzero" doc:"With cc and bcc, from 1 to 50 addresses. Names may be in any script, and addresses are ASCII"`
	Cc      addresses `json:"cc,omitzero"`
	Bcc     addresses `json:"bcc,omitzero"`
	ReplyTo addresses `json:"reply_to,omitzero"`

	Subject     string            `json:"subject" doc:"One line, of up to 900 bytes"`
	Text        string            `json:"text,omitempty" doc:"Required, unless html is given"`
	HTML        string            `json:"html,omitempty"`
	Headers     map[string]string `json:"headers,omitempty" doc:"Up to 20, as plain text: List-Unsubscribe, List-Unsubscribe-Post, List-Id, List-Subscribe, List-Help, List-Owner, List-Archive, Precedence, Feedback-ID, CFBL-Address, CFBL-Feedback-ID, Importance, In-Reply-To, References, Auto-Submitted, or any X- but X-SES-. Each has up to 900 bytes, or 16 KiB if it lists message ids"`
	Attachments []attachment      `json:"attachments,omitempty" doc:"Up to 20, of 10 MiB in all"`
}

// addresses is one address or an array of them.
type addresses struct{ json.RawMessage }

func (addresses) Forms() []any { return []any{"", []string{}} }

type attachment struct {
	Source      string `json:"source"`
	Filename    string `json:"filename"`
	ContentType string `json:"content_type,omitempty" doc:"A message/rfc822 goes as application/octet-stream if it has a line of over 998 bytes, or is not ASCII and meets SES or a server without 8BITMIME"`
	Inline      bool   `json:"inline,omitempty" doc:"Lets the HTML show it as cid:FILENAME"`
}

// people are a message's addresses, parsed.
type people struct {
	from                 *mail.Address
	to, cc, bcc, replyTo []*mail.Address
}

// bare drops the names, and repeats.
func bare(addresses []*mail.Address) []string {
	var list []string
	for _, a := range addresses {
		if !slices.Contains(list, a.Address) {
			list = append(list, a.Address)
		}
	}
	return list
}

func (in input) check(senders []string) (people, error) {
	from, err := in.sender(senders)
	if err != nil {
		return people{}, err
	}
	to, toErr := parseAddresses("to", in.To.RawMessage)
	cc, ccErr := parseAddresses("cc", in.Cc.RawMessage)
	bcc, bccErr := parseAddresses("bcc", in.Bcc.RawMessage)
	replyTo, replyErr := parseAddresses("reply_to", in.ReplyTo.RawMessage)
	if err := cmp.Or(toErr, ccErr, bccErr, replyErr); err != nil {
		return people{}, err
	}
	if count := len(to) + len(cc) + len(bcc); count == 0 || count > maxRecipients {
		return people{}, job.Invalid("to", "must, with cc and bcc, have 1 to %d recipients", maxRecipients)
	}
	return people{from, to, cc, bcc, replyTo}, cmp.Or(in.checkContent(), in.checkHeaders(), in.checkAttachments())
}

func (in input) sender(senders []string) (*mail.Address, error) {
	if len(senders) == 0 {
		return nil, job.Invalid("from", "email.send is not set up: list the allowed addresses under email.senders in the configuration file")
	}
	if in.From == "" && strings.HasPrefix(senders[0], "@") {
		return nil, job.Invalid("from", "is required")
	}
	from, err := parseAddress("from", cmp.Or(in.From, senders[0]))
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(senders, func(allowed string) bool {
		return strings.EqualFold(allowed, from.Address) || strings.EqualFold(allowed, "@"+domainOf(from.Address))
	}) {
		return nil, job.Invalid("from", "is not allowed by email.senders in the configuration file")
	}
	return from, nil
}

func domainOf(address string) string { return address[strings.LastIndex(address, "@")+1:] }

func parseAddresses(field string, value json.RawMessage) ([]*mail.Address, error) {
	var one string
	if len(value) == 0 || json.Unmarshal(value, &one) == nil {
		if one == "" {
			return nil, nil
		}
		address, err := parseAddress(field, one)
		return []*mail.Address{address}, err
	}
	var many []string
	if json.Unmarshal(value, &many) != nil || len(many) > maxRecipients {
		return nil, job.Invalid(field, "must be an address, or an array of at most %d", maxRecipients)
	}
	addresses := make([]*mail.Address, len(many))
	for i, text := range many {
		var err error
		if addresses[i], err = parseAddress(fmt.Sprintf("%s[%d]", field, i), text); err != nil {
			return nil, err
		}
	}
	return addresses, nil
}

func parseAddress(field, text string) (*mail.Address, error) {
	if err := checkLine(field, text, maxAddressBytes); err != nil {
		return nil, err
	}
	address, err := mail.ParseAddress(text)
	if err != nil {
		return nil, job.Invalid(field, `must be one address, such as ada@example.com or "Lovelace, Ada" <ada@example.com>; put several in an array`)
	}
	// An address that needs quoting is read differently by different servers.
	if !isASCII(address.Address) || (&mail.Address{Address: address.Address}).String() != "<"+address.Address+">" {
		return nil, job.Invalid(field, "must be in plain ASCII, its name aside; write an international domain as xn--…")
	}
	// The name may have held a line break in encoded form.
	return address, checkLine(field, address.Name, maxAddressBytes)
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII })
}

// checkLine is for text that goes into a header, where a line break would start another.
func checkLine(field, text string, maxBytes int) error {
	if len(text) > maxBytes {
		return job.Invalid(field, "is longer than %d bytes", maxBytes)
	}
	if strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }) {
		return job.Invalid(field, "must be one line without control characters")
	}
	return nil
}

func (in input) checkContent() error {
	if strings.TrimSpace(in.Subject) == "" {
		return job.Invalid("subject", "is required")
	}
	if in.Text == "" && in.HTML == "" {
		return job.Invalid("text", "is required, unless html is given")
	}
	return checkLine("subject", in.Subject, maxHeaderBytes)
}

func (in input) checkHeaders() error {
	if len(in.Headers) > maxHeaders {
		return job.Invalid("headers", "may have at most %d entries", maxHeaders)
	}
	seen := map[string]bool{}
	for name, value := range in.Headers {
		lower, limit := strings.ToLower(name), maxHeaderBytes
		// SES obeys X-SES- headers, which can choose another identity to send as.
		custom := strings.HasPrefix(lower, "x-") && !strings.HasPrefix(lower, "x-ses-") &&
			httpguts.ValidHeaderFieldName(name) && len(name) <= maxHeaderNameBytes
		switch {
		case !custom && structuredHeaders[lower] == nil:
			allowed := strings.Join(slices.Sorted(maps.Keys(structuredHeaders)), ", ")
			return job.Invalid("headers", "%.80q cannot be set; these can: %s, and X- headers other than X-SES-", name, allowed)
		case !custom && seen[lower]:
			return job.Invalid("headers", "%s is given twice", lower)
		case lower == "references" || lower == "in-reply-to":
			limit = maxThreadBytes
		}
		seen[lower] = true
		if err := checkLine("headers."+name, value, limit); err != nil {
			return err
		}
		if _, err := wordsOf(name, value); err != nil {
			return job.Invalid("headers."+name, "%v", err)
		}
	}
	return nil
}

func (in input) checkAttachments() error {
	if len(in.Attachments) > maxAttachments {
		return job.Invalid("attachments", "may have at most %d entries", maxAttachments)
	}
	for i, a := range in.Attachments {
		field := fmt.Sprintf("attachments[%d].", i)
		if err := cmp.Or(checkLine(field+"filename", a.Filename, maxFilenameBytes), checkLine(field+"content_type", a.ContentType, maxTypeBytes)); err != nil {
			return err
		}
		mediaType, _, typeErr := mime.ParseMediaType(cmp.Or(a.ContentType, "application/octet-stream"))
		switch {
		case a.Source == "":
			return job.Invalid(field+"source", "is required")
		case a.Filename == "":
			return job.Invalid(field+"filename", "is required")
		case a.Inline && !httpguts.ValidHeaderFieldName(a.Filename):
			return job.Invalid(field+"filename", "must be ASCII without spaces, such as logo.png, since it is the inline file's cid")
		case typeErr != nil || !isASCII(a.ContentType) || !strings.Contains(mediaType, "/") || strings.HasPrefix(mediaType, "multipart/"):
			return job.Invalid(field+"content_type", "must be a file's type, such as application/pdf")
		}
	}
	return nil
}
