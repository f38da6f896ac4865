package agent

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/process"
)

// Software is what a user finds on a login node, for the journeys that init writes.
type Software struct {
	// Module is one that can be loaded, if there are modules. It is a compiler where there is one.
	Module string `json:"module,omitempty"`
	// MPIModules are those that give mpicc, unless a login has it already.
	MPIModules []string `json:"mpi_modules,omitempty"`
	// Container is the command apptainer or singularity. ContainerModule gives it, unless a login has it already.
	Container       string `json:"container,omitempty"`
	ContainerModule string `json:"container_module,omitempty"`
}

// The usual names of modules, in small letters and the likeliest first.
var (
	compilerModules   = []string{"gcc", "gnu", "intel", "prgenv-gnu"}
	mpiModules        = []string{"openmpi", "mpich", "intel-mpi", "intelmpi", "impi", "mvapich2", "mpi"}
	containerCommands = []string{"apptainer", "singularity"}
)

func findSoftware(ctx context.Context, login environment, setup string) (found Software) {
	modules := listModules(ctx, login, setup)
	compiler := firstNamed(modules, compilerModules)
	if len(modules) > 0 {
		found.Module = cmp.Or(compiler, modules[0])
	}
	if _, hasMPI := login.find("mpicc"); !hasMPI {
		if mpi := firstNamed(modules, mpiModules); mpi != "" {
			found.MPIModules = []string{mpi}
		} else if compiler != "" { // a hierarchy shows an MPI only once a compiler is loaded
			if mpi := firstNamed(listModules(ctx, login, setup+"\nmodule load "+compiler), mpiModules); mpi != "" {
				found.MPIModules = []string{compiler, mpi}
			}
		}
	}
	for _, command := range containerCommands {
		if _, isThere := login.find(command); isThere {
			found.Container = command
			return found
		}
	}
	found.ContainerModule = firstNamed(modules, containerCommands)
	found.Container = strings.ToLower(found.ContainerModule)
	return found
}

var listedModule = regexp.MustCompile(`(?m)^(\w[\w.+-]*)(?:[/( ].*)?$`)

// listModules gives their names without versions, so that a journey loads the site's default.
func listModules(ctx context.Context, login environment, setup string) (names []string) {
	const start = "hpcanary-modules"
	bash, hasBash := login.find("bash")
	if !hasBash || login.value("MODULEPATH") == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	script := "{ :\n" + setup + "\n} </dev/null; type module >/dev/null && echo " + start + " && module -t avail 2>&1 </dev/null\n"
	output, _ := process.Run(ctx, process.Command{Path: bash, Args: []string{"-l"}, Stdin: script}) // without a listing, there are none
	_, listing, _ := strings.Cut(output.Stdout, start)
	for _, match := range listedModule.FindAllStringSubmatch(listing, -1) {
		names = append(names, match[1])
	}
	return slices.Compact(names)
}

func firstNamed(modules, usual []string) string {
	for _, name := range usual {
		if at := slices.IndexFunc(modules, func(module string) bool { return strings.EqualFold(module, name) }); at >= 0 {
			return modules[at]
		}
	}
	return ""
}
