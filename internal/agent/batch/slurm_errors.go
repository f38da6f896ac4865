package batch

import (
	"regexp"

	"hpcanary/results"
)

// slurmSymptoms are the words of slurm_errno.c and of the clients themselves. They are tried in order.
//
// A site's submit plugin may print any text. So when the controller has answered sbatch, only its own last line is read,
// which is what sbatchVerdict matches. An error that is not listed here is a refusal of the job.
var slurmSymptoms = []symptom{
	{
		pattern: rateLimited,
		status:  results.Unknown,
		reason:  results.ReasonOverloaded,
		meaning: "the controller answers, and is holding back this account's calls (rl_enable); " +
			"stop the account's other users, lower calls_per_minute, or raise rl_refill_rate",
	},
	// sbatch tries again by itself after these.
	{
		pattern:   anyOf(`Slurm job queue full, sleeping`, `Slurm temporarily unable to accept job, sleeping`),
		status:    results.Warn,
		reason:    results.ReasonBusy,
		uncertain: true,
	},
	{
		pattern: regexp.MustCompile(`MaxJobCount limit reached`),
		status:  results.Warn,
		reason:  results.ReasonBusy,
	},
	// The controller could not be reached, or is broken inside, and has taken no job.
	{
		pattern: anyOf(
			`\(connect failure\)`, `standby mode`, `talking to database`, `can't be reached now`, `Unable to connect to database`,
			`Database connection`, `I/O error writing script`, `Slurm internal error`, `Error generating job credential`,
			`Error configuring interconnect`, `Invalid (user|group) (id|ID)`, `Unable to resolve (user|group) ID`,
			`Lua (state|script|function|type)`, `No eligible clusters`, `please retry later`,
			`submission failed: (Plugin|Dlopen|Required plugin|Incompatible plugin)`,
		),
		reason: results.ReasonController,
	},
	// The call broke off, so the controller may have carried it out.
	{
		pattern: anyOf(
			`Unable to contact slurm controller`, `Socket timed out`, `Zero Bytes were`, `Header lengths are longer`,
			`Connection (reset|timed out|refused|rejected|forced closed)`, `Transport endpoint`, `Broken pipe`,
			`Unexpected (message received|missing socket)`, `(Communication|Message) \w+ failure`, `file descriptor`,
			`Insane message length`, `Rate limit exceeded`, `Resource temporarily unavailable`,
		),
		reason:    results.ReasonController,
		uncertain: true,
	},
	{
		pattern: anyOf(
			`(?i)munge`, `sack.socket`, `(?i)authentication (error|credential)`, `Cannot unpack credential`, `user nobody`,
			`Incompatible versions of client`, `Can't find an address`,
		),
		reason: results.ReasonSubmitHost,
	},
	{
		pattern: anyOf(`Required (partition|node) not available`, `Partition in DOWN state`, `System submissions disabled`),
		reason:  results.ReasonClosed,
	},
	{
		pattern: regexp.MustCompile(`maintenance reservation`),
		reason:  results.ReasonMaintenance,
	},
	// This comes before the next, because a refusal may mention a plugin just as a client that cannot load one does.
	{
		pattern: anyOf(`Batch job submission failed`, `allocation failure`, `submit plugin`, `cli_filter`),
		reason:  results.ReasonRejected,
	},
	{
		pattern: anyOf(
			`(?i)configuration (file|source)`, `(?i)Unable to process configuration`, `(?i)DNS SRV lookup failed`,
			`(?i)cannot open shared object`, `(?i)plugin`,
		),
		reason: results.ReasonSubmitHost,
	},
}

var (
	rateLimited = regexp.MustCompile(`RPC rate limited`)

	// sbatchVerdict matches the line in which sbatch gives the controller's answer, or says that a site's filter refused the job.
	sbatchVerdict = regexp.MustCompile(`(?m)^.*(Batch job submission failed: .*|cli_filter plugin terminated with error)$`)

	// These are how sbatch names a limit on the number of jobs: one that others share, and one of the user's own.
	slurmSharedSubmitLimit = regexp.MustCompile(`GrpSubmitJobsLimit|MaxSubmitJobsPerAccount`)
	slurmOwnSubmitLimit    = regexp.MustCompile(`MaxSubmitJob(PerUser)?Limit`)

	// sbatchOwnWords matches what sbatch prints when it fails, and a site's wrapper does not.
	sbatchOwnWords = regexp.MustCompile(`sbatch: (error|fatal|unrecognized|invalid)`) //nolint:misspell // its own word
)
