package agent

import (
	"cmp"
	"context"
	"os"
	"runtime"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/gpu"
	"hpcanary/internal/agent/payload"
)

// Discovery is what a login node shows of its cluster. Finding it changes nothing there.
type Discovery struct {
	Platform string `json:"platform"`
	// Batch is empty if no batch system was found. Setup is the line that finds its commands, if one is needed.
	Batch string `json:"batch,omitempty"`
	Setup string `json:"setup,omitempty"`
	// SetupFailure says why the request's own setup line did not run.
	SetupFailure string `json:"setup_failure,omitempty"`
	batch.Entitlement
	Mounts []payload.SharedMount `json:"mounts,omitempty"`
	// Ports are the node's active InfiniBand ports, with their rates.
	Ports  []string `json:"ports,omitempty"`
	HasMPI bool     `json:"has_mpi,omitempty"`
	// HasAllReduce means that nccl-tests or rccl-tests is on the PATH that a job gets.
	HasAllReduce bool `json:"has_all_reduce,omitempty"`
	Software
}

func (s *server) discover(ctx context.Context) *Discovery {
	found := &Discovery{
		Platform: runtime.GOOS + "/" + runtime.GOARCH,
		Setup:    s.Site.Setup,
		Ports:    payload.ActivePorts(),
	}
	// A login shell is where sites set PATH and name their folders.
	login, err := environmentWith(ctx, "", cmp.Or(s.Site.Setup, loginOnly))
	if err != nil {
		login = os.Environ()
		if s.Site.Setup != "" {
			found.SetupFailure = err.Error()
		}
	}
	if offer := s.searchForBatch(ctx, login); offer != nil {
		found.Batch = offer.dialect.Name
		found.Setup = offer.setup
		if offer.dialect.Entitlement != nil {
			found.Entitlement = offer.dialect.Entitlement(ctx, offer.host)
		}
	}
	_, found.HasMPI = login.find("mpicc")
	_, found.HasAllReduce = login.find(gpu.AllReduceProgram)
	found.Software = findSoftware(ctx, login, s.Site.Setup)

	home, _ := os.UserHomeDir() // without one, only the other folders are tried
	var folders []string
	for _, variable := range []string{"SCRATCH", "WORK", "WORKDIR", "DATA"} {
		folders = append(folders, login.value(variable))
	}
	found.Mounts = payload.SharedMounts(ctx, accountName(), home, folders...)
	return found
}
