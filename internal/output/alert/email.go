package alert

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	netmail "net/mail"
	"net/netip"
	"os"
	"strings"

	"github.com/wneessen/go-mail"

	"hpcanary/config"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/version"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output/deliver"
)

var emailKind = receiverKind{name: "email", placeKey: "to", read: readEmails}

// email sends to one mailbox through one mail server.
type email struct {
	server   address.Endpoint
	tlsMode  tlsMode
	from, to string
	account  config.Account
	trust    config.Trust
}

// tlsMode is how the connection to a mail server is protected.
type tlsMode string

const (
	// startTLS is required of the server, and not just tried.
	startTLS    tlsMode = "starttls"
	implicitTLS tlsMode = "implicit"
	noTLS       tlsMode = "none"
)

const (
	startTLSPort    = 587
	implicitTLSPort = 465
	noTLSPort       = 25
)

func (m tlsMode) defaultPort() int {
	switch m {
	case implicitTLS:
		return implicitTLSPort
	case noTLS:
		return noTLSPort
	default:
		return startTLSPort
	}
}

func readEmails(section *yamlfile.Section, secrets *config.Secrets) (receivers []receiver) {
	section.Require("server", "smtp.example.org:587")
	section.Require("from", "hpcanary@example.org")
	section.Require("to", "[ops@example.org]")
	e := email{
		tlsMode: yamlfile.Value(section, "tls", yamlfile.OneOf(startTLS, implicitTLS, noTLS), ""),
		account: secrets.ReadAccount(section),
		trust:   secrets.ReadTrust(section),
	}
	// The port follows from the TLS mode and the mode from the port, where only one of them is written.
	parseServer := func(text string) (address.Endpoint, error) { return address.Parse(text, e.tlsMode.defaultPort()) }
	e.server = yamlfile.Value(section, "server", parseServer, address.Endpoint{})
	if e.tlsMode == "" {
		e.tlsMode = startTLS
		if e.server.Port == implicitTLSPort {
			e.tlsMode = implicitTLS
		}
	}
	if e.tlsMode == noTLS && e.account.User != "" {
		section.Reject("tls", "the password would travel in the clear; remove tls, or user and the password")
	}
	e.from = yamlfile.Value(section, "from", parseMailbox, &netmail.Address{}).String()
	for _, mailbox := range yamlfile.NonEmptyList(section, "to", parseMailbox) {
		e.to = mailbox.Address
		receivers = append(receivers, e)
	}
	return receivers
}

func parseMailbox(text string) (*netmail.Address, error) {
	mailbox, err := netmail.ParseAddress(text)
	if err != nil {
		return nil, fmt.Errorf("%q is not one mail address; write it as in ops@example.org, and several as a list", text)
	}
	return mailbox, nil
}

func (e email) Place() string { return e.to }

func (e email) send(ctx context.Context, batch []message) error {
	composed, err := e.compose(batch[0])
	if err != nil {
		return err
	}
	return e.logInAndSend(ctx, composed)
}

func (e email) rehearse(ctx context.Context) (string, error) {
	return e.server.String() + " lets us in", e.logInAndSend(ctx)
}

func (e email) compose(m message) (*mail.Msg, error) {
	composed := mail.NewMsg(mail.WithNoDefaultUserAgent())
	composed.Subject("[hpcanary] " + m.Subject)
	composed.SetBodyString(mail.TypeTextPlain, m.Text)
	composed.SetUserAgent("hpcanary/" + version.String())
	composed.SetGenHeader("Auto-Submitted", "auto-generated")
	composed.SetMessageIDWithValue(e.messageID(m, m.Event))
	if m.Event != opened {
		firstOfThread := "<" + e.messageID(m, opened) + ">"
		composed.SetGenHeader(mail.HeaderInReplyTo, firstOfThread)
		composed.SetGenHeader(mail.HeaderReferences, firstOfThread)
	}
	fromErr := composed.From(e.from)
	toErr := composed.To(e.to)
	return composed, errors.Join(fromErr, toErr)
}

// messageID is the same at each attempt, so that a mailbox can drop a second copy, and a recovery can join its alert's thread.
func (e email) messageID(m message, of event) string {
	identity := fmt.Appendln(nil, m.Vantage, m.ID, of, e.to)
	if of == updated {
		// An alert can have several updates, and none of them is a copy of another.
		identity = fmt.Appendln(identity, m.Targets)
	}
	return fmt.Sprintf("%.12x@hpcanary.invalid", sha256.Sum256(identity))
}

