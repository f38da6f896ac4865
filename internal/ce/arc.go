package ce

import (
	"cmp"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

var arcKind = Kind{Name: "arc", Open: func(door Connection) Element { return newARC(door) }, CheckArg: checkRelation}

// arcAnswer is what ARC says of one job. The request's own status is 201 whatever became of the job.
type arcAnswer struct {
	Code   int      `xml:"status-code"`
	Reason string   `xml:"reason"`
	ID     string   `xml:"id"`
	States []string `xml:"info_document>ComputingActivity>State"`
}

var arcID = regexp.MustCompile(`^\w[\w-]*$`)

// answers takes XML, since the shape of ARC's JSON depends on its version and on the number of jobs.
func (a *arc) answers(reply arcReply) ([]arcAnswer, error) {
	var document struct {
		XMLName xml.Name    `xml:"jobs"`
		Jobs    []arcAnswer `xml:"job"`
	}
	if reply.status/100 != 2 {
		return nil, a.unexpected(reply)
	}
	if reply.body != "" && xml.Unmarshal([]byte(reply.body), &document) != nil {
		return nil, fault.Fail(results.ReasonProtocol, "", a.host+" did not answer as an ARC CE does: "+plaintext.Quote(reply.body))
	}
	return document.Jobs, nil
}

// act asks something of one job.
func (a *arc) act(ctx context.Context, action, id string) (arcAnswer, error) {
	quoted, _ := json.Marshal(id) // a string always can be
	reply, err := a.send(ctx, http.MethodPost, "/jobs?action="+action, "application/json", text(`{"job":[{"id":`+string(quoted)+`}]}`))
	if err != nil {
		return arcAnswer{}, err
	}
	return a.onlyAnswer(reply)
}

func (a *arc) onlyAnswer(reply arcReply) (arcAnswer, error) {
	answers, err := a.answers(reply)
	if err == nil && len(answers) != 1 {
		err = fault.Fail(results.ReasonProtocol, "", fmt.Sprintf("%s gave %d answers about one job", a.host, len(answers)))
	}
	if err != nil {
		return arcAnswer{}, err
	}
	return answers[0], nil
}

func text(content string) *io.SectionReader {
	return io.NewSectionReader(strings.NewReader(content), 0, int64(len(content)))
}

// inputFile is one that the CE holds a job back for, until all of it has been uploaded.
type inputFile struct {
	name    string
	content *io.SectionReader
}

func (a *arc) Submit(ctx context.Context, submission batch.Submission) (batch.Receipt, error) {
	inputs := []inputFile{{scriptFile, text(submission.Script)}}
	if submission.Agent != nil {
		inputs = append(inputs, inputFile{batch.SentAgent, submission.Agent})
	}
	a.client.CloseIdleConnections() // one that the CE is just closing would leave the submit in doubt
	reply, err := a.send(ctx, http.MethodPost, "/jobs?action=new", "application/rsl", text(describeInXRSL(submission, inputs)))
	if errors.Is(err, errNotSent) {
		return batch.Receipt{}, err
	}
	var answer arcAnswer
	if err == nil {
		answer, err = a.onlyAnswer(reply)
	}
	switch {
	case err != nil && reply.status >= 300 && reply.status <= 500:
		return batch.Receipt{}, err
	case err != nil:
		return batch.Receipt{}, errors.Join(err, batch.ErrUncertain)
	case answer.Code != http.StatusCreated:
		return batch.Receipt{}, a.refusal(answer.Reason)
	case !arcID.MatchString(answer.ID):
		return batch.Receipt{}, errors.Join(a.strangeID(answer.ID), batch.ErrUncertain)
	}
	for _, input := range inputs {
		reply, err = a.send(ctx, http.MethodPut, "/jobs/"+answer.ID+"/session/"+input.name, "application/octet-stream", input.content)
		if err == nil && reply.status/100 != 2 {
			err = fault.Fail(results.ReasonIOError, "", fmt.Sprintf("%s took the job, but not its file %s: %s", a.host, input.name, plaintext.Quote(reply.line)))
		}
		if err != nil {
			return batch.Receipt{ID: answer.ID}, errors.Join(err, batch.ErrUncertain)
		}
	}
	return batch.Receipt{ID: answer.ID}, nil
}

func (a *arc) strangeID(id string) error {
	return fault.Fail(results.ReasonProtocol, "", a.host+" gave a job the id "+plaintext.Quote(id))
}

func (a *arc) refusal(reason string) error {
	if strings.Contains(reason, "submission is not allowed") || strings.Contains(reason, "No more jobs allowed") {
		return fault.Fail(results.ReasonClosed, "", a.host+" takes no new jobs: "+plaintext.Quote(reason))
	}
	return fault.Fail(results.ReasonRejected, "", a.host+" refused the job: "+plaintext.Quote(reason))
}

// Cancel sends both marks at once, and the CE acts on them in turn. A clean alone would leave a job in the queue.
func (a *arc) Cancel(ctx context.Context, jobs []batch.Job) error {
	for _, job := range jobs {
		actions := []string{"kill", "clean"}
		if job.State.Ended() {
			actions = actions[1:]
		}
		for _, action := range actions {
			answer, err := a.act(ctx, action, job.ID)
			if err == nil && answer.Code != http.StatusAccepted && answer.Code != http.StatusNotFound {
				err = fault.Fail(results.ReasonProtocol, "", fmt.Sprintf("%s would not %s job %s: %s", a.host, action, job.ID, plaintext.Quote(answer.Reason)))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *arc) Output(ctx context.Context, job batch.Job) (string, error) {
	output, _, err := a.file(ctx, job.ID, "session/"+outputFile)
	return output, err
}

type glueShare struct {
	Created string `xml:"CreationTime,attr"`
	Queue   string `xml:"MappingQueue"`
	Running *int   `xml:"RunningJobs"`
	Waiting int    `xml:"WaitingJobs"`
	Free    int    `xml:"FreeSlots"`
}

// Work takes the queue's busiest share, since each community may have one of its own beside that of all.
func (a *arc) Work(ctx context.Context, job batch.Job) (Work, error) {
	const oldest = 30 * time.Minute
	local, _, err := a.file(ctx, job.ID, "diagnose/local")
	if err != nil {
		return Work{}, err
	}
	reply, err := a.send(ctx, http.MethodGet, "/info", "", nil)
	if err != nil {
		return Work{}, err
	}
	queue := keyed(local, "queue")
	shares := slices.DeleteFunc(readShares(reply.body), func(share glueShare) bool {
		created, err := time.Parse(time.RFC3339, share.Created)
		return share.Running == nil || err != nil || time.Since(created) > oldest
	})
	isOther := func(share glueShare) bool { return queue != "" && share.Queue != queue }
	elsewhere := slices.ContainsFunc(shares, func(share glueShare) bool { return isOther(share) && *share.Running > 0 })
	shares = slices.DeleteFunc(shares, isOther)
	if len(shares) == 0 {
		return Work{}, fault.Unknown(results.ReasonProtocol, "", a.host+" publishes no recent counts of jobs in "+cmp.Or(queue, "its queues"))
	}
	share := slices.MaxFunc(shares, func(a, b glueShare) int { return cmp.Or(*a.Running-*b.Running, a.Waiting-b.Waiting) })
	return Work{Running: *share.Running, Waiting: share.Waiting, FreeSlots: share.Free, Whole: true, Elsewhere: elsewhere}, nil
}

// readShares gives those before the first flaw, wherever in the document they lie.
func readShares(document string) (shares []glueShare) {
	for decoder := xml.NewDecoder(strings.NewReader(document)); ; {
		token, err := decoder.Token()
		if err != nil {
			return shares
		}
		var share glueShare
		if start, opens := token.(xml.StartElement); opens && start.Name.Local == "ComputingShare" && decoder.DecodeElement(&share, &start) == nil {
			shares = append(shares, share)
		}
	}
}
