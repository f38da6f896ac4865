package batch

// These are the reasons for which a dialect or a compute element refuses one of a site's submit arguments.
// Each is named for what the argument would do, and completes the message "remove ARGUMENT: ".
const (
	ArgRenamesJob     = "a canary is found again by its name"
	ArgMovesOutput    = "a canary's output goes to its proof file"
	ArgReplacesScript = "a canary brings its own script"
	ArgMakesManyJobs  = "a canary is one job"
	ArgRerunsJob      = "it would hide a node's failure"
	ArgRunsNoJob      = "no job would run"
	argWaitsForJob    = "it would load the controller"
)
