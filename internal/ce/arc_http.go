package ce

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/version"
	"hpcanary/results"
)

// errNotSent marks a failure before the CE could have acted.
var errNotSent = errors.New("the request was not taken")

// arc speaks version 1.0 of the REST interface, which ARC 6 and 7 both serve.
type arc struct {
	Connection
	host   string
	client *http.Client
}

func newARC(door Connection) *arc {
	a := &arc{Connection: door}
	a.host, _, _ = strings.Cut(strings.TrimPrefix(door.Address, "https://"), "/")
	a.client = &http.Client{
		Transport:     &http.Transport{DialTLSContext: a.dial, IdleConnTimeout: 2 * time.Second, MaxResponseHeaderBytes: 1 << 20},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }, // our credential goes to no other host
	}
	return a
}

// requestEnd is the key of a request's deadline, which the transport does not pass on to its dialler.
type requestEnd struct{}

func (a *arc) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if end, limited := ctx.Value(requestEnd{}).(time.Time); limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, end)
		defer cancel()
	}
	ours, err := a.Credential.Current()
	authorities, authoritiesErr := credential.ReadAuthorities(a.CA)
	err = errors.Join(err, authoritiesErr)
	if err != nil {
		return nil, errors.Join(fault.From(err), errNotSent)
	}
	settings := &tls.Config{
		RootCAs:          authorities.Roots,
		VerifyConnection: func(state tls.ConnectionState) error { return authorities.CheckRevocation(state.VerifiedChains[0]) },
	}
	settings.ServerName, _, _ = net.SplitHostPort(address)
	if ours.Certificate != nil {
		// Go would otherwise withhold a certificate whose authority the server does not list.
		settings.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return ours.Certificate, nil }
	}
	conn, err := (&tls.Dialer{Config: settings}).DialContext(ctx, network, address)
	if err == nil {
		return conn, nil
	}
	failure := a.explain(ctx, err)
	if failure.Reason == results.ReasonProtocol {
		failure.Reason = results.ReasonTLS
	}
	return nil, errors.Join(failure, errNotSent)
}

func (a *arc) explain(ctx context.Context, err error) *fault.Error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" && strings.Contains(alert.Err.Error(), "certificate") {
		return fault.Fail(results.ReasonAuth, "", a.host+" does not accept our certificate: "+plaintext.Quote(alert.Err.Error()))
	}
	return fault.Network(ctx, err, "", a.host)
}

type arcReply struct {
	status int
	// line is the status with its words, in which ARC gives its reason.
	line, body string
}

// send fails only without an answer, or with one that turns us away.
func (a *arc) send(ctx context.Context, method, path, contentType string, content *io.SectionReader) (arcReply, error) {
	ours, err := a.Credential.Current()
	if err != nil {
		return arcReply{}, errors.Join(fault.From(err), errNotSent)
	}
	if end, limited := ctx.Deadline(); limited {
		ctx = context.WithValue(ctx, requestEnd{}, end)
	}
	request, err := http.NewRequestWithContext(ctx, method, a.Address+"/rest/1.0"+path, nil)
	if err != nil {
		return arcReply{}, errors.Join(err, errNotSent)
	}
	request.Header.Set("Accept", "application/xml")
	request.Header.Set("User-Agent", "hpcanary/"+version.String())
	if content != nil {
		request.Header.Set("Content-Type", contentType)
		request.Body = io.NopCloser(afresh(content))
		request.ContentLength = content.Size()
	}
	if ours.Token != "" {
		request.Header.Set("Authorization", "Bearer "+ours.Token)
	}
	response, err := a.client.Do(request)
	if err != nil {
		return arcReply{}, a.unanswered(ctx, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, longestAnswer+1))
	if err != nil {
		return arcReply{}, a.explain(ctx, err)
	}
	if len(body) > longestAnswer {
		return arcReply{}, tooLong(a.host + "'s answer")
	}
	reply := arcReply{response.StatusCode, response.Status, string(body)}
	return reply, a.denial(reply, ours)
}

func (a *arc) unanswered(ctx context.Context, err error) error {
	if errors.Is(err, errNotSent) {
		return errors.Join(fault.From(err), errNotSent)
	}
	failure := a.explain(ctx, err)
	if failure.Reason == results.ReasonAuth { // TLS 1.3 turns a client down only after the handshake
		return errors.Join(failure, errNotSent)
	}
	return failure
}

// denial knows ARC 7's by its words, since that may come with the status 500.
func (a *arc) denial(reply arcReply, ours *credential.Credential) error {
	if reply.status != http.StatusUnauthorized && reply.status != http.StatusForbidden && !strings.Contains(reply.line, "can't be assigned configuration") {
		return nil
	}
	message := a.host + " does not let us in: " + plaintext.Quote(reply.line)
	if ours.Identity != "" {
		message += "; we are " + ours.Identity
	}
	if ours.Token != "" {
		message += "; it says the same when it cannot reach the token's issuer"
	}
	return errors.Join(fault.Fail(results.ReasonAuth, "", message), errNotSent)
}

func (a *arc) unexpected(reply arcReply) error {
	if strings.Contains(reply.line, "No more jobs allowed") {
		return a.refusal(reply.line)
	}
	return fault.Fail(results.ReasonProtocol, "", a.host+" answered "+plaintext.Quote(reply.line))
}

// file reads one from a job's folder or from its records.
func (a *arc) file(ctx context.Context, id, name string) (content string, exists bool, err error) {
	reply, err := a.send(ctx, http.MethodGet, "/jobs/"+url.PathEscape(id)+"/"+name, "", nil)
	switch {
	case err != nil, reply.status == http.StatusNotFound:
		return "", false, err
	case reply.status != http.StatusOK:
		return "", false, a.unexpected(reply)
	}
	return reply.body, true, nil
}
