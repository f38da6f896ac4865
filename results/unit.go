package results

// Unit is what a value measures.
type Unit string

// The units. Nodes is a count of the batch system's nodes, from which node-hours are computed.
const (
	Count          Unit = "count"
	Nodes          Unit = "nodes"
	Seconds        Unit = "seconds"
	Bytes          Unit = "bytes"
	BytesPerSecond Unit = "bytes_per_second"
	OpsPerSecond   Unit = "ops_per_second"
	Ratio          Unit = "ratio"
)

// UnitOf returns the unit of the named value, or Count if none was recorded.
func (r Result) UnitOf(value string) Unit {
	if unit, known := r.Units.Get(value); known {
		return unit
	}
	return Count
}
