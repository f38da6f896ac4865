package ce

import (
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

var arcKind = Kind{
	Name:     "arc",
	Open:     func(connection Connection) Element { return newARC(connection) },
	CheckArg: checkRelation,
}

// arcAnswer is what ARC says of one job. The request's own HTTP status is 201 whatever became of the job.
type arcAnswer struct {
	Code   int      `xml:"status-code"`
	Reason string   `xml:"reason"`
	ID     string   `xml:"id"`
	States []string `xml:"info_document>ComputingActivity>State"`
}

// arcID matches an id that is safe to put into a URL's path.
var arcID = regexp.MustCompile(`^\w[\w-]*$`)

// readAnswers reads XML, since the shape of ARC's JSON depends on its version and on the number of jobs.
func (a *arc) readAnswers(reply arcReply) ([]arcAnswer, error) {
	if !reply.isSuccess() {
		return nil, a.statusError(reply)
	}
	if reply.body == "" {
		return nil, nil
	}
	var document struct {
		XMLName xml.Name    `xml:"jobs"`
		Jobs    []arcAnswer `xml:"job"`
	}
	if err := xml.Unmarshal([]byte(reply.body), &document); err != nil {
		return nil, a.protocolError("did not answer as an ARC CE does: " + plaintext.Quote(reply.body))
	}
	return document.Jobs, nil
}

func (a *arc) readOneAnswer(reply arcReply) (arcAnswer, error) {
	answers, err := a.readAnswers(reply)
	if err != nil {
		return arcAnswer{}, err
	}
	if len(answers) != 1 {
		return arcAnswer{}, a.protocolError(fmt.Sprintf("gave %d answers about one job", len(answers)))
	}
	return answers[0], nil
}

// jobAction asks the CE for one of its actions, such as "info" or "kill", on one job.
func (a *arc) jobAction(ctx context.Context, action, id string) (arcAnswer, error) {
	quotedID, _ := json.Marshal(id) // this cannot fail for a string
	body := textReader(`{"job":[{"id":` + string(quotedID) + `}]}`)
	reply, err := a.send(ctx, http.MethodPost, "/jobs?action="+action, "application/json", body)
	if err != nil {
		return arcAnswer{}, err
	}
	return a.readOneAnswer(reply)
}

func textReader(text string) *io.SectionReader {
	return io.NewSectionReader(strings.NewReader(text), 0, int64(len(text)))
}

// inputFile is a file of the job's. The CE holds the job back until all of each has been uploaded.
type inputFile struct {
	name    string
	content *io.SectionReader
}

func (a *arc) Submit(ctx context.Context, submission batch.Submission) (batch.Receipt, error) {
	inputs := []inputFile{{name: scriptFile, content: textReader(submission.Script)}}
	for _, program := range submission.Programs {
		inputs = append(inputs, inputFile{name: program.Name, content: program.Content})
	}
	id, err := a.createJob(ctx, describeInXRSL(submission, inputs))
	if err != nil {
		return batch.Receipt{}, err
	}
	receipt := batch.Receipt{ID: id}
	for _, input := range inputs {
		if err := a.upload(ctx, id, input); err != nil {
			return receipt, errors.Join(err, batch.ErrUncertain)
		}
	}
	return receipt, nil
}

// createJob sends a job's description. Its error has batch.ErrUncertain unless the CE surely made no job.
func (a *arc) createJob(ctx context.Context, description string) (id string, err error) {
	a.client.CloseIdleConnections() // one that the CE is just closing would leave the submit uncertain
	reply, err := a.send(ctx, http.MethodPost, "/jobs?action=new", "application/rsl", textReader(description))
	var answer arcAnswer
	if err == nil {
		answer, err = a.readOneAnswer(reply)
	}
	// A status above 500 may come from a proxy that did pass the request on.
	wasTurnedDown := reply.status >= http.StatusMultipleChoices && reply.status <= http.StatusInternalServerError
	switch {
	case errors.Is(err, errNotSent), err != nil && wasTurnedDown:
		return "", err
	case err != nil:
		return "", errors.Join(err, batch.ErrUncertain)
	case answer.Code != http.StatusCreated:
		return "", a.refusalError(answer.Reason)
	case !arcID.MatchString(answer.ID):
		return "", errors.Join(a.badIDError(answer.ID), batch.ErrUncertain)
	}
	return answer.ID, nil
}

func (a *arc) upload(ctx context.Context, id string, input inputFile) error {
	path := "/jobs/" + id + "/session/" + input.name
	reply, err := a.send(ctx, http.MethodPut, path, "application/octet-stream", input.content)
	if err != nil {
		return err
	}
	if !reply.isSuccess() {
		message := fmt.Sprintf("%s took the job, but not its file %s: %s", a.host, input.name, plaintext.Quote(reply.statusLine))
		return fault.Fail(results.ReasonIOError, "", message)
	}
	return nil
}

func (a *arc) badIDError(id string) error {
	return a.protocolError("gave a job the id " + plaintext.Quote(id))
}

// refusalError tells a CE that takes no jobs at all from one that refuses this job.
func (a *arc) refusalError(reason string) error {
	if strings.Contains(reason, "submission is not allowed") || strings.Contains(reason, "No more jobs allowed") {
		return fault.Fail(results.ReasonClosed, "", a.host+" takes no new jobs: "+plaintext.Quote(reason))
	}
	return fault.Fail(results.ReasonRejected, "", a.host+" refused the job: "+plaintext.Quote(reason))
}

// Cancel asks for a kill and a clean without waiting between them, and the CE carries them out in turn.
// A clean alone would leave a job in the batch system's queue.
func (a *arc) Cancel(ctx context.Context, jobs []batch.Job) error {
	for _, job := range jobs {
		actions := []string{"kill", "clean"}
		if job.State.Ended() {
			actions = []string{"clean"}
		}
		for _, action := range actions {
			answer, err := a.jobAction(ctx, action, job.ID)
			if err != nil {
				return err
			}
			if answer.Code != http.StatusAccepted && answer.Code != http.StatusNotFound {
				return a.protocolError(fmt.Sprintf("would not %s job %s: %s", action, job.ID, plaintext.Quote(answer.Reason)))
			}
		}
	}
	return nil
}

func (a *arc) Output(ctx context.Context, job batch.Job) (string, error) {
	output, _, err := a.readJobFile(ctx, job.ID, "session/"+outputFile)
	return output, err
}
