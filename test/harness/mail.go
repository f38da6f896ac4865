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

// ServeMail gives a host that takes STARTTLS on port 2587, and TLS on 2465.
func (p *Prober) ServeMail() (host string) {
	p.T.Helper()
	Needs(p.T, "python3-aiosmtpd", exec.Command("/usr/bin/python3", "-c", "import aiosmtpd").Run() == nil)
	script, _ := filepath.Abs("../../testdata/servers/smtpd.py")
	host = OwnLoopbackHost()
	p.MakeCertificate(host)
	p.Write("mail.password", mailPassword+"\r\n")
	p.Serve(host+":2587", "/usr/bin/python3", script, host, "2587", "2465", "cert.pem", "key.pem", mailPassword, ".")
	return host
}

type Mail struct {
	mail.Header
	Subject, Text string
}

func (p *Prober) AwaitMail(count int) (letters []Mail) {
	p.T.Helper()
	var files []string
	Eventually(p.T, fmt.Sprint(count, " mails"), func() bool { files, _ = filepath.Glob(p.Dir + "/*.eml"); return len(files) >= count })
	for _, file := range files {
		message, err := mail.ReadMessage(strings.NewReader(p.Read(filepath.Base(file))))
		if err != nil {
			p.T.Fatal(err)
		}
		subject, _ := new(mime.WordDecoder).DecodeHeader(message.Header.Get("Subject"))
		text, _ := io.ReadAll(quotedprintable.NewReader(message.Body))
		letters = append(letters, Mail{message.Header, subject, OneLine(string(text))})
	}
	if len(letters) != count {
		p.T.Fatalf("want %d mails, got %+v", count, letters)
	}
	return letters
}
