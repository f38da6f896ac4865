// Package report turns what was recorded into availability figures and accounts of incidents.
// It reads the store, and leaves the judgement of each verdict and incident to package health.
//
// A [Source] says whose results to read, and by which rules. It opens a [History], which has the checks' runs and incidents.
// From that come a [Report], with a [Line] of figures for each check and service, and a [Dossier] on one incident.
// The files whose names begin with "clue" find what an incident's failures have in common.
package report
