package canary

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/ce"
	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// computeElement is the client for one of the cluster's compute elements.
type computeElement struct {
	ce.Element
	settings   *config.Element
	credential credential.Files
}

func openElements(cluster *config.Cluster, stateDir string) (elements []*computeElement) {
	for _, settings := range cluster.Elements {
		kind, _ := ce.Find(settings.Kind) // the config has been checked
		files := settings.Credential()
		client := kind.Open(ce.Connection{
			Address:    settings.Address,
			Schedd:     settings.Schedd,
			Credential: files,
			CA:         settings.CA,
			Run:        process.Run,
			Tools:      settings.Tools,
			Spool:      filepath.Join(stateDir, "spool"),
		})
		elements = append(elements, &computeElement{Element: client, settings: settings, credential: files})
	}
	return elements
}

// elementNamed takes a name from the config, which has been checked.
func (r *Runner) elementNamed(name string) *computeElement {
	at := slices.IndexFunc(r.elements, func(element *computeElement) bool { return element.settings.Name == name })
	return r.elements[at]
}

// elementOf finds the element that can see a journal's job. It takes only those of the config,
// so that no credential is ever shown to an address that the config does not give it for.
func (r *Runner) elementOf(entry store.Job) (*computeElement, error) {
	var unreadable error
	for _, element := range r.elements {
		owns, err := element.owns(entry)
		if owns {
			return element, nil
		}
		unreadable = cmp.Or(unreadable, err)
	}
	if unreadable != nil {
		return nil, unreadable
	}
	gone := "no compute element of the config is " + entry.Endpoint + " for " + entry.Identity + " any more"
	return nil, fault.Unknown(results.ReasonProber, "", gone+"; put it back to remove the job")
}

// Reaches reports whether this runner can still see a job that went through a compute element.
// It is also true if that is not known, because a credential cannot be read.
func (r *Runner) Reaches(entry store.Job) bool {
	return slices.ContainsFunc(r.elements, func(element *computeElement) bool {
		owns, err := element.owns(entry)
		return owns || err != nil
	})
}

// owns reports whether the job can be seen through this element, which shows a job only to the identity that sent it.
func (e *computeElement) owns(entry store.Job) (bool, error) {
	if !e.received(entry) {
		return false, nil
	}
	ours, err := e.credential.Read()
	return err == nil && ours.Identity == entry.Identity, err
}

// received reports whether the job was sent to this element's address.
func (e *computeElement) received(entry store.Job) bool {
	return entry.Endpoint == e.settings.Endpoint()
}

// submit allows extra time for sending the agent over a slow line. It outlasts Ctrl-C by a moment, so that the job's id is known.
func (e *computeElement) submit(ctx context.Context, submission batch.Submission, timeout time.Duration) (batch.Receipt, error) {
	const slowLine = 200_000 // bytes a second
	for _, program := range submission.Programs {
		timeout += time.Duration(program.Content.Size()/slowLine) * time.Second
	}
	limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(settleTime, cancel) })
	defer stop()
	return e.Submit(limited, submission)
}

// noteExpiry adds how long the credential is still good, and lowers a pass to a warning if it is near its end.
// One that is renewed gives a warning only if that fails.
func (e *computeElement) noteExpiry(ctx context.Context, result *results.Result) {
	warning, _ := e.settings.Renew(ctx) // the round has reported a credential that is no use
	ours, err := e.credential.Read()
	if err != nil {
		return
	}
	if left, known := ours.Remaining(time.Now()); known {
		result.Values.Set(results.ValueCredentialExpiresIn, left.Round(time.Second).Seconds())
	}
	if e.settings.Renewal == nil {
		warning = ours.Warning(time.Now())
	}
	if warning == "" {
		return
	}
	switch result.Status {
	case results.Pass:
		result.Finding = fault.Warn(results.ReasonExpiring, warning+"; "+result.Message)
	case results.Warn:
		result.Message += "; " + warning
	default:
	}
}
