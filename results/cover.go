package results

// Cover says how many of a check's compute nodes have passed it within the check's cover time, and why the others have not.
type Cover struct {
	Seconds  float64    `json:"cover_seconds"`
	Nodes    int        `json:"nodes"`
	Proven   int        `json:"proven"`
	Unproven []Unproven `json:"unproven"`
	// Paused says why rotation submits no jobs, if it does not.
	Paused string `json:"paused,omitempty"`
}

// Unproven is the nodes that have not passed in time, for one cause.
type Unproven struct {
	Why   WhyUnproven `json:"why"`
	Count int         `json:"count"`
	// Nodes is a host list.
	Nodes string `json:"nodes"`
}

// WhyUnproven is why a node has not passed in time. Only UnprovenFailed is evidence against it.
type WhyUnproven string

const (
	UnprovenFailed WhyUnproven = "failed"
	// UnprovenOut is a node that is drained, down or under maintenance.
	UnprovenOut WhyUnproven = "out_of_service"
	// UnprovenBusy is one that other work holds or has reserved.
	UnprovenBusy   WhyUnproven = "busy"
	UnprovenAsleep WhyUnproven = "asleep"
	// UnprovenMissed is one that is free, and whose last job was refused, did not start or could not tell.
	UnprovenMissed WhyUnproven = "missed"
	// UnprovenWaiting is one that is free, and has yet to get its job.
	UnprovenWaiting WhyUnproven = "waiting"
)

// WhysUnproven lists them all, in the order in which they are shown.
func WhysUnproven() []WhyUnproven {
	return []WhyUnproven{UnprovenFailed, UnprovenOut, UnprovenBusy, UnprovenAsleep, UnprovenMissed, UnprovenWaiting}
}
