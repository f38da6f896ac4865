package agent

import (
	"cmp"
	"context"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// batchOffer is a batch system whose clients are installed. A distribution's packages may be there and never have been set up,
// so only an answer from the controller shows that it is the site's.
type batchOffer struct {
	dialect batch.Dialect
	host    batch.Host
	// setup is the line with which the agent will find these clients again.
	setup   string
	isReady bool
}

// searchForBatch returns the first batch system whose controller answers. Failing that, it returns the first that this host
// is ready to submit to, and then the first of all. One that the request names comes before any other.
func (s *server) searchForBatch(ctx context.Context, login environment) *batchOffer {
	var requested, firstAnswering, firstReady, firstInstalled *batchOffer
	for setup, env := range s.environments(ctx, login) {
		for offer := range s.offersIn(ctx, env, setup) {
			isRequested := offer.dialect.Name == s.Site.Batch
			if (isRequested || firstAnswering == nil) && offer.answers(ctx) {
				if isRequested || s.Site.Batch == "" {
					return offer
				}
				firstAnswering = offer
			}
			firstInstalled = cmp.Or(firstInstalled, offer)
			if offer.isReady {
				firstReady = cmp.Or(firstReady, offer)
			}
			if isRequested {
				requested = cmp.Or(requested, offer)
			}
		}
	}
	return cmp.Or(requested, firstAnswering, firstReady, firstInstalled)
}

func (o *batchOffer) answers(ctx context.Context) bool {
	const patience = 5 * time.Second
	if !o.isReady {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := o.dialect.Open(o.host).Machine(ctx)
	return err == nil
}

// offersIn yields the batch systems whose clients the environment has.
func (s *server) offersIn(ctx context.Context, env environment, setup string) iter.Seq[*batchOffer] {
	return func(yield func(*batchOffer) bool) {
		for _, name := range batch.Names() {
			dialect, _ := batch.Find(name)
			_, hasClient := env.find(dialect.Client)
			if dialect.SingleHost || !hasClient {
				continue
			}
			offer := &batchOffer{dialect: dialect, host: s.batchHost(env.without(dialect.Disturbs)), setup: setup}
			_, isFoundWithoutLogin := environment(os.Environ()).find(dialect.Client)
			if setup == loginOnly && !isFoundWithoutLogin {
				offer.setup = s.Site.Setup // the agent will start a login shell by itself
			}
			err := dialect.Open(offer.host).Ready(ctx)
			if err != nil && fault.From(err).Reason == results.ReasonAgent {
				continue // the clients are those of another system with the same commands, or some are missing
			}
			offer.isReady = err == nil
			if !yield(offer) {
				return
			}
		}
	}
}

// loginOnly is a setup line that does nothing. Like any other, it has the agent start a login shell.
const loginOnly = "true"

// environments yields those in which to look for a batch system, the cheapest first, each with its setup line.
func (s *server) environments(ctx context.Context, login environment) iter.Seq2[string, environment] {
	return func(yield func(string, environment) bool) {
		if s.Site.Setup != "" {
			yield(s.Site.Setup, login)
			return
		}
		loginSetup := loginOnly
		if s.policy != nil { // a policy allows only its own setup line
			loginSetup = ""
		}
		if !yield("", os.Environ()) || !yield(loginSetup, login) {
			return
		}
		// An account may have its PATH set only for its own shell, such as csh.
		ownShell, err := loginEnvironment(ctx, cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "")
		isNew := err == nil && ownShell.value("PATH") != login.value("PATH")
		if (isNew && !yield("", ownShell)) || s.policy != nil {
			return
		}
		hasModules := login.value("MODULEPATH") != ""
		for _, line := range slices.Concat(unshadowingLines(login), setupLines(batch.Installs(), hasModules)) {
			env, err := environmentWith(ctx, "", line)
			if err == nil && !yield(line, env) {
				return
			}
		}
	}
}

func pathLine(folder string) string { return "export PATH=" + folder + ":$PATH" }

// unshadowingLines is for a batch system that is on PATH behind another one's commands of the same names.
// PBS's own profile script puts it last.
func unshadowingLines(login environment) (lines []string) {
	for _, name := range batch.Names() {
		dialect, _ := batch.Find(name)
		client, hasClient := login.find(dialect.Client)
		submit, hasSubmit := login.find(dialect.Install.Submit)
		if hasClient && hasSubmit && filepath.Dir(client) != filepath.Dir(submit) {
			lines = append(lines, pathLine(process.Quote(filepath.Dir(client))))
		}
	}
	return slices.Compact(lines)
}

// setupLines lists the folders where vendors put the clients, and then the site's modules.
func setupLines(installs []batch.Install, hasModules bool) []string {
	var lines []string
	for _, install := range installs {
		for _, folder := range install.Folders {
			if _, err := exec.LookPath(filepath.Join(folder, install.Submit)); err == nil {
				lines = append(lines, pathLine(folder))
			}
		}
	}
	if !hasModules {
		return lines
	}
	for _, install := range installs {
		for _, module := range install.Modules {
			lines = append(lines, "module load "+module)
		}
	}
	return lines
}
