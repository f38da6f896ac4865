package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

const environmentPrefix = "hpcanary-environment "

// PrintEnvironment is the last act of a login shell that the agent started.
func PrintEnvironment(out io.Writer) error { return writeFramed(out, environmentPrefix, os.Environ()) }

// environment is the variables that a user would have, as NAME=VALUE.
type environment []string

// find looks for a command on the environment's PATH.
func (e environment) find(command string) (path string, found bool) {
	for _, variable := range e {
		if folders, isPath := strings.CutPrefix(variable, "PATH="); isPath {
			for _, folder := range filepath.SplitList(folders) {
				if path, err := exec.LookPath(filepath.Join(folder, command)); err == nil && filepath.IsAbs(path) {
					return path, true
				}
			}
		}
	}
	return "", false
}

func (e environment) value(name string) string {
	for _, variable := range e {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}

// environmentWith returns an environment in which the command is found. A login
// shell is slow, so one is started only for a setup line or a missing command.
func environmentWith(ctx context.Context, command, setup string) (environment, error) {
	usable := func(env environment) bool {
		_, found := env.find(command)
		return found || command == ""
	}
	own := environment(os.Environ())
	if setup == "" && usable(own) {
		return own, nil
	}
	// Setup lines are POSIX, and a site's "module" is often defined for bash alone.
	posix, _ := own.find("bash")
	shells := []string{cmp.Or(posix, "/bin/sh")}
	if shell := os.Getenv("SHELL"); setup == "" && shell != "" && shell != shells[0] {
		shells = append([]string{shell}, shells...)
	}
	failure := errors.New(command + " is not on PATH, even in a login shell; give the cluster a setup line, such as \"module load NAME\"")
	for _, shell := range shells {
		env, err := loginEnvironment(ctx, shell, setup)
		if err == nil && usable(env) {
			return env, nil
		}
		if err != nil {
			failure = err
		}
	}
	return nil, fault.Unknown(results.ReasonAgent, "", failure.Error())
}

// loginEnvironment feeds the shell on its standard input, as tcsh takes no flag beside -l.
func loginEnvironment(ctx context.Context, shell, setup string) (environment, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	script := "exec " + process.Quote(self) + " agent environment\n"
	if setup != "" {
		script = "{ " + setup + "\n} </dev/null && " + script
	}
	output, err := process.Run(ctx, process.Command{Path: shell, Args: []string{"-l"}, Stdin: script})
	if err != nil {
		return nil, fmt.Errorf("the login shell %s did not finish: %w", shell, err)
	}
	_, framed, found := strings.Cut(output.Stdout, "\n"+environmentPrefix)
	var env environment
	if !found || json.NewDecoder(strings.NewReader(framed)).Decode(&env) != nil {
		return nil, fmt.Errorf("the login shell or the setup line failed: %s", output.Complaint())
	}
	return env, nil
}

func (e environment) without(unwanted func(name string) bool) environment {
	return slices.DeleteFunc(slices.Clone(e), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return unwanted(name)
	})
}

var shellName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// exports is shell text that gives a job the PATH, and whatever a login shell and the setup line have set.
func (e environment) exports() string {
	ofThisHost := []string{"HOSTNAME", "HOST", "TMPDIR", "TMP", "PWD", "OLDPWD", "SHLVL", "SHELLOPTS", "BASHOPTS", "_"}
	own := os.Environ()
	var text strings.Builder
	for _, variable := range e {
		name, value, _ := strings.Cut(variable, "=")
		if shellName.MatchString(name) && !slices.Contains(ofThisHost, name) && (name == "PATH" || name == "LD_LIBRARY_PATH" || !slices.Contains(own, variable)) {
			fmt.Fprintf(&text, "export %s=%s\n", name, process.Quote(value))
		}
	}
	return text.String()
}
