package results

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
)

// Entry is one named value of a result.
type Entry[V float64 | ~string] struct {
	Name  string
	Value V
}

// Entries keeps named values in order. Its JSON form is an object.
type Entries[V float64 | ~string] []Entry[V]

// Measures are a result's phases or values.
type Measures = Entries[float64]

// Notes are a result's facts that are not numbers, such as the host that answered.
type Notes = Entries[string]

// Get returns the value of that name.
func (e Entries[V]) Get(name string) (value V, found bool) {
	if i := e.index(name); i >= 0 {
		return e[i].Value, true
	}
	return value, false
}

// Set replaces the value of that name, or adds it at the end.
func (e *Entries[V]) Set(name string, value V) {
	if i := e.index(name); i >= 0 {
		(*e)[i].Value = value
		return
	}
	*e = append(*e, Entry[V]{Name: name, Value: value})
}

func (e Entries[V]) index(name string) int {
	return slices.IndexFunc(e, func(entry Entry[V]) bool { return entry.Name == name })
}

// MarshalJSON writes an object, never null, with the keys in order.
func (e Entries[V]) MarshalJSON() ([]byte, error) {
	out := []byte{'{'}
	for i, entry := range e {
		name, nameErr := json.Marshal(entry.Name)
		value, valueErr := json.Marshal(entry.Value)
		if err := errors.Join(nameErr, valueErr); err != nil {
			return nil, err
		}
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, name...)
		out = append(out, ':')
		out = append(out, value...)
	}
	return append(out, '}'), nil
}

// UnmarshalJSON reads an object and keeps the order of its keys.
func (e *Entries[V]) UnmarshalJSON(data []byte) error {
	*e = nil
	decoder := json.NewDecoder(bytes.NewReader(data))
	opening, err := decoder.Token()
	if err != nil || opening == nil { // null leaves it empty
		return err
	}
	if opening != json.Delim('{') {
		return errors.New("phases, values and notes must be JSON objects")
	}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		var value V
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		name, _ := key.(string) // the decoder yields no other kind of key
		e.Set(name, value)
	}
	return nil
}
