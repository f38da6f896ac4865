package harness

import (
	"fmt"
	"io"
	"mime"
	"mime/quotedprintable"
	"net/mail"
	"os/exec"
	"path/filepath"
	"strings"
)

const mailPassword = "s3cret-of-the-mailbox"

// ServeMail starts a mail server, and returns its host. It takes STARTTLS on port 2587, and TLS on port 2465.
// Its certificate is in cert.pem, and the password that it wants is in mail.password.
func (p *Prober) ServeMail() (host string) {
	p.T.Helper()
	const python = "/usr/bin/python3"
	err := exec.Command(python, "-c", "import aiosmtpd").Run()
	Needs(p.T, "python3-aiosmtpd", err == nil)
	host = OwnLoopbackHost()
	p.MakeCertificate(host)
	p.Write("mail.password", mailPassword+"\r\n")
	script := InCheckout("testdata/servers/smtpd.py")
	p.Serve(host+":2587", python, script, host, "2587", "2465", "cert.pem", "key.pem", mailPassword, ".")
	return host
}

// Mail is a message that the server of ServeMail took. Subject and Text are decoded, and Text is on one line.
type Mail struct {
	Header  mail.Header
	Subject string
	Text    string
}

// AwaitMail waits until exactly so many messages have come in all, and returns them in order.
func (p *Prober) AwaitMail(count int) (mails []Mail) {
	p.T.Helper()
	var files []string
	Eventually(p.T, fmt.Sprint(count, " mails"), func() bool {
		files, _ = filepath.Glob(p.Dir + "/*.eml")
		return len(files) >= count
	})
	for _, file := range files {
		mails = append(mails, p.readMail(filepath.Base(file)))
	}
	if len(mails) != count {
		p.T.Fatalf("want %d mails, got %+v", count, mails)
	}
	return mails
}

func (p *Prober) readMail(name string) Mail {
	p.T.Helper()
	message, err := mail.ReadMessage(strings.NewReader(p.Read(name)))
	if err != nil {
		p.T.Fatal(err)
	}
	subject, _ := new(mime.WordDecoder).DecodeHeader(message.Header.Get("Subject"))
	text, _ := io.ReadAll(quotedprintable.NewReader(message.Body))
	return Mail{Header: message.Header, Subject: subject, Text: OneLine(string(text))}
}
