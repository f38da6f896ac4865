package remote

import "slices"

// The phases of a login, in order.
const (
	phaseResolve   = "resolve"
	phaseJump      = "jump"
	phaseConnect   = "connect"
	phaseHandshake = "handshake"
	phaseAuth      = "auth"
	phaseSession   = "session"
)

// IsLoginPhase reports whether a finding with that phase is about getting a session on a login node.
func IsLoginPhase(phase string) bool { return StopsLogin(phase) || phase == phaseSession }

// StopsLogin reports whether a failure in that phase came before any file was touched on the user's behalf.
func StopsLogin(phase string) bool {
	return slices.Contains([]string{phaseJump, phaseConnect, phaseHandshake, phaseAuth}, phase)
}
