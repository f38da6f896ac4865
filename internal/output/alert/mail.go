package alert

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/wneessen/go-mail"

	"hpcanary/config"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/version"
	"hpcanary/internal/output/deliver"
)

// mailID is the same at each attempt, so that a mailbox can drop a copy, and a recovery joins its alert's thread.
func mailID(m message, of event, to string) string {
	return fmt.Sprintf("%.12x@hpcanary.invalid", sha256.Sum256(fmt.Appendln(nil, m.Vantage, m.ID, of, to)))
}

func compose(way config.Mail, m message) (*mail.Msg, error) {
	letter := mail.NewMsg(mail.WithNoDefaultUserAgent())
	letter.Subject("[hpcanary] " + m.Subject)
	letter.SetBodyString(mail.TypeTextPlain, m.Text)
	letter.SetUserAgent("hpcanary/" + version.String())
	letter.SetGenHeader("Auto-Submitted", "auto-generated")
	letter.SetMessageIDWithValue(mailID(m, m.Event, way.To))
	if m.Event != opened {
		letter.SetGenHeader(mail.HeaderInReplyTo, "<"+mailID(m, opened, way.To)+">")
		letter.SetGenHeader(mail.HeaderReferences, "<"+mailID(m, opened, way.To)+">")
	}
	return letter, errors.Join(letter.From(way.From), letter.To(way.To))
}

// sendMail only logs in if it has no letter.
func sendMail(ctx context.Context, way config.Mail, letters ...*mail.Msg) error {
	ctx, cancel := context.WithTimeout(ctx, 2*deliver.Timeout)
	defer cancel()
	options, password, err := optionsFor(ctx, way)
	if err != nil {
		return err
	}
	client, err := mail.NewClient(way.Server.Host, options...)
	if err == nil {
		err = client.DialAndSendWithContext(ctx, letters...)
	}
	switch {
	case err == nil || (len(letters) > 0 && letters[0].IsDelivered()): // a server that only fumbles the goodbye has the mail
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%s: no answer in time; check the port, and tls", way.Server)
	}
	hidden := fmt.Errorf("%s: %s", way.Server, withoutPassword(err.Error(), way.User, password))
	if refusal, ok := errors.AsType[*mail.SendError](err); ok && refusal.Reason == mail.ErrSMTPDataClose && refusal.ErrorCode() >= 500 {
		return deliver.ContentError(hidden)
	}
	return hidden
}

// withoutPassword cuts a server's words short, and takes out each form in which it may have echoed the password.
func withoutPassword(words, user, password string) string {
	if encode := base64.StdEncoding.EncodeToString; password != "" {
		for _, secret := range []string{encode([]byte("\x00" + user + "\x00" + password)), encode([]byte(password)), password} {
			words = strings.ReplaceAll(words, secret, "[secret]")
		}
	}
	return plaintext.Line(words, 400)
}

// rationed is a connection that reads so much and no more, since the library takes a reply of any length.
type rationed struct {
	net.Conn
	left int
}

func (r *rationed) Read(into []byte) (int, error) {
	if r.left <= 0 {
		return 0, errors.New("the server's answer has no end; check the port")
	}
	count, err := r.Conn.Read(into)
	r.left -= count
	return count, err
}

func optionsFor(ctx context.Context, way config.Mail) (options []mail.Option, password string, err error) {
	settings, err := way.TLS()
	if err != nil {
		return nil, "", err
	}
	settings.ServerName = way.Server.Host
	policy := mail.NoTLS
	if way.Security == config.StartTLS {
		policy = mail.TLSMandatory
	}
	options = []mail.Option{
		mail.WithPort(way.Server.Port), mail.WithTLSConfig(settings), mail.WithTLSPolicy(policy), mail.WithTimeout(deliver.Timeout),
		// The library heeds no context after the dial.
		mail.WithDialContextFunc(func(dialling context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(dialling, network, address)
			if err != nil {
				return nil, err
			}
			context.AfterFunc(ctx, func() { _ = conn.Close() })
			bounded := &rationed{conn, deliver.MaxReplyBytes}
			if way.Security == config.Implicit {
				return tls.Client(bounded, settings), nil
			}
			return bounded, nil
		}),
	}
	if way.User == "" {
		return options, "", nil
	}
	password, err = way.Password.Read()
	return append(options, mail.WithOpportunisticSMTPAuth(mail.SMTPAuthPlain, mail.SMTPAuthLogin), mail.WithUsername(way.User), mail.WithPassword(password)), password, err
}
