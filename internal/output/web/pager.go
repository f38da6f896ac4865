package web

import (
	"fmt"
	"net/url"
	"strconv"
)

// pager says which part of a list a page shows. It is zero if the page shows all.
type pager struct {
	// Shown is as in "1 to 30 of 200".
	Shown string
	// First and Next are links to those parts. Each is empty if the page has that end of the list.
	First, Next string
}

// skipWithin goes back to the start of a list that has become too short for the part that was asked for.
func skipWithin(skip, total int) int {
	if skip >= total {
		return 0
	}
	return skip
}

// pagerOf takes the filter that its links must keep, which may be empty.
func pagerOf(find string, skip, shown, total int) (part pager) {
	if shown == total {
		return part
	}
	linkTo := func(skip int) string {
		values := url.Values{"skip": {strconv.Itoa(skip)}}
		if find != "" {
			values.Set("find", find)
		}
		return "?" + values.Encode()
	}
	part.Shown = fmt.Sprintf("%d to %d of %d", skip+1, skip+shown, total)
	if skip > 0 {
		part.First = linkTo(0)
	}
	if skip+shown < total {
		part.Next = linkTo(skip + shown)
	}
	return part
}
