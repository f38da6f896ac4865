package batch

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// Reservation keeps nodes for some users. Its times are counted from the moment
// of the query, so that no two hosts' clocks are compared.
type Reservation struct {
	Name string `json:"name"`
	// Alias is the name that the site gave it, where Name is an id that changes with each window.
	Alias       string        `json:"alias,omitempty"`
	Nodes       string        `json:"nodes"`
	Maintenance bool          `json:"maintenance,omitempty"`
	StartsIn    time.Duration `json:"starts_in_ns"`
	EndsIn      time.Duration `json:"ends_in_ns"`
	// IsQueue means that its jobs pass through no other queue.
	IsQueue bool `json:"is_queue,omitempty"`
	// Shares are set if it holds only some CPUs of its nodes, and leaves any others to all.
	Shares []Share `json:"shares,omitempty"`
}

// Share is so many CPUs on each node of a host list.
type Share struct {
	Nodes string `json:"nodes,omitempty"`
	CPUs  int    `json:"cpus,omitempty"`
}

func sharesOf(cpusOn map[string]int) (shares []Share) {
	nodesWith := map[int][]string{}
	for node, cpus := range cpusOn {
		nodesWith[cpus] = append(nodesWith[cpus], node)
	}
	for _, cpus := range slices.Sorted(maps.Keys(nodesWith)) {
		shares = append(shares, Share{Nodes: hostlist.Fold(nodesWith[cpus]), CPUs: cpus})
	}
	return shares
}

// FindReservation returns the one that a job means by the name. Of several with that alias, it is the first to begin.
func FindReservation(reservations []Reservation, name string) (found Reservation, isFound bool) {
	for _, reservation := range reservations {
		if reservation.Name == name {
			return reservation, true
		}
		hasAlias := name != "" && reservation.Alias == name && reservation.EndsIn > 0
		if hasAlias && (!isFound || reservation.StartsIn < found.StartsIn) {
			found, isFound = reservation, true
		}
	}
	return found, isFound
}

// AsSeenFrom returns the machine as a job in that reservation finds it. If the reservation is a queue of its own,
// it does not matter that a site has closed the others, as sites do for a maintenance.
func (m *Machine) AsSeenFrom(name string) *Machine {
	reservation, _ := FindReservation(m.Reservations, name)
	if !reservation.IsQueue {
		return m
	}
	seen := *m
	seen.Queues = slices.Clone(m.Queues)
	for i := range seen.Queues {
		seen.Queues[i].Open = true
	}
	return &seen
}

// label is the name under which an operator would ask for it.
func (r Reservation) label() string { return cmp.Or(r.Alias, r.Name) }

// reservationID is for a batch system whose jobs can name a reservation only by its id.
func reservationID(ctx context.Context, system Scheduler, alias string) (string, error) {
	reservations, err := system.Reservations(ctx)
	if err != nil {
		return "", err
	}
	reservation, isFound := FindReservation(reservations, alias)
	if !isFound {
		return "", fault.Fail(results.ReasonRejected, results.PhaseSubmit, "there is no reservation "+alias+" that this account may use")
	}
	return reservation.Name, nil
}
