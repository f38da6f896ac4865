package agent

import (
	"cmp"
	"context"
	"encoding/json"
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

// PrintEnvironment prints this process's variables. A login shell that the agent has started runs it last.
func PrintEnvironment(out io.Writer) error { return writeFramed(out, environmentPrefix, os.Environ()) }

// environment is the variables that a user would have, as NAME=VALUE.
type environment []string

// find looks for a command on the environment's PATH. It passes over relative folders.
func (e environment) find(command string) (path string, found bool) {
	for _, variable := range e {
		folders, isPath := strings.CutPrefix(variable, "PATH=")
		if !isPath {
			continue
		}
		for _, folder := range filepath.SplitList(folders) {
			path, err := exec.LookPath(filepath.Join(folder, command))
			if err == nil && filepath.IsAbs(path) {
				return path, true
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

func (e environment) without(unwanted func(name string) bool) environment {
	return slices.DeleteFunc(slices.Clone(e), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return unwanted(name)
	})
}

// environmentWith returns the environment after the setup line, in which the command is found. Either may be empty.
// A login shell is slow, so one is started only for a setup line or a missing command.
func environmentWith(ctx context.Context, command, setup string) (environment, error) {
	usable := func(env environment) bool {
		_, found := env.find(command)
		return found || command == ""
	}
	own := environment(os.Environ())
	if setup == "" && usable(own) {
		return own, nil
	}
	why := command + ` is not on PATH, even in a login shell; give the cluster a setup line, such as "module load NAME"`
	for _, shell := range loginShells(own, setup) {
		env, err := loginEnvironment(ctx, shell, setup)
		if err != nil {
			why = err.Error()
		} else if usable(env) {
			return env, nil
		}
	}
	return nil, fault.Unknown(results.ReasonAgent, "", why)
}

// loginShells lists the shells to try, in order. A setup line never goes to the account's own shell:
// it is written for a POSIX one, and a site's "module" is often defined for bash alone.
func loginShells(own environment, setup string) []string {
	bash, _ := own.find("bash")
	posixShell := cmp.Or(bash, "/bin/sh")
	accountShell := os.Getenv("SHELL")
	if setup != "" || accountShell == "" || accountShell == posixShell {
		return []string{posixShell}
	}
	return []string{accountShell, posixShell}
}

// loginEnvironment runs the setup line in a login shell, and returns the variables that it then has.
// The script goes to the shell's standard input, because tcsh takes no other flag beside -l.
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
	err = json.NewDecoder(strings.NewReader(framed)).Decode(&env)
	if !found || err != nil {
		return nil, fmt.Errorf("the login shell or the setup line failed: %s", output.Complaint())
	}
	return env, nil
}

var shellVariableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// hostVariables describe this host or this shell, and would be wrong in a job.
var hostVariables = []string{"HOSTNAME", "HOST", "TMPDIR", "TMP", "PWD", "OLDPWD", "SHLVL", "SHELLOPTS", "BASHOPTS", "_"}

// exports is shell text that gives a job the search paths, and whatever a login shell and the setup line have set.
func (e environment) exports() string {
	inherited := os.Environ()
	var text strings.Builder
	for _, variable := range e {
		name, value, _ := strings.Cut(variable, "=")
		if !shellVariableName.MatchString(name) || slices.Contains(hostVariables, name) {
			continue
		}
		isSearchPath := name == "PATH" || name == "LD_LIBRARY_PATH"
		if isSearchPath || !slices.Contains(inherited, variable) {
			fmt.Fprintf(&text, "export %s=%s\n", name, process.Quote(value))
		}
	}
	return text.String()
}
