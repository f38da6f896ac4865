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

// The phases of a login, in order. Only one that goes through a jump host has PhaseJump.
const (
	PhaseJump = "jump"
	// PhaseConnect is also the first phase of other connections.
	PhaseConnect   = "connect"
	PhaseHandshake = "handshake"
	PhaseAuth      = "auth"
	PhaseSession   = "session"
)
