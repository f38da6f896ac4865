package health

// These are the phases that some judgement rests on. The packages that set them lie above this one.
const (
	// phaseSession is the last phase of a login.
	phaseSession = "session"

	// A job goes through these in order. Only one that is sent to a compute element has a handoff.
	phaseSubmit  = "submit"
	phaseHandoff = "handoff"
	phaseQueue   = "queue"
	phaseRun     = "run"
	phaseOutput  = "output"
)
