package results

// The values of a fabric test.
const (
	ValueLatency   = "latency"
	ValueBandwidth = "bandwidth"
	// ValuePortRate is the rate of a node's slowest InfiniBand port.
	ValuePortRate = "port_rate"
)

// The values of a job.
const (
	// ValueSurvivedSeconds is how long a soak ran before it died.
	ValueSurvivedSeconds = "survived_seconds"
	// ValueCredentialExpiresIn is how long the credential for a compute element is still good, in seconds.
	ValueCredentialExpiresIn = "credential_expires_in"
)

// The values of a count of nodes. Their unit is Nodes.
const (
	ValueTotal     = "total"
	ValueAvailable = "available"
	// ValueUnknown counts the nodes whose state the batch system does not know.
	ValueUnknown = "unknown"
)

// ValueClockOffset is how many seconds a login node's clock is ahead of the prober's.
const ValueClockOffset = "clock_offset"
