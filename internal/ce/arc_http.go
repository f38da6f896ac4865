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
	// host names the CE in messages.
	host   string
	client *http.Client
}

func newARC(connection Connection) *arc {
	host, _, _ := strings.Cut(strings.TrimPrefix(connection.Address, "https://"), "/")
	a := &arc{Connection: connection, host: host}
	a.client = &http.Client{
		Transport: &http.Transport{
			DialTLSContext:         a.dial,
			IdleConnTimeout:        2 * time.Second,
			MaxResponseHeaderBytes: 1 << 20,
		},
		// No redirect is followed, so that our credential goes to no other host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return a
}

// deadlineKey carries a request's deadline as a value of its context.
// The transport passes a context's values on to its dialler, but not its deadline.
type deadlineKey struct{}

func (a *arc) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if deadline, hasDeadline := ctx.Value(deadlineKey{}).(time.Time); hasDeadline {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	settings, err := a.tlsSettings(address)
	if err != nil {
		return nil, errors.Join(fault.From(err), errNotSent)
	}
	dialer := &tls.Dialer{Config: settings}
	conn, err := dialer.DialContext(ctx, network, address)
	if err == nil {
		return conn, nil
	}
	failure := a.networkFault(ctx, err)
	if failure.Reason == results.ReasonProtocol {
		failure.Reason = results.ReasonTLS
	}
	return nil, errors.Join(failure, errNotSent)
}

func (a *arc) tlsSettings(address string) (*tls.Config, error) {
	ours, credentialErr := a.Credential.Current()
	authorities, authoritiesErr := credential.ReadAuthorities(a.CA)
	if err := errors.Join(credentialErr, authoritiesErr); err != nil {
		return nil, err
	}
	serverName, _, _ := net.SplitHostPort(address)
	settings := &tls.Config{
		ServerName: serverName,
		RootCAs:    authorities.Roots,
		VerifyConnection: func(state tls.ConnectionState) error {
			return authorities.CheckRevocation(state.VerifiedChains[0])
		},
	}
	if ours.Certificate != nil {
		// Go would otherwise withhold a certificate whose authority the server does not list.
		settings.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return ours.Certificate, nil
		}
	}
	return settings, nil
}

// networkFault classifies an error of the connection. A TLS alert about our certificate is a failed login.
func (a *arc) networkFault(ctx context.Context, err error) *fault.Error {
	if wrapped, isWrapped := errors.AsType[*url.Error](err); isWrapped {
		err = wrapped.Err
	}
	opErr, isOpErr := errors.AsType[*net.OpError](err)
	isTLSAlert := isOpErr && opErr.Op == "remote error"
	if isTLSAlert && strings.Contains(opErr.Err.Error(), "certificate") {
		return fault.Fail(results.ReasonAuth, "", a.host+" does not accept our certificate: "+plaintext.Quote(opErr.Err.Error()))
	}
	return fault.Network(ctx, err, "", a.host)
}

// arcReply is an HTTP response.
type arcReply struct {
	status int
	// statusLine is the status with its words, in which ARC gives its reason.
	statusLine string
	body       string
}

func (r arcReply) isSuccess() bool { return r.status/100 == 2 }

// send makes one request. It fails only if there is no answer, or if the answer refuses our credential.
func (a *arc) send(ctx context.Context, method, path, contentType string, content *io.SectionReader) (arcReply, error) {
	ours, err := a.Credential.Current()
	if err != nil {
		return arcReply{}, errors.Join(fault.From(err), errNotSent)
	}
	if deadline, hasDeadline := ctx.Deadline(); hasDeadline {
		ctx = context.WithValue(ctx, deadlineKey{}, deadline)
	}
	request, err := http.NewRequestWithContext(ctx, method, a.Address+"/rest/1.0"+path, nil)
	if err != nil {
		return arcReply{}, errors.Join(err, errNotSent)
	}
	request.Header.Set("Accept", "application/xml")
	request.Header.Set("User-Agent", "hpcanary/"+version.String())
	if content != nil {
		request.Header.Set("Content-Type", contentType)
		request.Body = io.NopCloser(fromStart(content))
		request.ContentLength = content.Size()
	}
	if ours.Token != "" {
		request.Header.Set("Authorization", "Bearer "+ours.Token)
	}
	response, err := a.client.Do(request)
	if err != nil {
		return arcReply{}, a.noAnswerError(ctx, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, longestAnswer+1))
	if err != nil {
		return arcReply{}, a.networkFault(ctx, err)
	}
	if len(body) > longestAnswer {
		return arcReply{}, tooLongError(a.host + "'s answer")
	}
	reply := arcReply{status: response.StatusCode, statusLine: response.Status, body: string(body)}
	if reply.isDenial() {
		return reply, a.deniedError(reply, ours)
	}
	return reply, nil
}

// noAnswerError is for a request that got no response. It has errNotSent if the CE cannot have acted.
func (a *arc) noAnswerError(ctx context.Context, err error) error {
	if errors.Is(err, errNotSent) {
		return errors.Join(fault.From(err), errNotSent)
	}
	failure := a.networkFault(ctx, err)
	if failure.Reason == results.ReasonAuth { // TLS 1.3 turns a client down only after the handshake
		return errors.Join(failure, errNotSent)
	}
	return failure
}

// isDenial knows ARC 7's denial by its words, since that may come with the status 500.
func (r arcReply) isDenial() bool {
	return r.status == http.StatusUnauthorized ||
		r.status == http.StatusForbidden ||
		strings.Contains(r.statusLine, "can't be assigned configuration")
}

func (a *arc) deniedError(reply arcReply, ours *credential.Credential) error {
	message := a.host + " does not let us in: " + plaintext.Quote(reply.statusLine)
	if ours.Identity != "" {
		message += "; we are " + ours.Identity
	}
	if ours.Token != "" {
		message += "; it says the same when it cannot reach the token's issuer"
	}
	return errors.Join(fault.Fail(results.ReasonAuth, "", message), errNotSent)
}

// statusError is for a reply whose HTTP status is not the one expected.
func (a *arc) statusError(reply arcReply) error {
	if strings.Contains(reply.statusLine, "No more jobs allowed") {
		return a.refusalError(reply.statusLine)
	}
	return a.protocolError("answered " + plaintext.Quote(reply.statusLine))
}

// protocolError blames the CE for doing what ARC would not. The message goes on from the CE's name.
func (a *arc) protocolError(message string) error {
	return fault.Fail(results.ReasonProtocol, "", a.host+" "+message)
}

// readJobFile reads a file from a job's folder, under session/, or from the CE's records of it, under diagnose/.
func (a *arc) readJobFile(ctx context.Context, id, name string) (content string, exists bool, err error) {
	reply, err := a.send(ctx, http.MethodGet, "/jobs/"+url.PathEscape(id)+"/"+name, "", nil)
	switch {
	case err != nil:
		return "", false, err
	case reply.status == http.StatusNotFound:
		return "", false, nil
	case reply.status != http.StatusOK:
		return "", false, a.statusError(reply)
	}
	return reply.body, true, nil
}
