// Package store keeps all that a prober remembers in one SQLite database: results, the job journal, maintenance
// windows, notes, trials, saved runs and memos. It also writes exports, and reads them back.
//
// docs/develop/state-folder.md describes the tables and the encoding. They are a promise:
// whatever a released version stored must stay readable, and so must its exports.
//
// Results are grouped in streams, one for each check, vantage and origin, and are stored in compressed chunks.
// They wait in a queue and are committed together, so that no probe waits for the disk.
// Each day of a stream gets a summary, from which reports are made, and which stays when the day's results are pruned.
package store