// logInAndSend takes one mail, or none in order to try only the login.
func (e email) logInAndSend(ctx context.Context, mails ...*mail.Msg) error {
	ctx, cancel := context.WithTimeout(ctx, 2*deliver.Timeout)
	defer cancel()
	options, password, err := e.clientOptions(ctx)
	if err != nil {
		return err
	}
	client, err := mail.NewClient(e.server.Host, options...)
	if err == nil {
		err = client.DialAndSendWithContext(ctx, mails...)
	}
	switch {
	case err == nil:
		return nil
	case len(mails) > 0 && mails[0].IsDelivered():
		return nil // the server has the mail, and failed only as the session ended
	case ctx.Err() != nil:
		return fmt.Errorf("%s: no answer in time; check the port, and tls", e.server)
	}
	cleaned := fmt.Errorf("%s: %s", e.server, withoutPassword(err.Error(), e.account.User, password))
	if isRefusalOfContent(err) {
		return deliver.ContentError(cleaned)
	}
	return cleaned
}

// isRefusalOfContent reports whether the server refused the mail for good after it had read the text.
func isRefusalOfContent(err error) bool {
	refusal, ok := errors.AsType[*mail.SendError](err)
	return ok && refusal.Reason == mail.ErrSMTPDataClose && refusal.ErrorCode() >= 500
}

// withoutPassword shortens a server's reply, and takes out each form in which it may have echoed the password.
func withoutPassword(reply, user, password string) string {
	if password != "" {
		authPlain := base64.StdEncoding.EncodeToString([]byte("\x00" + user + "\x00" + password))
		authLogin := base64.StdEncoding.EncodeToString([]byte(password))
		for _, secret := range []string{authPlain, authLogin, password} {
			reply = strings.ReplaceAll(reply, secret, "[secret]")
		}
	}
	return plaintext.Line(reply, 400)
}

// clientOptions also returns the password, so that the caller can keep it out of errors.
func (e email) clientOptions(ctx context.Context) (options []mail.Option, password string, err error) {
	tlsConfig, err := e.trust.TLS()
	if err != nil {
		return nil, "", err
	}
	tlsConfig.ServerName = e.server.Host
	policy := mail.NoTLS // with implicitTLS, our dialer does the handshake
	if e.tlsMode == startTLS {
		policy = mail.TLSMandatory
	}
	options = []mail.Option{
		mail.WithHELO(e.greeting(ctx)),
		mail.WithPort(e.server.Port),
		mail.WithTLSConfig(tlsConfig),
		mail.WithTLSPolicy(policy),
		mail.WithTimeout(deliver.Timeout),
		mail.WithDialContextFunc(e.dialer(ctx, tlsConfig)),
	}
	if e.account.User == "" {
		return options, "", nil
	}
	password, err = e.account.Password.Read()
	if err != nil {
		return nil, "", err
	}
	options = append(options,
		mail.WithOpportunisticSMTPAuth(mail.SMTPAuthPlain, mail.SMTPAuthLogin),
		mail.WithUsername(e.account.User),
		mail.WithPassword(password),
	)
	return options, password, nil
}

// greeting is this host's full name, or else its address. Many servers turn away a client that greets with a bare name.
func (e email) greeting(ctx context.Context) string {
	name, _ := os.Hostname() // without it, the address serves
	if strings.Contains(name, ".") {
		return name
	}
	route, err := new(net.Dialer).DialContext(ctx, "udp", e.server.String()) // which sends nothing
	if err != nil {
		return "localhost" // the connection that follows reports the error
	}
	defer route.Close()
	own := netip.MustParseAddrPort(route.LocalAddr().String()).Addr().WithZone("")
	if own.Is6() {
		return "[IPv6:" + own.String() + "]"
	}
	return "[" + own.String() + "]"
}

// dialer makes connections that close when ctx ends, because the mail library heeds no context after the dial.
func (e email) dialer(ctx context.Context, tlsConfig *tls.Config) mail.DialContextFunc {
	return func(dialCtx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(dialCtx, network, address)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		limited := &limitedConn{Conn: conn, bytesLeft: deliver.MaxReplyBytes}
		if e.tlsMode == implicitTLS {
			return tls.Client(limited, tlsConfig), nil
		}
		return limited, nil
	}
}

// limitedConn bounds what is read from a connection, because the mail library takes a reply of any length.
type limitedConn struct {
	net.Conn
	bytesLeft int
}

func (c *limitedConn) Read(into []byte) (int, error) {
	if c.bytesLeft <= 0 {
		return 0, errors.New("the server's answer has no end; check the port")
	}
	count, err := c.Conn.Read(into)
	c.bytesLeft -= count
	return count, err
}
