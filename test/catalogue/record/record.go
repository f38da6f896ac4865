// Package record is what a lab test tells the catalogue about one verdict.
package record

import "time"

// Attribute is the key under which go test passes a Record on, as JSON.
const Attribute = "catalogue"

// Record is what the built binary said about one fault.
type Record struct {
	Row string
	// Case tells a row's records apart.
	Case string
	// Verdict is the status and reason; Target and Phase are empty where the result had none.
	Verdict, Target, Phase string
	// Quote is a part of what the binary printed.
	Quote string
	// Took runs from the fault until the test had the verdict.
	Took time.Duration
	// Command is the command that saw the fault, with the check's interval and timeouts.
	Command string
	// StandIn names what was not real. It is empty if everything was.
	StandIn string
}
