package results

// Reason is the cause of a status other than pass. The list is closed;
// docs/reasons.md says what each one means and what to look at.
type Reason string

// Names and connections.
const (
	ReasonResolve     Reason = "resolve"
	ReasonServFail    Reason = "servfail"
	ReasonNXDomain    Reason = "nxdomain"
	ReasonNoData      Reason = "nodata"
	ReasonRefused     Reason = "refused"
	ReasonUnreachable Reason = "unreachable"
	ReasonTimeout     Reason = "timeout"
	ReasonTLS         Reason = "tls"
	ReasonProtocol    Reason = "protocol"
	ReasonMismatch    Reason = "mismatch"
)

// Logins.
const (
	ReasonHostKey Reason = "hostkey"
	ReasonAuth    Reason = "auth"
	ReasonMFA     Reason = "mfa"
	ReasonNoLogin Reason = "nologin"
	ReasonExit    Reason = "exit"
)

// Jobs.
const (
	ReasonRejected    Reason = "rejected"
	ReasonController  Reason = "controller"
	ReasonOverloaded  Reason = "overloaded"
	ReasonSubmitHost  Reason = "submit_host"
	ReasonBusy        Reason = "busy"
	ReasonWaiting     Reason = "waiting"
	ReasonStalled     Reason = "stalled"
	ReasonClosed      Reason = "closed"
	ReasonMaintenance Reason = "maintenance"
	ReasonNodeFail    Reason = "node_fail"
	ReasonLost        Reason = "lost"
	ReasonExpiring    Reason = "expiring"
	// ReasonSuspect is a node that users' jobs accuse.
	ReasonSuspect Reason = "suspect"
)

// Storage.
const (
	ReasonNotMounted Reason = "not_mounted"
	ReasonRemounted  Reason = "remounted"
	ReasonHung       Reason = "hung"
	ReasonNoSpace    Reason = "no_space"
	ReasonQuota      Reason = "quota"
	ReasonReadOnly   Reason = "read_only"
	ReasonCorrupt    Reason = "corrupt"
	ReasonIOError    Reason = "io_error"
)

// GPUs.
const (
	ReasonMissing   Reason = "missing"
	ReasonDriver    Reason = "driver"
	ReasonECC       Reason = "ecc"
	ReasonThrottled Reason = "throttled"
	ReasonLink      Reason = "link"
)

// Limits.
const (
	ReasonSlow    Reason = "slow"
	ReasonLimit   Reason = "limit"
	ReasonOutlier Reason = "outlier"
	// ReasonSlowed is a measure that has become worse than its own past or its peers, with no limit set.
	ReasonSlowed Reason = "slowed"
)

// Nothing was learned about the target.
const (
	ReasonProber   Reason = "prober"
	ReasonAgent    Reason = "agent"
	ReasonPolicy   Reason = "policy"
	ReasonRecords  Reason = "records"
	ReasonBlocked  Reason = "blocked"
	ReasonStale    Reason = "stale"
	ReasonUntested Reason = "untested"
)

// Reasons lists every reason.
func Reasons() []Reason {
	return []Reason{
		ReasonResolve, ReasonServFail, ReasonNXDomain, ReasonNoData, ReasonRefused,
		ReasonUnreachable, ReasonTimeout, ReasonTLS, ReasonProtocol, ReasonMismatch,

		ReasonHostKey, ReasonAuth, ReasonMFA, ReasonNoLogin, ReasonExit,

		ReasonRejected, ReasonController, ReasonOverloaded, ReasonSubmitHost, ReasonBusy, ReasonWaiting,
		ReasonStalled, ReasonClosed, ReasonMaintenance, ReasonNodeFail, ReasonLost, ReasonExpiring, ReasonSuspect,

		ReasonNotMounted, ReasonRemounted, ReasonHung, ReasonNoSpace, ReasonQuota, ReasonReadOnly, ReasonCorrupt, ReasonIOError,

		ReasonMissing, ReasonDriver, ReasonECC, ReasonThrottled, ReasonLink,

		ReasonSlow, ReasonLimit, ReasonOutlier, ReasonSlowed,

		ReasonProber, ReasonAgent, ReasonPolicy, ReasonRecords, ReasonBlocked, ReasonStale, ReasonUntested,
	}
}
