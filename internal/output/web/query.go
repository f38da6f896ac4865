package web

import (
	"cmp"
	"fmt"
	"maps"
	"math"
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
	// defaultLimit is how many items a page of JSON has, unless the query asks for another number, up to highestLimit.
	defaultLimit = 1000
	highestLimit = 10_000
	// longestValue bounds what is read of a parameter, since an error repeats it.
	longestValue = 300
)

// query reads a request's parameters. It keeps the first error, so a handler reads them all and then looks at err once.
type query struct {
	values url.Values
	err    error
}

// queryOf refuses a parameter that is not known. If that were ignored, the visitor might think that it had filtered the answer.
func queryOf(r *http.Request, known ...string) *query {
	values, err := url.ParseQuery(r.URL.RawQuery)
	q := &query{values: values}
	if err != nil {
		q.fail(badParameter("the query", err))
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		name = plaintext.Cut(name, 40)
		if !slices.Contains(known, name) {
			q.fail(badParameter(name, fmt.Errorf("there is no such parameter; %s", yamlfile.Suggest(name, known))))
		}
	}
	return q
}

// fail keeps the error, unless there has been an earlier one.
func (q *query) fail(err error) { q.err = cmp.Or(q.err, err) }

func badParameter(name string, err error) error {
	return refuse(http.StatusBadRequest, fmt.Errorf("%s: %w", name, err))
}

func requireCheck(name string, known []string) error {
	name = plaintext.Cut(name, 100)
	if !slices.Contains(known, name) {
		return refuse(http.StatusNotFound, fmt.Errorf("no check is named %q; %s", name, yamlfile.Suggest(name, known)))
	}
	return nil
}

func (q *query) text(name string) string { return plaintext.Cut(q.values.Get(name), longestValue) }

// parameter gives the fallback if the parameter is missing or bad.
func parameter[T any](q *query, name string, parse yamlfile.Parser[T], fallback T) T {
	text := q.text(name)
	if text == "" {
		return fallback
	}
	value, err := parse(text)
	if err != nil {
		q.fail(badParameter(name, err))
		return fallback
	}
	return value
}

func (q *query) limit(fallback int) int {
	return parameter(q, "limit", yamlfile.Int(1, highestLimit), fallback)
}

// skip is how many items of a page's list lie before the part that is asked for.
func (q *query) skip() int { return parameter(q, "skip", yamlfile.Int(0, math.MaxInt32), 0) }

// checks gives each check that is asked for once, in order of name. It is nil if none is.
func (q *query) checks(known []string) []string {
	names := q.values["check"]
	for _, name := range names {
		q.fail(requireCheck(name, known))
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// period reads from and to. It gives the fallback if neither is there.
func (q *query) period(fallback results.Period, now time.Time) results.Period {
	period, err := q.when().Period(fallback, now)
	if err != nil {
		q.fail(refuse(http.StatusBadRequest, err))
	}
	return period
}

// reportPeriod reads month too, as the source's rules define a month.
func (q *query) reportPeriod(source report.Source) results.Period {
	period, err := source.PeriodOf(q.when())
	if err != nil {
		q.fail(refuse(http.StatusBadRequest, err))
	}
	return period
}

func (q *query) when() report.When {
	return report.When{Month: q.text("month"), From: q.text("from"), To: q.text("to")}
}

func (q *query) cursor() cursor { return parameter(q, "cursor", parseCursor, cursor{}) }

// cursor is where a page of a list begins: after skip items, counted from a moment if it has one, or else from the list's start.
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

// parseCursor takes only what String writes.
func parseCursor(text string) (cursor, error) {
	var place cursor
	var nanos int64
	fields, _ := fmt.Sscanf(text, "%d_%d", &place.skip, &nanos) // the comparison below finds any error
	if fields == 2 {
		place.from = time.Unix(0, nanos)
	}
	if place.skip < 0 || place.String() != text {
		return place, fmt.Errorf("%q is not one that was given; pass next from the page before", text)
	}
	return place, nil
}

// pageOf cuts one page from a list that is all in memory. It also gives the cursor of the next page, which is empty after the last.
func pageOf[T any](all []T, place cursor, limit int) (page []T, next string) {
	rest := all[min(place.skip, len(all)):]
	if len(rest) > limit {
		return rest[:limit], cursor{skip: place.skip + limit}.String()
	}
	return rest, ""
}
