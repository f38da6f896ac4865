package batch

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/process"
)

// reservationQueue matches the id of an advance, standing or maintenance reservation, which is also the name of its queue.
var reservationQueue = regexp.MustCompile(`^[RSM]\d+$`)

func isMaintenanceID(reservation string) bool { return strings.HasPrefix(reservation, "M") }

// Reservations gives only the next occurrence of a standing reservation.
func (p pbs) Reservations(ctx context.Context) ([]Reservation, error) {
	text, _, err := queryPBSFamily(ctx, p.inUTC(), 1, "pbs_rstat", "-f")
	if err != nil {
		return nil, err
	}
	var reservations []Reservation
	for _, listed := range readRecords(text, "Resv ID: ") {
		cpusOn := reservedCPUs(listed.get("resv_nodes"))
		start, startErr := time.Parse(time.ANSIC, listed.get("reserve_start"))
		end, endErr := time.Parse(time.ANSIC, listed.get("reserve_end"))
		if len(cpusOn) == 0 || startErr != nil || endErr != nil {
			continue
		}
		givenName := listed.get("Reserve_Name")
		reservation := Reservation{
			Name:        sequenceOf(listed.name),
			Nodes:       hostlist.Fold(slices.Collect(maps.Keys(cpusOn))),
			StartsIn:    time.Until(start),
			EndsIn:      time.Until(end),
			IsQueue:     true,
			Maintenance: isMaintenanceID(listed.name) || strings.Contains(strings.ToLower(givenName), "maint"),
		}
		if givenName != "NULL" && p.mayUse(listed) { // any user can make a reservation, under any name
			reservation.Alias = givenName
		}
		if !strings.Contains(listed.get("Resource_List.place"), "excl") {
			reservation.Shares = sharesOf(cpusOn)
		}
		reservations = append(reservations, reservation)
	}
	return reservations, nil
}

// mayUse is also true of a reservation that admits groups, since the account may be in one.
func (p pbs) mayUse(reservation record) bool {
	isUs := func(entry string) bool {
		user, _, _ := strings.Cut(strings.TrimPrefix(entry, "+"), "@")
		return user == p.User || user == "*" || user == ""
	}
	return reservation.get("Authorized_Groups") != "" || slices.ContainsFunc(reservation.list("Authorized_Users"), isUs)
}

// reservedVnode matches each vnode of a list such as (c1:ncpus=1)+(c2[0]:ncpus=1+c2[1]:mem=1gb), and its resources.
var reservedVnode = regexp.MustCompile(`[(+]([^():+]+)([^()+]*)`)

// reservedCPUs adds up a reservation's CPUs on each of its hosts.
func reservedCPUs(vnodes string) map[string]int {
	cpusOn := map[string]int{}
	for _, match := range reservedVnode.FindAllStringSubmatch(vnodes, -1) {
		_, cpus, _ := strings.Cut(match[2], ":ncpus=")
		cpusOn[withoutVnodeIndex(match[1])] += leadingNumber(cpus)
	}
	return cpusOn
}

// inUTC returns a client whose commands print their times in UTC. Otherwise they follow the TZ of the account's profile.
func (c client) inUTC() client {
	run := c.Run
	c.Run = func(ctx context.Context, calls int, command process.Command) (process.Output, error) {
		command.Env = append(command.Env, "TZ=UTC0")
		return run(ctx, calls, command)
	}
	return c
}
