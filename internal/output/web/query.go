package web

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/report"
	"hpcanary/results"
)

const (
	usualLimit, mostLimit = 1000, 10_000
	longestValue          = 300
)

// query reads a request's parameters, and keeps the first that is bad.
type query struct {
	values url.Values
	err    error
}

func badValue(name string, err error) error {
	return refusal{http.StatusBadRequest, fmt.Errorf("%s: %w", name, err)}
}

// queryOf refuses a parameter that is not known, which would otherwise seem to filter.
func queryOf(r *http.Request, known ...string) *query {
	values, err := url.ParseQuery(r.URL.RawQuery)
	q := &query{values: values}
	if err != nil {
		q.err = badValue("the query", err)
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		name = plaintext.Cut(name, 40)
		if !slices.Contains(known, name) {
			q.err = cmp.Or(q.err, badValue(name, fmt.Errorf("there is no such parameter; %s", yamlfile.Suggest(name, known))))
		}
	}
	return q
}

func param[T any](q *query, name string, parse yamlfile.Parser[T], fallback T) T {
	text := q.values.Get(name)
	if text == "" {
		return fallback
	}
	value, err := parse(plaintext.Cut(text, longestValue))
	if err != nil {
		q.err = cmp.Or(q.err, badValue(name, err))
		return fallback
	}
	return value
}

func (q *query) limit(usual int) int { return param(q, "limit", yamlfile.Int(1, mostLimit), usual) }

func (q *query) checks(known []string) []string {
	for _, name := range q.values["check"] {
		q.err = cmp.Or(q.err, requireCheck(name, known))
	}
	return q.values["check"]
}

// when has each part cut short, since an error repeats it.
func (q *query) when() report.When {
	text := func(name string) string { return plaintext.Cut(q.values.Get(name), longestValue) }
	return report.When{Month: text("month"), From: text("from"), To: text("to")}
}

// period takes what reading when gave.
func (q *query) period(period results.Period, err error) results.Period {
	if err != nil {
		q.err = cmp.Or[error](q.err, refusal{http.StatusBadRequest, err})
	}
	return period
}

// cursor is a place in a list that is in the order of time: so many items on from a moment.
type cursor struct {
	from time.Time
	skip int
}

func (c cursor) String() string {
	if c.from.IsZero() {
		return strconv.Itoa(c.skip)
	}
	return fmt.Sprintf("%d_%d", c.skip, c.from.UnixNano())
}

func (q *query) cursor() cursor {
	return param(q, "cursor", func(text string) (place cursor, _ error) {
		var nanos int64
		if read, _ := fmt.Sscanf(text, "%d_%d", &place.skip, &nanos); read == 2 { // the comparison below finds any error
			place.from = time.Unix(0, nanos)
		}
		if place.skip < 0 || place.String() != text {
			return place, fmt.Errorf("%q is not one that was given; pass next from the page before", text)
		}
		return place, nil
	}, cursor{})
}

// pageOf cuts one page from a list that is at hand. Next is empty on the last.
func pageOf[T any](all []T, place cursor, limit int) (page []T, next string) {
	rest := all[min(place.skip, len(all)):]
	if len(rest) > limit {
		return rest[:limit], cursor{skip: place.skip + limit}.String()
	}
	return rest, ""
}
