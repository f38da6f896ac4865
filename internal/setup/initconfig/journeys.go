package initconfig

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"hpcanary/config"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/engine"
	"hpcanary/probes"
	"hpcanary/results"
)

// The names of the journeys.
const (
	checkModules   = "modules"
	checkMPI       = "mpi"
	checkContainer = "container"
)

const compileMPI = `cat >hello.c <<END
#include <mpi.h>
#include <stdio.h>
int main(void) {
  int one = 1, heard;
  MPI_Init(0, 0);
  MPI_Allreduce(&one, &heard, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("$HPCANARY_TOKEN from %d ranks\n", heard);
  return MPI_Finalize();
}
END
mpicc -o hello hello.c`

// packImage makes an image of the node's own shell, so that no registry is asked.
const packImage = `mkdir image
cp -L --parents /bin/sh $(ldd /bin/sh | grep -o '/[^ ]*') image
RUNTIME build image.sif image`

const runImage = `echo "$HPCANARY_TOKEN" >token
RUNTIME exec --bind "$PWD:/mnt" image.sif /bin/sh -c 'read -r token </mnt/token; echo "$token in a container"'`

var plainModule = regexp.MustCompile(`^\w[\w.+-]*$`)

// step takes an empty from for one that runs where its journey does.
func step(name, from, commands string) fields {
	return fields{}.with("name", name).with("from", from).withLines("run", commands)
}

// launchers are the ways to start a rank on each node, the likeliest first.
func (f Facts) launchers() []string {
	dialect, _ := batch.Find(f.Batch)
	return append([]string{dialect.MPILauncher}, dialect.OtherMPILaunchers...)
}

// settleLauncher tries the others if the MPI journey has built its program and could not start it.
func (w *writer) settleLauncher(ctx context.Context) error {
	at := slices.IndexFunc(w.Checks, func(tried Tried) bool { return tried.Check == checkMPI })
	if at < 0 || w.Checks[at].Status != results.Fail || w.Checks[at].Phase != "launch" {
		return nil
	}
	why := w.leftOut[checkMPI]
	delete(w.leftOut, checkMPI)
	for w.Facts.launcher = 1; w.Facts.launcher < len(w.Facts.launchers()); w.Facts.launcher++ {
		w.Progress("Trying " + w.Facts.launchers()[w.Facts.launcher] + ".")
		var found results.Finding
		err := w.withSession(func(plan *probes.Plan, _ *config.Cluster, session *engine.Session) error {
			found = session.Try(ctx, plan.Check(checkMPI), w.Wait)
			return nil
		})
		if err != nil || found.Status == results.Pass {
			w.Checks[at] = Tried{Check: checkMPI, Finding: found}
			return err
		}
	}
	w.Facts.launcher = 0
	w.leftOut[checkMPI] = why
	return nil
}

// loadSteps has one step, or none if there is no module to load. A name from the cluster becomes part of a command, so it must be plain.
func loadSteps(from string, modules ...string) []fields {
	modules = slices.DeleteFunc(slices.Clone(modules), func(name string) bool { return !plainModule.MatchString(name) })
	if len(modules) == 0 {
		return nil
	}
	return []fields{step("load", from, "module load "+strings.Join(modules, " "))}
}

func (f Facts) journeys() (checks []draftCheck) {
	if steps := loadSteps("", f.Module); steps != nil {
		steps = append(steps, step("list", "", "module -t list").with("expect", regexp.QuoteMeta(f.Module)))
		keys := kind("journey").with("from", "login").with("every", "15m").withList("needs", checkLogin)
		checks = append(checks, draftCheck{name: checkModules, about: "Load a module on each login node.", keys: keys, steps: steps})
	}
	inJob := kind("journey").with("from", "compute")
	if (f.HasMPI || f.MPIModules != nil) && f.canRunOnTwoNodes() {
		launch := step("launch", "", f.launchers()[f.launcher]+" ./hello").with("expect", "${HPCANARY_TOKEN} from ${HPCANARY_NODES} ranks")
		checks = append(checks, draftCheck{
			name:  checkMPI,
			about: "Compile an MPI program on a login node, and hear from a rank on each of two nodes.",
			keys:  f.inJob(inJob.with("nodes", "2"), "6h"),
			steps: append(loadSteps("login", f.MPIModules...), step("compile", "login", compileMPI), launch),
		})
	}
	if f.Batch != "" && (f.Container == "apptainer" || f.Container == "singularity") {
		withRuntime := strings.NewReplacer("RUNTIME", f.Container)
		pack := step("build", "login", withRuntime.Replace(packImage))
		run := step("run", "", withRuntime.Replace(runImage)).with("expect", "${HPCANARY_TOKEN} in a container")
		checks = append(checks, draftCheck{
			name:  checkContainer,
			about: "Build a tiny image on a login node, and run it on another compute node each time.",
			keys:  f.inJob(inJob, "1h"),
			steps: append(loadSteps("login", f.ContainerModule), pack, run),
		})
	}
	return checks
}
