package results

// The phases of a job, in order. Only a job that goes through a compute element has PhaseHandoff and PhaseOutput.
const (
	PhaseSubmit = "submit"
	// PhaseHandoff lasts until the compute element has given the job to its batch system.
	PhaseHandoff = "handoff"
	PhaseQueue   = "queue"
	// PhaseRun begins when the job has begun on its nodes.
	PhaseRun = "run"
	// PhaseOutput lasts until the compute element has the job's output ready.
	PhaseOutput = "output"
)
