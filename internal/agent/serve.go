package agent

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/version"
	"hpcanary/results"
)

const (
	maxRequestBytes = 1 << 20
	// clientTimeout is how long a client may take to send its request, and again to take its reply.
	clientTimeout = time.Minute
	// Overrun is how long past its limit a request may take to be answered.
	Overrun = 2 * time.Second
)

// server answers one request.
type server struct {
	Request
	// policy is nil for an account that is not restricted.
	policy *Policy
	// hangup ends when the client closes the agent's standard input.
	hangup context.Context
	// calls counts the calls to the controller.
	calls atomic.Int32
}

// Serve reads one request and writes its reply. It returns in time even if the
// work is stuck in a file system, and the process should then exit. If policyPath
// is set, nothing outside that policy is done.
func Serve(in io.Reader, out io.Writer, policyPath string) error {
	restricted := policyPath != ""
	var policy *Policy
	var policyErr error
	if restricted {
		policy, policyErr = loadPolicy(policyPath)
	}
	reader := bufio.NewReader(io.LimitReader(in, maxRequestBytes))
	line, nonce, isRequest := readRequest(reader)
	if !isRequest {
		return refuseNonRequest(policy, restricted)
	}
	hangup, noteHangup := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, reader)
		noteHangup()
	}()

	started := time.Now()
	s := &server{hangup: hangup, policy: policy}
	var reply Reply
	if policyErr != nil {
		reply.Fault = refuse("", "the policy cannot be used, so nothing is allowed: "+policyErr.Error())
	} else {
		reply = s.handle(line)
	}
	reply.Protocol = Protocol
	reply.Version = version.String()
	reply.Host, _ = os.Hostname()
	reply.Seconds = units.Elapsed(time.Since(started))
	reply.Calls = int(s.calls.Load())
	return writeReply(out, nonce, reply)
}

// readRequest reads the client's line and finds its nonce. Without a nonce, no reply can be addressed.
func readRequest(reader *bufio.Reader) (line []byte, nonce string, isRequest bool) {
	var read []byte
	inTime := finishesWithin(clientTimeout, func() {
		read, _ = reader.ReadBytes('\n') // a request that was cut short fails to parse
	})
	if !inTime {
		return nil, "", false
	}
	var header struct {
		Nonce string `json:"nonce"`
	}
	err := json.Unmarshal(read, &header)
	return read, header.Nonce, err == nil && tokenPattern.MatchString(header.Nonce)
}

func writeReply(out io.Writer, nonce string, reply Reply) error {
	var err error
	inTime := finishesWithin(clientTimeout, func() {
		err = writeFramed(out, ReplyPrefix(nonce), reply)
	})
	if !inTime {
		return errors.New("the client did not take the reply")
	}
	return err
}

// finishesWithin runs work, and reports false if it outlasts the limit.
// The work then goes on in the background, so the caller must not read what it sets.
func finishesWithin(limit time.Duration, work func()) bool {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		work()
	}()
	select {
	case <-ended:
		return true
	case <-time.After(limit):
		return false
	}
}

// writeFramed writes a value as one line of JSON after the prefix.
// It starts with a newline, in case a banner before it lacks one.
func writeFramed[T Reply | Report | []string](out io.Writer, prefix string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "\n%s%s\n", prefix, text)
	return err
}

// decodeStrictly refuses another protocol version, and any field that only a newer prober knows.
// Ignoring such a field could give a pass to a test that was not made.
func decodeStrictly[T Request | taskOrder](text []byte, into *T) error {
	const fix = "install the same version of hpcanary on both sides"
	var header struct {
		Protocol int `json:"protocol"`
	}
	err := json.Unmarshal(text, &header)
	if err == nil && header.Protocol != Protocol {
		return fmt.Errorf("the prober speaks protocol %d, and the agent (%s) speaks %d; %s",
			header.Protocol, version.String(), Protocol, fix)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return fmt.Errorf("the agent (%s) does not understand the request (%w); %s", version.String(), err, fix)
	}
	return nil
}

// handle decodes a request and answers it. On a restricted account, one that is invalid is logged as a refusal.
func (s *server) handle(line []byte) Reply {
	err := s.decode(line)
	switch {
	case err == nil:
		return s.answerInTime()
	case s.policy != nil:
		return Reply{Fault: refuse(s.policy.Log, err.Error())}
	}
	return Reply{Fault: fault.Unknown(results.ReasonAgent, "", err.Error())}
}

func (s *server) decode(line []byte) error {
	const longestLimit = time.Hour
	if err := decodeStrictly(line, &s.Request); err != nil {
		return err
	}
	s.Limit = min(s.Limit, longestLimit)
	if s.policy != nil {
		longestAllowed := max(s.policy.MaxTime, time.Minute)
		s.Limit = min(s.Limit, longestAllowed)
	}
	return s.validate()
}

// answerInTime gives up on work that does not heed its limit, as on a hung mount.
func (s *server) answerInTime() Reply {
	ctx, cancel := context.WithTimeout(context.Background(), s.Limit)
	defer cancel()
	// This is made first, because the work may change the request while it is still running.
	stuck := Reply{
		Fault:     fault.Fail(results.ReasonHung, "", "the agent got stuck; the workdir "+s.Site.Workdir+" may be hung"),
		Uncertain: s.Submit != nil,
	}
	var reply Reply
	var err error
	inTime := finishesWithin(s.Limit+Overrun/2, func() {
		err = s.answer(ctx, &reply)
	})
	if !inTime {
		return stuck
	}
	if failure, classified := errors.AsType[*fault.Error](err); classified {
		reply.Fault = failure
	} else if err != nil {
		reply.Fault = fault.Unknown(results.ReasonAgent, "", err.Error())
	}
	reply.Uncertain = errors.Is(err, batch.ErrUncertain)
	return reply
}

// answer holds the request against the policy, and then carries out its operation.
func (s *server) answer(ctx context.Context, reply *Reply) error {
	if s.policy != nil {
		if err := s.policy.admit(&s.Request); err != nil {
			return refuse(s.policy.Log, err.Error())
		}
	}
	switch {
	case s.Rehearse:
		return nil
	case s.Discover:
		reply.Discovery = s.discover(ctx)
	case s.Ready:
		reply.WorkdirMount, _ = payload.MountPoint(s.Site.Workdir) // a submit says what is wrong with the workdir
		return s.ready(ctx)
	case s.Submit != nil:
		return s.submit(ctx, reply)
	case s.Follow != nil && s.Follow.Reports:
		return s.collectReports(reply)
	case s.Follow != nil:
		return s.follow(ctx, reply)
	case s.Survey != nil:
		return s.survey(ctx, reply)
	case s.Remove != nil:
		return s.remove(ctx, reply)
	case s.Measure != nil:
		return s.measure(ctx, reply)
	case s.Records != nil:
		return s.readRecords(ctx, reply)
	case s.Vitals:
		reply.Vitals = payload.ReadVitals()
	case s.Tidy:
		pruneStaged(s.Site.Workdir)
	}
	return nil
}
