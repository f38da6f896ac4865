package ce

import (
	"cmp"
	"context"
	"encoding/xml"
	"net/http"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// glueShare is a ComputingShare of the CE's GLUE2 document: the counts of one queue, for all users or for one community.
type glueShare struct {
	Created string `xml:"CreationTime,attr"`
	Queue   string `xml:"MappingQueue"`
	// Running is nil if the share does not say.
	Running *int `xml:"RunningJobs"`
	Waiting int  `xml:"WaitingJobs"`
	Free    int  `xml:"FreeSlots"`
}

func (s glueShare) hasRecentCounts() bool {
	const oldest = 30 * time.Minute
	created, err := time.Parse(time.RFC3339, s.Created)
	return s.Running != nil && err == nil && time.Since(created) <= oldest
}

// Work takes the queue's busiest share, since each community may have a share of its own beside that of all users.
func (a *arc) Work(ctx context.Context, job batch.Job) (Work, error) {
	local, _, err := a.readJobFile(ctx, job.ID, "diagnose/local")
	if err != nil {
		return Work{}, err
	}
	reply, err := a.send(ctx, http.MethodGet, "/info", "", nil)
	if err != nil {
		return Work{}, err
	}
	queue := lastValue(local, "queue")
	var own []glueShare
	runsElsewhere := false
	for _, share := range readShares(reply.body) {
		if !share.hasRecentCounts() {
			continue
		}
		if queue == "" || share.Queue == queue {
			own = append(own, share)
		} else if *share.Running > 0 {
			runsElsewhere = true
		}
	}
	if len(own) == 0 {
		message := a.host + " publishes no recent counts of jobs in " + cmp.Or(queue, "its queues")
		return Work{}, fault.Unknown(results.ReasonProtocol, "", message)
	}
	busiest := slices.MaxFunc(own, func(a, b glueShare) int {
		return cmp.Or(cmp.Compare(*a.Running, *b.Running), cmp.Compare(a.Waiting, b.Waiting))
	})
	return Work{
		Running:   *busiest.Running,
		Waiting:   busiest.Waiting,
		FreeSlots: busiest.Free,
		Whole:     true,
		Elsewhere: runsElsewhere,
	}, nil
}

// readShares finds the shares at any depth of the document. If the XML is broken, it gives those before the break.
func readShares(document string) []glueShare {
	var shares []glueShare
	decoder := xml.NewDecoder(strings.NewReader(document))
	for {
		token, err := decoder.Token()
		if err != nil {
			return shares
		}
		start, isStart := token.(xml.StartElement)
		if !isStart || start.Name.Local != "ComputingShare" {
			continue
		}
		var share glueShare
		err = decoder.DecodeElement(&share, &start)
		if err == nil {
			shares = append(shares, share)
		}
	}
}
