package results

// The notes of a job's results.
const (
	// NoteToken is the job's token, and NoteJob the batch system's id for it.
	NoteToken = "token"
	NoteJob   = "job"
	// NoteNode is the node on which its script ran.
	NoteNode = "node"
	// NoteNodes is a host list of all its nodes, if they have no results of their own.
	// For a set of nodes that has failed again, it lists those that its failed jobs have in common.
	NoteNodes = "nodes"
	// NoteSet is the whole host list of a set of nodes, if that is too long for the target's name.
	NoteSet = "set"
	// NoteSubmitHost is the login node through which it was submitted, and NoteVia the compute element.
	NoteSubmitHost = "submit_host"
	NoteVia        = "via"
	// NoteCanSubmit and NoteCannotSubmit list login nodes, with spaces between them.
	NoteCanSubmit    = "can_submit"
	NoteCannotSubmit = "cannot_submit"
	// NoteOngoing marks a result that is up so far, while its job still runs.
	NoteOngoing = "ongoing"
	// NoteExtra marks a job that ran out of turn. Such jobs go where the trouble is, so no share of jobs counts them.
	NoteExtra = "extra"
	// NoteReservation names the reservation that a probe was told to run its jobs in.
	NoteReservation = "reservation"
	// NoteFailingSince is when a compute element began to fail. NoteFaultIn says where that fault seems to lie.
	NoteFailingSince = "failing_since"
	NoteFaultIn      = "fault_in"
	// NoteTrial names the acceptance trial that the job belongs to, and NoteShape its width and length.
	NoteTrial = "trial"
	NoteShape = "shape"
)

// The notes that describe a node.
const (
	// NoteSecondLook marks a verdict of a round that was run because another prober had found a fault.
	NoteSecondLook = "second_look"
	// NoteCriteria is a digest of the settings that decided a verdict. Only a prober that has peers notes it.
	NoteCriteria = "criteria"
	// NoteHost is the name that a login node gives itself.
	NoteHost = "host"
	// NoteGroup is its room, switch or block.
	NoteGroup = "group"
	// NoteClass is the same for the nodes that the batch system describes alike.
	NoteClass = "class"
	// NoteBeside marks a node that was tested beside other work.
	NoteBeside = "beside_other_work"
	NoteKernel = "kernel"
	NoteOS     = "os"
	NoteCPUs   = "cpus"
	NoteMemory = "memory"
	// NotePorts gives the states of its InfiniBand ports, and NoteAdapters their boards.
	NotePorts    = "ports"
	NoteAdapters = "adapters"
	// NoteOneLane lists the ports that run on one lane.
	NoteOneLane = "one_lane"
	// NoteTransport is what a fabric test sent its data over.
	NoteTransport = "transport"
	// NoteSlowIn names the measure in which an outlier is far slower than its peers.
	NoteSlowIn = "slow_in"
	// NoteOnly names the one part of its check that a target can have, as "ports" does for a node that shares no job with another.
	NoteOnly = "only"
	// NoteLauncher names the launcher that a site's program called where it could not run.
	NoteLauncher = "launcher"
)

// The notes of a storage test.
const (
	NoteMount         = "mount"
	NoteFSType        = "fstype"
	NoteMountSource   = "mount_source"
	NoteMountOptions  = "mount_options"
	NoteClientVersion = "client_version"
	NoteReadMethod    = "read_method"
	// NoteUnreached lists the storage targets that a node cannot reach. NoteRead, NoteUnread and NoteMisread list the nodes
	// whose files it read, could not find, and found with other data. The prober judges these four notes, and removes them.
	NoteUnreached = "unreached"
	NoteRead      = "read"
	NoteUnread    = "unread"
	NoteMisread   = "misread"
)

// The notes of a test of GPUs.
const (
	// NoteGPUs gives their number and model, as in "4 x NVIDIA A100", and NoteGPUDriver the driver's version.
	NoteGPUs      = "gpus"
	NoteGPUDriver = "gpu_driver"
	// NoteGPUAPI is what the kernels ran through: CUDA or OpenCL.
	NoteGPUAPI = "gpu_api"
	// NoteNotCovered lists what the result says nothing about, with semicolons between the items.
	NoteNotCovered = "not_covered"
)

// The other notes.
const (
	// NoteScope holds the Scope of a target that is not a node.
	NoteScope = "scope"
	// NoteProof is how a login was proven.
	NoteProof = "proof"
	// NoteAnswers lists the answers to a DNS query, and NoteChain the aliases that led to them.
	NoteAnswers = "answers"
	NoteChain   = "chain"
	// NoteCallers lists the users who call the controller most.
	NoteCallers = "callers"
	// NoteAsOf is the time of a controller's answer that was used again.
	NoteAsOf = "as_of"
	// NoteDefaultQueue marks the queue that jobs go to by default, and NoteShutQueue one that an administrator has shut.
	NoteDefaultQueue = "default"
	NoteShutQueue    = "shut"
	// NoteView marks a result of a prober that runs on the cluster itself.
	NoteView = "view"
	// NoteDerived marks a verdict that an import made from its targets, and NoteGenerated one that the demo made up.
	NoteDerived   = "derived"
	NoteGenerated = "generated"
)
