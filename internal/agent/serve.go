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
	// patience is how long a client may take to send its request, and to take its reply.
	patience = time.Minute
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
	calls  atomic.Int32
}

// Serve reads one request and writes its reply. It returns in time even if the
// work is stuck in a file system, and the process should then exit. If policyPath
// is set, nothing outside that policy is done.
func Serve(in io.Reader, out io.Writer, policyPath string) error {
	var policy *Policy
	var policyErr error
	if policyPath != "" {
		policy, policyErr = loadPolicy(policyPath)
	}
	reader := bufio.NewReader(io.LimitReader(in, maxRequestBytes))
	var line []byte
	if !within(patience, func() { line, _ = reader.ReadBytes('\n') }) { // a request that was cut short fails to parse
		return refuseStranger(policy, policyPath != "")
	}
	var greeting struct {
		Nonce string `json:"nonce"`
	}
	if json.Unmarshal(line, &greeting) != nil || !tokenPattern.MatchString(greeting.Nonce) {
		return refuseStranger(policy, policyPath != "")
	}
	hangup, hungUp := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, reader)
		hungUp()
	}()

	started := time.Now()
	s := &server{hangup: hangup, policy: policy}
	var reply Reply
	switch err := s.decode(line); {
	case policyErr != nil:
		reply.Fault = refuse("", "the policy cannot be used, so nothing is allowed: "+policyErr.Error())
	case err != nil && policy != nil:
		reply.Fault = refuse(policy.Log, err.Error())
	case err != nil:
		reply.Fault = fault.Unknown(results.ReasonAgent, "", err.Error())
	default:
		reply = s.answerInTime()
	}
	reply.Protocol = Protocol
	reply.Version = version.String()
	reply.Host, _ = os.Hostname()
	reply.Seconds = units.Elapsed(time.Since(started))
	reply.Calls = int(s.calls.Load())
	var err error
	if !within(patience, func() { err = writeFramed(out, ReplyPrefix(greeting.Nonce), reply) }) {
		return errors.New("the client did not take the reply")
	}
	return err
}

// within abandons work that outlasts the limit, and then reports false. What such work sets must not be read.
func within(limit time.Duration, work func()) bool {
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

// writeFramed starts with a newline, in case a banner before it lacks one.
func writeFramed[T Reply | Report | []string](out io.Writer, prefix string, value T) error {
	text, err := json.Marshal(value)
	if err == nil {
		_, err = fmt.Fprintf(out, "\n%s%s\n", prefix, text)
	}
	return err
}

// decodeStrictly refuses a field of a newer prober's, since to ignore it could be to pass a test that was not made.
func decodeStrictly[T Request | taskOrder](text []byte, into *T) error {
	const fix = "install the same version of hpcanary on both sides"
	var spoken struct {
		Protocol int `json:"protocol"`
	}
	if json.Unmarshal(text, &spoken) == nil && spoken.Protocol != Protocol {
		return fmt.Errorf("the prober speaks protocol %d, and the agent (%s) speaks %d; %s", spoken.Protocol, version.String(), Protocol, fix)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return fmt.Errorf("the agent (%s) does not understand the request (%w); %s", version.String(), err, fix)
	}
	return nil
}

func (s *server) decode(line []byte) error {
	const longestLimit = time.Hour
	if err := decodeStrictly(line, &s.Request); err != nil {
		return err
	}
	s.Limit = min(s.Limit, longestLimit)
	if s.policy != nil {
		s.Limit = min(s.Limit, max(s.policy.MaxTime, time.Minute))
	}
	return s.validate()
}

func (s *server) answerInTime() Reply {
	ctx, cancel := context.WithTimeout(context.Background(), s.Limit)
	defer cancel()
	stuck := Reply{
		Fault:     fault.Fail(results.ReasonHung, "", "the agent got stuck; the workdir "+s.Site.Workdir+" may be hung"),
		Uncertain: s.Submit != nil,
	}
	var reply Reply
	var err error
	if !within(s.Limit+Overrun/2, func() { err = s.answer(ctx, &reply) }) {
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

func (s *server) answer(ctx context.Context, reply *Reply) error {
	if s.policy != nil {
		if err := s.policy.admit(&s.Request); err != nil {
			return refuse(s.policy.Log, err.Error())
		}
	}
	switch {
	case s.Rehearse:
	case s.Discover:
		reply.Discovery = s.discover(ctx)
	case s.Ready:
		reply.WorkdirMount, _ = payload.MountPoint(s.Site.Workdir) // a submit says what is wrong with the workdir
		return s.ready(ctx)
	case s.Submit != nil:
		return s.submit(ctx, reply)
	case s.Follow != nil && s.Follow.Reports:
		return s.collect(reply)
	case s.Follow != nil:
		return s.follow(ctx, reply)
	case s.Survey != nil:
		return s.survey(ctx, reply)
	case s.Remove != nil:
		return s.remove(ctx)
	case s.Measure != nil:
		return s.measure(ctx, reply)
	case s.Vitals:
		reply.Vitals = payload.ReadVitals()
	case s.Tidy:
		pruneStaged(s.Site.Workdir)
	}
	return nil
}
